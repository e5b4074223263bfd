//! `helm_template`: renders a chart without a cluster.

use super::errand::{Errand, report_output};
use super::options::{
    BINARY_PATH, CHART_REF, COMMAND, RELEASE_NAME, RELEASE_NAMESPACE, RENDERING, STDERR, filled, path_option, switch,
    with_source, with_values,
};
use super::target::{Reader, Workstation};
use crate::cluster::helm::HelmCommand;
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    CHART_REF.required(),
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    switch("include_crds", "Add the chart's `crds` folder."),
    switch("insecure_registry", "Do not check the certificate of the chart's server."),
    Param::new("output_dir", ParamKind::Text, "A folder to write the manifests to, instead of returning them."),
    Param::new("show_only", ParamKind::List(&ParamKind::Text), "Render only these templates."),
    BINARY_PATH,
];

pub(super) struct Template;

impl Module for Template {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_template", "community.kubernetes.helm_template"],
        summary: "Render a Helm chart",
        params: &[OPTIONS, RENDERING],
        returns: &[("stdout", "The manifests, unless they go to `output_dir`."), COMMAND, STDERR],
        ..Spec::BASE
    };
    type Target = Workstation;
    type Observation = Errand;

    async fn observe(args: &Args, context: &Context, helm: &Reader) -> Result<Errand> {
        let complete = |call: HelmCommand| {
            let operands = filled(args, "release_name").into_iter().chain(helm.chart.as_deref());
            let call = with_source(operands.fold(call, HelmCommand::operand), args, helm)
                .options("namespace", filled(args, "release_namespace"))
                .options("show-only", args.texts("show_only"))
                .switch("include-crds", args.flag("include_crds"));
            with_values(call, args, context, helm.folder())
        };
        if let Some(folder) = path_option(args, "output_dir", context) {
            let call = complete(HelmCommand::new(&["template"]))?.option("output-dir", &folder);
            return Ok(Errand::new(helm, folder, call, true));
        }
        let mut result = helm.template(complete).await?.result_fields();
        // Playbooks count on it, as on a command's.
        result.insert("changed", true);
        Ok(Errand { result, ..Errand::default() })
    }

    fn plan(_: &Args, errand: &Errand) -> Result<Plan<HelmCommand>> {
        Ok(errand.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        Ok(())
    }
}
