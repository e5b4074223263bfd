//! `helm_template`: renders a chart without a cluster.

use super::call::{HelmCall, report_output};
use super::description::{describe_chart, read_for_plan};
use super::operation::HelmOperation;
use super::options::{
    BINARY_PATH, CHART_REF, COMMAND, RELEASE_NAME, RELEASE_NAMESPACE, RENDERING_OPTIONS, STDERR, flag_param,
    path_option, read_values_files, with_source, with_values,
};
use super::target::{HelmReader, LocalHelm};
use crate::cluster::helm::{HelmCommand, parse_manifest};
use crate::cluster::{Json, secret_values};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::value::{Result, Value};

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
            let operands = args.non_empty_text("release_name").into_iter().chain(helm.chart.as_deref());
            let call = with_source(operands.fold(call, HelmCommand::operand), args, helm)
                .options("namespace", args.non_empty_text("release_namespace"))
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
        let output = helm.template(complete).await?;
        let mut result = output.result_fields();
        let rendered = comparable(output.stdout);
        for object in &rendered {
            context.secrets().add_all(&secret_values(object));
        }
        let call = complete(HelmCommand::new(&["template"]))?;
        let values = call.merged_values(read_values_files(args, context, helm.directory()));
        let render = |call| async move { Ok(comparable(helm.template(|_| Ok(call)).await?.stdout)) };
        if ChartSecrets::find(context.secrets(), &call, &values, &rendered, render).await == ChartSecrets::Unknown {
            for name in ["stdout", "stdout_lines"] {
                let marked = result.get(name).cloned().map(Value::into_secret);
                result.insert(name, marked);
            }
        }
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

/// The objects and their text. A later task may use either, and the text may escape a value.
fn comparable(manifest: String) -> Vec<Json> {
    parse_manifest(&manifest).unwrap_or_default().into_iter().chain([manifest.into()]).collect()
}
