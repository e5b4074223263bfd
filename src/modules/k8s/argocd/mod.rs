//! `argocd_app`: deploys Argo CD's Applications and ApplicationSets, each application as a `k8s_app`.

mod application;
mod declaration;
mod deployer;
mod environment;
mod footprint;
mod functions;
mod generators;
mod origin;
mod prune;
mod push;
mod retry;
mod source;
mod strategy;
mod template;
mod variables;
mod wave;

use std::sync::Arc;

use self::deployer::AppDeployer;
use self::environment::ArgoEnvironment;
use super::app::{ALSO_PRUNE, APP_WAIT_OPTIONS, APPS_RESULT, Doubt, with_result};
use super::auth::AUTH_OPTIONS;
use super::manifests::{Document, parse_documents};
use super::options::ACTION_GROUPS;
use crate::contract::{Args, Context, FileUse, ModuleEntry, Outcome, Param, ParamKind, ReadAhead, Spec};
use crate::controller::try_files_under;
use crate::value::{Error, Result};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const OPTIONS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A file or directory of Applications and ApplicationSets. It is not templated.")
        .file(FileUse::Read("files"))
        .required(),
    Param::new(
        "repos",
        ParamKind::Map,
        "For a repository's URL, the local checkout that is read in its place, as it is.",
    ),
    Param::new("clusters", ParamKind::List(&ParamKind::Options(CLUSTER)), "The clusters that Argo CD would know."),
    Param::new(
        "only",
        ParamKind::List(&ParamKind::Text),
        "Only the applications with these names or patterns, and those of the sets and parents with them.",
    ),
    Param::new("skip", ParamKind::List(&ParamKind::Text), "Not these, named in the same way."),
    Param::new("plugins", ParamKind::List(&ParamKind::Options(PLUGIN)), "What plugin generators would answer."),
    Param::new("build_options", ParamKind::Text, "For Kustomize, as `kustomize.buildOptions` in `argocd-cm`."),
    Param::new(
        "argocd_namespace",
        ParamKind::Text,
        "Argo CD's own namespace. The `ARGOCD_APP_NAME` of an Application in another one is `NAMESPACE_NAME`.",
    ),
    Param::new("concurrency", ParamKind::Int, "How many applications of a wave are pushed at once.").default("8"),
    Param::new("allow_empty", ParamKind::Bool, "Prune a set's applications even if a generator finds nothing.")
        .default("false"),
    Param::new(
        "owner",
        ParamKind::Text,
        "The name under which the task's applications are recorded for pruning, in place of one derived from the task.",
    ),
    ALSO_PRUNE,
];

const CLUSTER: &[Param] = &[
    Param::new("name", ParamKind::Text, "The name by which destinations know it.").required(),
    Param::new("server", ParamKind::Text, "The URL by which destinations know it."),
    Param::new(
        "context",
        ParamKind::Text,
        "The kubeconfig's context that reaches it. Without one, `server` is used directly.",
    ),
    Param::new("project", ParamKind::Text, "For templates."),
    Param::new("labels", ParamKind::Map, "For the selectors of generators."),
    Param::new("annotations", ParamKind::Map, "For templates."),
];

const PLUGIN: &[Param] = &[
    Param::new("name", ParamKind::Text, "The name in the generator's `configMapRef`.").required(),
    Param::new("input", ParamKind::Map, "Only for a generator whose `input.parameters` has these values."),
    Param::new("parameters", ParamKind::List(&ParamKind::Map), "The parameters of each application.").required(),
];

const SPEC: &Spec = &Spec {
    names: &["argocd_app"],
    summary: "Deploy Argo CD Applications and ApplicationSets without Argo CD",
    params: &[OPTIONS, APP_WAIT_OPTIONS, AUTH_OPTIONS],
    returns: &[APPS_RESULT],
    groups: ACTION_GROUPS,
    filters_group_defaults: true,
    sees_play_calls: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    // A rollback's handler deploys and prunes nothing, since that would do again what the rollback has undone.
    if context.run.gate.is_rolling_back() {
        return Ok(with_result(Outcome::default()));
    }
    let documents = read_documents(args, context)?;
    // With `check_mode: true`, the apps share their simulated changes in the way that the items of a loop do.
    let mut context = context.clone();
    context.loop_item.read_ahead.get_or_insert_with(|| Arc::new(ReadAhead::new(1)));
    let outcome = AppDeployer::new(ArgoEnvironment { args, context: &context })?.run(documents).await;
    // Concurrent apps announce their changes in no fixed order.
    if let Some(binding) = &context.binding {
        binding.sort_changes();
    }
    Ok(with_result(outcome))
}

/// Tells the run what the task's applications declare, and writes nothing.
pub(super) async fn preview(args: &Args, context: &Context) -> Result<Doubt> {
    AppDeployer::new(ArgoEnvironment { args, context })?.preview(read_documents(args, context)?).await
}

/// The Argo CD objects in `src`.
fn read_documents(args: &Args, context: &Context) -> Result<Vec<Document>> {
    let src =
        context.scope.find_file("files", args.required_text("src")).map_err(|error| error.at(args.location("src")))?;
    let mut files = if src.is_dir() { try_files_under(&src, usize::MAX)? } else { vec![src.clone()] };
    files.retain(|file| {
        *file == src
            || file
                .extension()
                .is_some_and(|extension| extension == "yaml" || extension == "yml" || extension == "json")
    });
    let mut documents = Vec::new();
    for file in files {
        documents.extend(parse_documents(&context.controller().read_source(&file)?)?);
    }
    let found = documents.len();
    documents.retain(is_argocd_object);
    if !documents.iter().any(|document| document.kind() != "AppProject") {
        return Err(
            Error::new(format!("`{}` holds no Application or ApplicationSet", src.display())).at(args.location("src"))
        );
    } else if documents.len() < found {
        context.warn(format!("`{}` also holds objects that are not Argo CD's, which are not applied", src.display()));
    }
    Ok(documents)
}

fn is_argocd_object(document: &Document) -> bool {
    document.api_version().starts_with("argoproj.io/")
        && matches!(document.kind(), "Application" | "ApplicationSet" | "AppProject")
}
