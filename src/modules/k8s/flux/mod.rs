//! `flux_app`: pushes a Flux repository, each Kustomization as a `k8s_app` and each HelmRelease as a Helm release.

mod build;
mod components;
mod controllers;
mod decryption;
mod dependencies;
mod deployer;
mod environment;
mod health;
mod kustomization;
mod object;
mod origin;
mod prerequisite;
mod prune;
mod push;
mod release;
mod root;
mod source;
mod tenancy;
mod tree;

use std::sync::Arc;

use self::deployer::FluxDeployer;
use self::environment::FluxEnvironment;
use self::prune::OtherTasks;
use self::root::Root;
use self::tree::Tree;
use super::app::{ALSO_PRUNE, APPS_RESULT, Doubt, HEALTH_CHECK_FILE, with_result};
use super::auth::AUTH_OPTIONS;
use super::gitops::selection::Selection;
use super::options::{ACTION_GROUPS, WAIT_SLEEP};
use crate::contract::{Args, Context, FileUse, ModuleEntry, Outcome, Param, ParamKind, ReadAhead, Spec};
use crate::value::Result;

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const NAMES: ParamKind = ParamKind::List(&ParamKind::Text);

const OPTIONS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A cluster's directory, or a file of Flux's objects. It is not templated.")
        .file(FileUse::Read("files"))
        .required(),
    Param::new(
        "repos",
        ParamKind::Map,
        "For a source's URL, name or `namespace/name`, the local checkout that is read in its place, as it is.",
    ),
    Param::new(
        "only",
        NAMES,
        "Only the Kustomizations and HelmReleases with these names or patterns, and all that they declare.",
    ),
    Param::new("skip", NAMES, "Not these, named in the same way."),
    Param::new(
        "namespace",
        ParamKind::Text,
        "Flux's own namespace. An object of Flux's in `src` that names none is in it.",
    )
    .default("flux-system"),
    Param::new("concurrency", ParamKind::Int, "How many Kustomizations and HelmReleases are pushed at once.")
        .default("8"),
    Param::new(
        "owner",
        ParamKind::Text,
        "The name under which the objects of `src` are recorded for pruning, in place of one derived from the task.",
    ),
    ALSO_PRUNE,
    Param::new("wait", ParamKind::Bool, "Wait for health wherever Flux would.").default("true"),
    Param::new("wait_timeout", ParamKind::Int, "In seconds, the `timeout` of a Kustomization that has none.")
        .default("300"),
    WAIT_SLEEP,
    HEALTH_CHECK_FILE,
];

pub(super) const SPEC: &Spec = &Spec {
    names: &["flux_app"],
    summary: "Deploy Flux's Kustomizations and HelmReleases without Flux",
    params: &[OPTIONS, AUTH_OPTIONS],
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
    // With `check_mode: true`, the pushes share their simulated changes in the way that the items of a loop do.
    let mut context = context.clone();
    context.loop_item.read_ahead.get_or_insert_with(|| Arc::new(ReadAhead::new(1)));
    OtherTasks::of(&context).start(args);
    let (args, root) = Root::find(args, &context).await?;
    let outcome = FluxDeployer::new(FluxEnvironment::open(&args, &context).await?, &root)?.run().await;
    // Concurrent pushes announce their changes in no fixed order.
    if let Some(binding) = &context.binding {
        binding.sort_changes();
    }
    Ok(with_result(outcome))
}

/// Tells the run what the task's repository declares, and writes nothing.
pub(super) async fn preview(given: &Args, context: &Context) -> Result<Doubt> {
    let (args, root) = Root::find(given, context).await?;
    let environment = FluxEnvironment::open(&args, context).await?;
    let tree = Tree::render(&environment, &root, &Selection::from_args(&args)?).await?;
    tree.announce(&environment, true);
    OtherTasks::of(context).record(given, environment.cluster.server(), &tree);
    let unrendered = release::announce(&environment, &tree).await;
    Ok(tree.doubt().map(|id| format!("the {id}")).or(unrendered))
}
