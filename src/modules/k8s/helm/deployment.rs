//! Builds the `helm install` or `helm upgrade` command for a task, and decides whether it is needed.

use serde_json::json;

use super::compare::{ReleaseContent, differs_only_in_volatile_values};
use super::drift::find_drift;
use super::options::{refuse_encrypted_templates, with_source, with_values};
use super::retention::Retention;
use super::target::HelmReader;
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{HelmCommand, ListedRelease, ReleaseDetails};
use crate::cluster::{Json, PatchType, inverse_patch};
use crate::contract::{Args, Context};
use crate::value::{Error, Result, Value};

/// What a command would do to a release.
pub(in crate::modules::k8s) enum ReleasePrediction {
    Unchanged,
    /// The release changes, but its chart has not been rendered.
    Unknown,
    Changed(Box<ReleaseUpdate>),
}

/// A change to a release whose content is known.
#[derive(Default)]
pub(in crate::modules::k8s) struct ReleaseUpdate {
    pub before: ReleaseContent,
    pub after: ReleaseContent,
    /// The release whose hooks run: the one that is rendered, or the one that is removed.
    pub release: ReleaseDetails,
    /// The command that rendered `release` as a dry run.
    pub rendering: HelmCommand,
    /// If the upgrade only repairs edits that were made outside Helm, the edited fields of each object.
    pub drift: Vec<Json>,
    pub retention: Retention,
}

/// A Helm command for the release and the namespace that the task names.
pub(in crate::modules::k8s) fn release_command(verb: &[&str], args: &Args) -> HelmCommand {
    let call = HelmCommand::new(verb).option("namespace", args.required_text("release_namespace"));
    call.operand(args.required_text("release_name"))
}

/// The value of Helm's `--timeout`, if the task sets one.
pub(super) fn step_timeout(args: &Args) -> Option<String> {
    let limit = args.non_empty_text("timeout").or(args.non_empty_text("wait_timeout").filter(|_| args.flag("wait")));
    limit.map(|limit| if limit.parse::<u64>().is_ok() { format!("{limit}s") } else { limit.into() })
}

pub(super) fn with_wait_flags(call: HelmCommand, args: &Args) -> HelmCommand {
    call.switch("wait", args.flag("wait")).options("timeout", step_timeout(args))
}

/// Whether the chart overrides manual edits. By default it does, as with Helm 3.
fn forces_conflicts(args: &Args) -> bool {
    args.get("force_conflicts").and_then(Value::to_boolean).unwrap_or(true)
}

/// The command that rolls back to the revision in `listed`. Helm applies a revision in the way that it was first
/// applied, on the server or not. It keeps only ten revisions by default, so `history_max` is passed on.
pub(super) fn rollback_command(args: &Args, listed: &ListedRelease, release: &ReleaseDetails) -> HelmCommand {
    let call = listed.command(&["rollback"]).operand(&listed.revision).options("history-max", args.int("history_max"));
    call.switch("force-conflicts", release.uses_server_side_apply() && forces_conflicts(args))
}

pub(in crate::modules::k8s) fn release_content(
    chart: &str,
    app_version: &str,
    release: &ReleaseDetails,
) -> Result<ReleaseContent> {
    let chart = format!("{chart} {app_version}").trim_end().into();
    Ok(ReleaseContent { chart, values: release.values(), objects: release.documents()? })
}

pub(in crate::modules::k8s) fn rendered_content(release: &ReleaseDetails) -> Result<ReleaseContent> {
    let (chart, app_version) = release.chart();
    release_content(&chart, app_version, release)
}

/// An install or upgrade command with the flags that affect the manifest, except for the values.
pub(in crate::modules::k8s) fn rendering_command(verb: &str, args: &Args, helm: &HelmReader) -> HelmCommand {
    with_source(release_command(&[verb], args).operand(helm.chart.as_deref().unwrap_or_default()), args, helm)
        .post_renderer(helm.post_renderer.as_ref())
        .switch("skip-crds", args.flag("skip_crds"))
        .switch("skip-schema-validation", args.flag("skip_schema_validation"))
        .switch("take-ownership", args.flag("take_ownership"))
}

