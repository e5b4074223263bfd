//! `helm_template`: renders a chart without a cluster.

use super::call::{HelmCall, report_output};
use super::description::{describe_chart, read_for_plan};
use super::operation::HelmOperation;
use super::options::{
    BINARY_PATH, CHART_REF, COMMAND, RELEASE_NAME, RELEASE_NAMESPACE, RENDERING_OPTIONS, STDERR, flag_param,
    non_empty_text, path_option, with_source, with_values,
};
use super::target::{HelmReader, LocalHelm};
use crate::cluster::helm::HelmCommand;
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    CHART_REF.required(),
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    flag_param("include_crds", "Add the chart's `crds` directory."),
    flag_param("insecure_registry", "Do not check the certificate of the chart's server."),
    Param::new("output_dir", ParamKind::Text, "A directory to write the manifests to, instead of returning them."),
    Param::new("show_only", ParamKind::List(&ParamKind::Text), "Render only these templates."),
    BINARY_PATH,
];

pub(super) struct HelmTemplate;

impl Module for HelmTemplate {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_template", "community.kubernetes.helm_template"],
        summary: "Render a Helm chart",
        params: &[OPTIONS, RENDERING_OPTIONS],
        returns: &[("stdout", "The manifests, unless they go to `output_dir`."), COMMAND, STDERR],
        ..Spec::BASE
    };
    type Target = LocalHelm;
    type Observation = HelmCall;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<HelmCall> {
        let complete = |call: HelmCommand| {
            let operands = non_empty_text(args, "release_name").into_iter().chain(helm.chart.as_deref());
            let call = with_source(operands.fold(call, HelmCommand::operand), args, helm)
                .options("namespace", non_empty_text(args, "release_namespace"))
                .options("show-only", args.texts("show_only"))
                .switch("include-crds", args.flag("include_crds"));
            with_values(call, args, context, helm.directory())
        };
        if let Some(directory) = path_option(args, "output_dir", context) {
            let call = complete(HelmCommand::new(&["template"]))?.option("output-dir", &directory);
            let mut helm_call = HelmCall::new(helm, directory, call, true);
            helm_call.operation.sources = read_for_plan(context, describe_chart(args, context, helm)).await;
            return Ok(helm_call);
        }
        let mut result = helm.template(complete).await?.result_fields();
        // Ansible reports this task as changed, as it does for a command, and playbooks rely on that.
        result.insert("changed", true);
        Ok(HelmCall { result, ..HelmCall::default() })
    }

    fn plan(_: &Args, helm_call: &HelmCall) -> Result<Plan<HelmOperation>> {
        Ok(helm_call.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        Ok(())
    }
}
