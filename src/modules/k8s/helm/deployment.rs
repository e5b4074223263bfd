//! The install or upgrade that a task comes to, and whether it is needed.

use serde_json::json;

use super::compare::{Content, diff, differs_only_by_chance};
use super::drift::drift;
use super::options::{filled, with_source, with_values};
use super::target::Reader;
use crate::cluster::PatchType;
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{HelmCommand, ListedRelease, ReleaseDetails};
use crate::contract::{Args, Context, Effect};
use crate::value::{Error, Result, Value};

pub(super) fn aimed(verb: &[&str], args: &Args) -> HelmCommand {
    let call = HelmCommand::new(verb).option("namespace", args.required_text("release_namespace"));
    call.operand(args.required_text("release_name"))
}

pub(super) fn with_patience(call: HelmCommand, args: &Args) -> HelmCommand {
    let limit = filled(args, "timeout").or(filled(args, "wait_timeout").filter(|_| args.flag("wait")));
    let with_unit = |limit: &str| if limit.parse::<u64>().is_ok() { format!("{limit}s") } else { limit.into() };
    call.switch("wait", args.flag("wait")).options("timeout", limit.map(with_unit))
}

/// As with Helm 3, the chart overrules edits by hand.
fn overrules(args: &Args) -> bool {
    args.get("force_conflicts").and_then(Value::to_boolean).unwrap_or(true)
}

/// The way back to that revision. Helm applies it as it was applied then, and by itself keeps only ten revisions.
pub(super) fn rollback(args: &Args, listed: &ListedRelease, release: &ReleaseDetails) -> HelmCommand {
    let call = listed.command(&["rollback"]).operand(&listed.revision).options("history-max", args.int("history_max"));
    call.switch("force-conflicts", release.uses_server_side_apply() && overrules(args))
}

pub(super) fn content(chart: &str, app_version: &str, release: &ReleaseDetails) -> Result<Content> {
    let chart = format!("{chart} {app_version}").trim_end().into();
    Ok(Content { chart, values: release.values(), objects: [release.objects()?, release.hooks()?].concat() })
}

fn rendered(release: &ReleaseDetails) -> Result<Content> {
    let (chart, app_version) = release.chart();
    content(&chart, app_version, release)
}

/// An install or an upgrade, with the flags that bear on the manifest, apart from the values.
fn rendering(verb: &str, args: &Args, helm: &Reader) -> HelmCommand {
    with_source(aimed(&[verb], args).operand(helm.chart.as_deref().unwrap_or_default()), args, helm)
        .options("post-renderer", &helm.post_renderer)
        .switch("skip-crds", args.flag("skip_crds"))
        .switch("skip-schema-validation", args.flag("skip_schema_validation"))
        .switch("take-ownership", args.flag("take_ownership"))
}

/// The call that makes the release what the task says, and what it would change.
pub(super) async fn deployment(
    args: &Args,
    context: &Context,
    helm: &Reader,
    stored: Option<&(ListedRelease, ReleaseDetails)>,
    before: Content,
) -> Result<(HelmCommand, Option<Effect>)> {
    let base = if args.flag("replace") && stored.is_none() {
        rendering("install", args, helm).switch("replace", true)
    } else {
        rendering("upgrade", args, helm)
            .switch("install", true)
            .switch("reset-values", args.flag("reset_values"))
            .switch("reuse-values", args.flag("reuse_values"))
            .switch("reset-then-reuse-values", args.flag("reset_then_reuse_values"))
            .options("history-max", args.int("history_max"))
    };
    let base = with_values(base, args, context, helm.folder())?;
    let is_forced = args.flag("force") && stored.is_some();
    let is_4 = (is_forced || args.flag("atomic") || args.flag("take_ownership")) && helm.is_4().await?;
    let server_side =
        if is_forced && is_4 { Some("false") } else { args.text("server_side").filter(|it| *it != "auto") };
    let is_on_server = match (server_side, stored) {
        (Some(asked), _) => asked == "true",
        (None, Some((_, release))) => release.uses_server_side_apply(),
        (None, None) => is_4 || args.flag("force_conflicts"),
    };
    let call = with_patience(base.clone(), args)
        .switch("create-namespace", args.flag("create_namespace"))
        .switch(if is_4 { "rollback-on-failure" } else { "atomic" }, args.flag("atomic"))
        .switch(if is_4 { "force-replace" } else { "force" }, is_forced)
        .options("server-side", server_side)
        .switch("force-conflicts", is_on_server && overrules(args));

    let deployed = stored.filter(|(listed, _)| listed.status == "deployed");
    if deployed.is_none() && !context.check_mode && !context.diff_mode {
        return Ok((call, Some(Effect::Opaque)));
    }
    let forecast = match helm.rehearse(base).await {
        Ok(forecast) => forecast,
        // A dry run installs no CRDs, so it can fail where the real one does not.
        Err(_) if deployed.is_none() && !context.check_mode => return Ok((call, Some(Effect::Opaque))),
        Err(failure) if context.check_mode && may_come_later(&failure) => {
            context.warn(format!("the release counts as changed, since its chart cannot be rendered yet: {failure}"));
            return Ok((call, Some(Effect::Opaque)));
        }
        Err(failure) => return Err(failure),
    };
    let after = rendered(&forecast)?;
    let (Some((listed, release)), Some(cluster)) = (deployed, helm.cluster()) else {
        return Ok((call, Some(Effect::Known(diff(&before, &after)))));
    };
    let is_same = before == after
        || (before.chart == after.chart
            && before.values == after.values
            && listed.read_with_chart(cluster).await.is_none_or(|stored| has_same_chart(args, &stored, &forecast))
            && is_chance(args, context, helm, &before, &after).await);
    if !is_same {
        return Ok((call, Some(Effect::Known(diff(&before, &after)))));
    }
    // Helm's own patches look at the live object only where a strategic merge is possible.
    let types = [PatchType::Strategic, PatchType::Merge];
    let types = if is_on_server || is_forced { &types[..] } else { &types[..1] };
    let (live, repaired): (Vec<_>, Vec<_>) =
        drift(cluster, release, &listed.namespace, types).await?.into_iter().unzip();
    let edited = Content { objects: live.into_iter().flatten().collect(), ..before };
    let effect = (!repaired.is_empty()).then(|| Effect::Known(diff(&edited, &Content { objects: repaired, ..after })));
    Ok((call, effect))
}

/// Whether what is missing may be made by an earlier task: a repository, the chart, a file of values or a CRD.
fn may_come_later(failure: &Error) -> bool {
    let signs = [r#"" not found"#, "Error: repo ", "no such file or directory", "no matches for kind"];
    signs.iter().any(|sign| stderr_of(failure).contains(sign))
}

/// An edit beside a random value, as in an encoded Secret, cannot be told from the manifest.
fn has_same_chart(args: &Args, stored: &ReleaseDetails, forecast: &ReleaseDetails) -> bool {
    // Reused values become the chart's own.
    stored.templates() == forecast.templates()
        && (args.flag("reuse_values") || stored.default_values() == forecast.default_values())
}

/// Whether the manifests differ only in what differs each time that the chart is rendered.
async fn is_chance(args: &Args, context: &Context, helm: &Reader, before: &Content, after: &Content) -> bool {
    let again = async {
        // As an install, it has another revision number as well as other random values.
        let install = rendering("install", args, helm).values(after.values.clone());
        rendered(&helm.rehearse(with_values(install, args, context, helm.folder())?).await?)
    };
    again
        .await
        .is_ok_and(|again| differs_only_by_chance(&json!(before.objects), &json!(after.objects), &again.objects.into()))
}