/// Returns the command that makes the release match the task, and what it would do.
pub(super) async fn plan_deployment(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    stored: Option<&(ListedRelease, ReleaseDetails)>,
) -> Result<(HelmCommand, ReleasePrediction)> {
    let before = stored.map(|(listed, release)| release_content(&listed.chart, &listed.app_version, release));
    let before = before.transpose()?.unwrap_or_default();
    let base = if args.flag("replace") && stored.is_none() {
        rendering_command("install", args, helm).switch("replace", true)
    } else {
        rendering_command("upgrade", args, helm)
            .switch("install", true)
            .switch("reset-values", args.flag("reset_values"))
            .switch("reuse-values", args.flag("reuse_values"))
            .switch("reset-then-reuse-values", args.flag("reset_then_reuse_values"))
            .options("history-max", args.int("history_max"))
    };
    refuse_encrypted_templates(args, context, helm.directory())?;
    let base = with_values(base, args, context, helm.directory())?;
    let is_forced = args.flag("force") && stored.is_some();
    let is_helm_4 = (is_forced || args.flag("atomic") || args.flag("take_ownership")) && helm.is_helm_4().await?;
    let server_side =
        if is_forced && is_helm_4 { Some("false") } else { args.text("server_side").filter(|mode| *mode != "auto") };
    let is_server_side = match (server_side, stored) {
        (Some(requested), _) => requested == "true",
        (None, Some((_, release))) => release.uses_server_side_apply(),
        (None, None) => is_helm_4 || args.flag("force_conflicts"),
    };
    let call = with_wait_flags(base.clone(), args)
        .switch("create-namespace", args.flag("create_namespace"))
        .switch(if is_helm_4 { "rollback-on-failure" } else { "atomic" }, args.flag("atomic"))
        .switch(if is_helm_4 { "force-replace" } else { "force" }, is_forced)
        .options("server-side", server_side)
        .switch("force-conflicts", is_server_side && forces_conflicts(args));

    let deployed = stored.filter(|(listed, _)| listed.status == "deployed");
    // An undo must know beforehand which objects the release takes over.
    let needs_manifest =
        context.check_mode || context.diff_mode || context.binding.is_some() || args.flag("take_ownership");
    // Helm refuses even the dry run of an upgrade while a revision is pending.
    if (deployed.is_none() && !needs_manifest) || stored.is_some_and(|(listed, _)| listed.is_pending()) {
        return Ok((call, ReleasePrediction::Unknown));
    }
    let predicted = match helm.dry_run(base.clone()).await {
        Ok(predicted) => predicted,
        // A dry run installs no CRDs, so it can fail where the real install succeeds.
        Err(_) if deployed.is_none() && !context.check_mode => return Ok((call, ReleasePrediction::Unknown)),
        Err(failure) if context.check_mode && is_missing_prerequisite(&failure) => {
            context.warn(format!("the release counts as changed, since its chart cannot be rendered yet: {failure}"));
            return Ok((call, ReleasePrediction::Unknown));
        }
        Err(failure) => return Err(failure),
    };
    let after = rendered_content(&predicted)?;
    let changed = |before, after, release, drift| {
        let update = ReleaseUpdate { before, after, release, rendering: base, drift, ..ReleaseUpdate::default() };
        ReleasePrediction::Changed(Box::new(update))
    };
    let (Some((listed, release)), Some(cluster)) = (deployed, helm.cluster()) else {
        return Ok((call, changed(before, after, predicted, Vec::new())));
    };
    let is_same = before == after
        || (before.chart == after.chart
            && before.values == after.values
            && listed.read_with_chart(cluster).await.is_none_or(|stored| has_same_chart(args, &stored, &predicted))
            && is_difference_volatile(args, context, helm, [&before, &after], rendered_content).await);
    if !is_same {
        return Ok((call, changed(before, after, predicted, Vec::new())));
    }
    // Without server-side apply or `force`, Helm considers the live object only if its kind supports strategic merge
    // patches.
    let types = [PatchType::Strategic, PatchType::Merge];
    let types = if is_server_side || is_forced { &types[..] } else { &types[..1] };
    let drifted = find_drift(cluster, release, &listed.namespace, types).await?;
    if drifted.is_empty() {
        return Ok((call, ReleasePrediction::Unchanged));
    }
    let edits = drifted.iter().map(|(live, repaired)| {
        let fields = live.as_ref().map(|live| inverse_patch(live, repaired));
        json!([repaired["kind"], repaired["metadata"]["name"], fields])
    });
    let edits = edits.collect();
    let (live, repaired): (Vec<_>, Vec<_>) = drifted.into_iter().unzip();
    let edited = ReleaseContent { objects: live.into_iter().flatten().collect(), ..before };
    Ok((call, changed(edited, ReleaseContent { objects: repaired, ..after }, predicted, edits)))
}

/// Whether Helm failed for lack of something that an earlier task may create: a repository, the chart, a values file or
/// a CRD.
fn is_missing_prerequisite(failure: &Error) -> bool {
    let signs = [r#"" not found"#, "Error: repo ", "no such file or directory", "no matches for kind"];
    signs.iter().any(|sign| stderr_of(failure).contains(sign))
}

/// Whether both releases have the same templates and default values. The manifests alone cannot show an edit that is
/// mixed with a random value, as in an encoded Secret.
fn has_same_chart(args: &Args, stored: &ReleaseDetails, predicted: &ReleaseDetails) -> bool {
    // With `reuse_values`, Helm stores the reused values as the chart's defaults, so the defaults cannot be compared.
    stored.templates() == predicted.templates()
        && (args.flag("reuse_values") || stored.default_values() == predicted.default_values())
}

/// Whether the manifests differ only in values that change each time that the chart is rendered. `content_of` is how
/// `after` was read from its release.
pub(in crate::modules::k8s) async fn is_difference_volatile(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    [before, after]: [&ReleaseContent; 2],
    content_of: fn(&ReleaseDetails) -> Result<ReleaseContent>,
) -> bool {
    let again = async {
        // Rendering as an install changes the revision number as well as the random values.
        let install = rendering_command("install", args, helm).values(after.values.clone());
        content_of(&helm.dry_run(with_values(install, args, context, helm.directory())?).await?)
    };
    again.await.is_ok_and(|again| {
        differs_only_in_volatile_values(&json!(before.objects), &json!(after.objects), &again.objects.into())
    })
}
