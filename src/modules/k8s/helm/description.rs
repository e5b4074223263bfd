//! Describes a Helm command for a saved plan, with the content of the charts and the files that it reads.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::deployment::{ReleaseUpdate, rendered_content};
use super::operation::HelmOperation;
use super::options::{FLUX_STORAGE, expand_tilde, path_option, with_chart_location};
use super::target::HelmReader;
use crate::cluster::Json;
use crate::cluster::helm::{HelmCommand, digest_files, split_url_credentials};
use crate::contract::{Args, ChangeDescription, Context};
use crate::modules::k8s::description::remove_pointer;
use crate::modules::k8s::random_fields::random_fields;
use crate::value::Result;

/// The variables that change what Helm does, wherever they are set.
const BEHAVIOUR_VARIABLES: &[&str] = &["HELM_DRIVER", "HELM_MAX_HISTORY"];

/// What a task says about Helm and the chart, as it is written. The command may name temporary copies instead.
pub(super) struct HelmSettings {
    program: Option<String>,
    chart_ref: Option<String>,
    repository: Option<String>,
    variables: BTreeMap<String, String>,
}

impl HelmSettings {
    pub(super) fn of(args: &Args, context: &Context) -> Self {
        let without_credentials = |name| Some(split_url_credentials(args.non_empty_text(name)?).0);
        // The `HELM_KUBE*` variables are part of the cluster's identity, or else credentials.
        let of_task = context.environment.keys().map(ToString::to_string);
        let of_task = of_task.filter(|name| name.starts_with("HELM_") && !name.starts_with("HELM_KUBE"));
        let names = of_task.chain(BEHAVIOUR_VARIABLES.iter().map(|&name| name.into()));
        Self {
            program: args.non_empty_text("binary_path").map(String::from),
            // Flux's chart is a temporary copy, which only its content identifies.
            chart_ref: without_credentials("chart_ref").filter(|_| args.get(FLUX_STORAGE).is_none()),
            repository: without_credentials("chart_repo_url").or_else(|| without_credentials("repo_url")),
            variables: names.filter_map(|name| Some((name.clone(), context.env(&name)?))).collect(),
        }
    }

    pub(super) fn describe(&self, operation: &HelmOperation, helm: &HelmReader) -> ChangeDescription {
        let write = json!({
            "program": self.program,
            "environment": self.variables,
            "command": operation.command.describe(helm.chart.as_deref()),
            "chart_ref": self.chart_ref,
            "repository": self.repository,
            "sources": operation.sources,
        });
        ChangeDescription { before: operation.before.clone(), write }
    }
}

/// Runs `read` if the run saves a plan or is bound to one. If it fails in a plan, an earlier task may yet provide what
/// is missing, so the plan binds the task by its inputs. In a real run Helm reports the problem, or the plan refuses.
pub(super) async fn read_for_plan(context: &Context, read: impl Future<Output = Option<Json>>) -> Json {
    let Some(binding) = &context.binding else { return Json::Null };
    read.await.unwrap_or_else(|| {
        binding.bind_by_inputs();
        Json::Null
    })
}

/// The content of the task's chart and of its values files.
pub(super) async fn describe_chart(args: &Args, context: &Context, helm: &HelmReader) -> Option<Json> {
    let chart = helm.chart.as_deref()?;
    let (content, url) = if let Some(local) = helm.chart_path().filter(|path| path.exists()) {
        (helm.digest_chart(&local).await.ok()?, None)
    } else {
        let pull = with_chart_location(HelmCommand::new(&["pull"]).operand(chart), args, helm);
        let pulled = helm.pull_to_temporary_directory(pull).await.ok()?;
        let archive = pulled.read_dir().ok()?.next()?.ok()?.path();
        (helm.digest_chart(&archive).await.ok()?, repository_url(chart, helm).await)
    };
    let files = args.texts("values_files").into_iter().filter(|file| !is_url(file));
    let values = files.map(|file| digest_files(&helm.directory().join(expand_tilde(&file, context))));
    Some(json!({"chart": content, "url": url, "values_files": values.collect::<Option<Vec<_>>>()?}))
}

/// The URL that `repository/name` stands for on this machine.
async fn repository_url(chart: &str, helm: &HelmReader) -> Option<String> {
    let (alias, _) = chart.split_once('/').filter(|_| !is_url(chart))?;
    let known = helm.repositories().await.ok()?.into_iter().find(|known| known.name == alias)?;
    Some(split_url_credentials(&known.url).0.trim_end_matches('/').into())
}

fn is_url(name: &str) -> bool {
    name.contains("://")
}

/// All that an install or an upgrade renders from. `update` is `None` if the chart cannot be rendered yet.
pub(super) async fn describe_deployment(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    update: Option<&ReleaseUpdate>,
) -> Option<Json> {
    let mut sources = describe_chart(args, context, helm).await?;
    let post_renderer = path_option(args, "post_renderer", context);
    if let Some(program) = &post_renderer {
        // A program on `PATH` belongs to the machine, like Helm itself.
        let content = program.contains('/').then(|| digest_files(&helm.directory().join(program)));
        sources["post_renderer"] = json!([program, content]);
    }
    // What a post-renderer reads, and what a URL holds, shows only in the result.
    if post_renderer.is_some() || args.texts("values_files").iter().any(|file| is_url(file)) {
        sources["rendered"] = stable_rendering(helm, update?).await.ok()?;
    }
    Some(sources)
}

/// The rendered values and objects, without the fields that are different each time.
async fn stable_rendering(helm: &HelmReader, update: &ReleaseUpdate) -> Result<Json> {
    let again = helm.dry_run(update.rendering.clone()).await?;
    let [first, again] = [rendered_content(&update.release)?, rendered_content(&again)?];
    let [mut first, again] = [first, again].map(|content| json!([content.values, content.objects]));
    for pointer in random_fields(&first, &again) {
        remove_pointer(&mut first, &pointer);
    }
    Ok(first)
}

/// The content of a plugin that is installed from a file or a directory.
pub(super) fn describe_plugin(source: &str, directory: &Path) -> Option<Json> {
    if is_url(source) || source.starts_with("git@") { Some(Json::Null) } else { digest_files(&directory.join(source)) }
}
