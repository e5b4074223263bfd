//! `helm`: installs, upgrades and removes a release.

use serde_json::json;

use super::call::report_output;
use super::compare::diff;
use super::deployment::{
    ReleasePrediction, ReleaseUpdate, plan_deployment, release_command, release_content, rollback_command,
    with_wait_flags,
};
use super::description::{describe_deployment, read_for_plan};
use super::earlier_state::{EarlierState, read_last_deployed};
use super::live_state::describe_live_objects;
use super::operation::HelmOperation;
use super::options::{
    ACTION_GROUPS, AUTH_OPTIONS, CHART_REF, COMMAND, FLUX_STORAGE, RELEASE_NAME, RELEASE_NAMESPACE, RENDERING_OPTIONS,
    STDERR, STDOUT, flag_param,
};
use super::pending::{AbandonedRevision, read_when_idle};
use super::secret_values;
use super::summary::summarize_release;
use super::target::{HelmReader, Release, ReleaseTarget};
use crate::cluster::Json;
use crate::cluster::helm::{HelmCommand, ListedRelease, RELEASE_STATES, ReleaseDetails};
use crate::contract::{
    Action, Args, Change, ChangeSummary, Context, Effect, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec,
    Subject,
};
use crate::map;
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::value::{Error, Map, Result, Value};

const PREPARED_DIFF_CONTEXT: usize = 3;

const OPTIONS: &[Param] = &[
    RELEASE_NAME.required(),
    RELEASE_NAMESPACE.aliases(&["namespace"]).required(),
    Param::new("release_state", ParamKind::Choice(&["present", "absent"]), "Whether the release should exist.")
        .aliases(&["state"])
        .default("present"),
    CHART_REF,
    flag_param("create_namespace", "Make the namespace if it is missing."),
    flag_param("atomic", "Wait, and roll back a failed install or upgrade."),
    flag_param("wait", "Wait until the objects are ready, or gone."),
    Param::new("timeout", ParamKind::Text, "How long Helm waits for each step, such as `90s`."),
    Param::new("wait_timeout", ParamKind::Text, "The older name of `timeout`, which counts only with `wait`."),
    flag_param("force", "In an upgrade, replace objects instead of patching them."),
    Param::new("server_side", ParamKind::Choice(&["auto", "true", "false"]), "Whether Helm 4 applies on the server."),
    Param::new("force_conflicts", ParamKind::Bool, "Whether Helm 4 overrules other managers, as it does if not given."),
    flag_param("replace", "Install over a release that was removed with its history kept."),
    Param::new("purge", ParamKind::Bool, "Remove the history with the release.").default("true"),
    Param::new("history_max", ParamKind::Int, "The most revisions to keep."),
    Param::new("post_renderer", ParamKind::Text, "A program that rewrites the manifest; with Helm 4 also a plugin."),
    Param::new("reset_values", ParamKind::Bool, "Forget the last revision's values.").default("true"),
    Param::new("reuse_values", ParamKind::Bool, "Start from the last revision's values. Needs `reset_values: false`."),
    flag_param("reset_then_reuse_values", "As `reuse_values`, but over the new chart's defaults."),
    flag_param("skip_crds", "Leave out the chart's `crds` directory."),
    flag_param("skip_schema_validation", "Do not check the values against the chart's schema."),
    flag_param("take_ownership", "Take over objects that exist and are not the release's."),
    flag_param("insecure_skip_tls_verify", "Do not check the certificate of the chart's server.")
        .aliases(&["skip_tls_certs_check"]),
];

pub(super) struct HelmModule;

/// A release as it is stored, and the change that would make it match the task.
pub(super) struct ReleaseObservation {
    stored: Option<(ListedRelease, ReleaseDetails)>,
    /// `None` if the release is as it should be.
    change: Option<Change<HelmOperation>>,
    /// The task's result if the command is not run.
    result_if_not_run: Map,
}

impl Module for HelmModule {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm", "community.kubernetes.helm"],
        summary: "Install, upgrade or remove a Helm release",
        params: &[OPTIONS, RENDERING_OPTIONS, AUTH_OPTIONS],
        rules: &[
            Rule::RequiredIf("release_state", "present", &["chart_ref"]),
            Rule::AtMostOne(&["timeout", "wait_timeout"]),
        ],
        returns: &[
            ("status", "The release as `helm list` has it, with its `values`."),
            ("diff", "In diff mode, what changes, as the text `prepared`."),
            COMMAND,
            STDOUT,
            STDERR,
        ],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = ReleaseTarget;
    type Observation = ReleaseObservation;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<ReleaseObservation> {
        reject_conflicting_options(args)?;
        helm.require_helm_4(args, &["server_side", "force_conflicts"]).await?;
        let (latest, abandoned) = if is_removal(args) {
            (helm.release(args, RELEASE_STATES).await?, None)
        } else {
            read_when_idle(args, context, helm).await?
        };
        let stored = latest.clone().filter(|(listed, _)| listed.status != "uninstalled");
        let (call, prediction) = if is_removal(args) {
            let removal = stored.as_ref().map(plan_removal).transpose()?.map(Box::new);
            (uninstall_command(args), removal.map_or(ReleasePrediction::Unchanged, ReleasePrediction::Changed))
        } else {
            if let Some(chart) = helm.chart_path().filter(|_| context.run.mode.is_plan()) {
                context.controller().pending_files.ensure_not_pending(&chart)?;
            }
            plan_deployment(args, context, helm, stored.as_ref()).await?
        };
        let result_if_not_run = helm.result_if_not_run(&call);
        let update = match &prediction {
            ReleasePrediction::Unchanged => return Ok(ReleaseObservation { stored, change: None, result_if_not_run }),
            ReleasePrediction::Unknown => None,
            ReleasePrediction::Changed(update) => Some(&**update),
        };
        let change = plan_change(args, context, helm, (latest, abandoned), call, update).await?;
        Ok(ReleaseObservation { stored, change: Some(change), result_if_not_run })
    }

    fn plan(_: &Args, observation: &ReleaseObservation) -> Result<Plan<HelmOperation>> {
        Ok(Plan { result: observation.result_if_not_run.clone(), changes: Vec::from_iter(observation.change.clone()) })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: helm, observed: observation, applied, result } = input;
        report_output(applied, result);
        if let Some(Change { effect: Effect::Known(diff), .. }) =
            observation.change.as_ref().filter(|_| context.diff_mode)
        {
            result.insert("diff", map! { "prepared" => diff.masked(context.secrets()).hunks(PREPARED_DIFF_CONTEXT) });
        }
        let described = |(listed, release): &(ListedRelease, ReleaseDetails)| release_status(listed, release.values());
        let status = if is_removal(args) {
            None
        } else if applied.is_empty() {
            observation.stored.as_ref().map(described)
        } else if context.check_mode {
            let current = observation.stored.as_ref().map_or(json!({}), |(_, release)| release.values());
            let declared = args.get("release_values").map_or(json!({}), Value::to_json);
            let values = json!({"current": current, "declared": declared});
            Some(json!({"values": values, "release_values": values}))
        } else if let Some(status) = result.get("status") {
            Some(status.to_json())
        } else {
            helm.release(args, RELEASE_STATES).await?.as_ref().map(described)
        };
        result.insert("status", status);
        Ok(())
    }
}

/// What the removal of a release changes.
pub(in crate::modules::k8s) fn plan_removal((listed, release): &Release) -> Result<ReleaseUpdate> {
    let before = release_content(&listed.chart, &listed.app_version, release)?;
    Ok(ReleaseUpdate { before, release: release.clone(), ..ReleaseUpdate::default() })
}

/// The change that `call` makes to the `latest` revision, with all that its undo needs. `update` is `None` if the chart
/// has not been rendered.
pub(in crate::modules::k8s) async fn plan_change(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    (latest, abandoned): (Option<Release>, Option<AbandonedRevision>),
    call: HelmCommand,
    update: Option<&ReleaseUpdate>,
) -> Result<Change<HelmOperation>> {
    let stored = latest.as_ref().filter(|(listed, _)| listed.status != "uninstalled");
    let mut change = release_change(args, context, helm, stored, call, update).await?;
    if let Some(abandoned) = &abandoned {
        add_recovery(&mut change, abandoned);
    }
    if !context.check_mode {
        let mut restored = abandoned.as_ref().and_then(|abandoned| abandoned.deployed.clone());
        // Flux uninstalls a release because its upgrade has failed, and a rollback to that revision would fail too.
        if let Some((listed, _)) = stored.filter(|(listed, _)| listed.status == "failed")
            && is_removal(args)
            && args.get(FLUX_STORAGE).is_some()
        {
            restored = read_last_deployed(helm, listed).await?;
        }
        if let Some((listed, release)) = &restored {
            change.undo = Some(rollback_command(args, listed, release).into());
        }
        let earlier = EarlierState::read(args, helm, latest, update.filter(|_| !is_removal(args))).await?;
        let secret_values = update.map(|update| secret_values::label_for(&update.after.values, context.secrets()));
        let secret_values = secret_values.unwrap_or_default();
        change.operation.earlier = Some(Box::new(EarlierState { abandoned, restored, secret_values, ..earlier }));
    }
    Ok(change)
}

async fn release_change(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    stored: Option<&(ListedRelease, ReleaseDetails)>,
    call: HelmCommand,
    update: Option<&ReleaseUpdate>,
) -> Result<Change<HelmOperation>> {
    let cluster = helm.required_cluster()?;
    let [name, namespace] = ["release_name", "release_namespace"].map(|option| args.required_text(option));
    let subject = Subject { target: cluster.server().into(), name: format!("Helm release {namespace}/{name}") };
    let (action, undo) = match stored {
        None => (Action::Create, release_command(&["uninstall"], args)),
        Some((listed, release)) => {
            let action = if is_removal(args) { Action::Delete } else { Action::Update };
            (action, rollback_command(args, listed, release))
        }
    };
    let mut operation = HelmOperation { action: Some(action), ..call.into() };
    if let Some((listed, release)) = stored.filter(|_| context.binding.is_some()) {
        operation.before = json!({
            "revision": listed.revision,
            "status": listed.status,
            "chart": listed.chart,
            "values": release.values(),
            "objects": release.objects()?,
            "drift": update.map_or(&[][..], |update| &update.drift),
        });
    }
    let live = live_objects(args, context, helm, stored.map(|(_, release)| release), update).await?;
    if !live.is_null() {
        operation.before["live"] = live;
    }
    if !is_removal(args) {
        operation.sources = read_for_plan(context, describe_deployment(args, context, helm, update)).await;
    }
    let mut effect = Effect::Opaque;
    if let Some(update) = update {
        let summary = ChangeSummary::new(subject.clone(), action, Effect::Opaque);
        let summary = ChangeSummary { can_be_undone: true, ..summary };
        operation.summaries = summarize_release(args, cluster, summary, update).await?;
        effect = Effect::Known(diff(&update.before, &update.after));
        let secrets = find_secrets(args, context, helm, update).await?;
        let values = [&update.before.values, &update.after.values];
        let recalled = stored.map(|(listed, _)| secret_values::recall(listed, values, context.secrets()));
        let secrets = secrets.max(recalled.unwrap_or_default());
        secrets.hide_in(&mut effect);
        // The release's own entry names values and shows none.
        for summary in operation.summaries.iter_mut().skip(1) {
            secrets.hide_in(&mut summary.effect);
        }
    }
    Ok(Change { subject, effect, operation, undo: Some(undo.into()) })
}

/// Lists the end of an abandoned revision in the change.
fn add_recovery(change: &mut Change<HelmOperation>, abandoned: &AbandonedRevision) {
    let release = ChangeSummary::new(change.subject.clone(), Action::Update, change.effect.clone());
    change.operation.summaries = vec![ChangeSummary { can_be_undone: true, ..release }, abandoned.summary(change)];
}

/// Adds to the task's secrets what the chart has computed from them, in its objects and in its notes.
async fn find_secrets(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    update: &ReleaseUpdate,
) -> Result<ChartSecrets> {
    let earlier = ChartSecrets::of_earlier_values(&update.before.values, context.secrets());
    if is_removal(args) || context.no_log {
        return Ok(earlier);
    }
    let output = |release: &ReleaseDetails| -> Result<Vec<Json>> {
        Ok([release.objects()?, release.hooks()?, vec![release.notes().into()]].concat())
    };
    let render = |call| async move { output(&helm.dry_run(call).await?) };
    let rendered = output(&update.release)?;
    Ok(ChartSecrets::find(context.secrets(), &update.rendering, &update.after.values, &rendered, render)
        .await
        .max(earlier))
}

/// What the change would overwrite or delete in the cluster, if a saved plan binds that.
async fn live_objects(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    stored: Option<&ReleaseDetails>,
    update: Option<&ReleaseUpdate>,
) -> Result<Json> {
    let (Some(binding), Some(cluster)) = (&context.binding, helm.cluster()) else { return Ok(Json::Null) };
    // An install touches no object that exists, unless it takes that over.
    if stored.is_none() && !args.flag("take_ownership") {
        return Ok(Json::Null);
    }
    if update.is_none() {
        binding.bind_by_inputs();
    }
    let next = update.filter(|_| !is_removal(args)).map(|update| &update.release);
    let [old, new] = [stored, next].map(|release| release.map_or(Ok(Vec::new()), ReleaseDetails::objects));
    let described = describe_live_objects(args, binding, helm, cluster, [old?, new?]).await;
    described.map_err(|error| error.context("a saved plan binds the release's objects, which cannot be read"))
}

pub(super) fn reject_conflicting_options(args: &Args) -> Result<()> {
    let server_side = args.text("server_side");
    let forces_conflicts = args.flag("force_conflicts");
    let pairs = [
        ("replace", "history_max", args.flag("replace") && args.get("history_max").is_some()),
        ("force", "server_side", args.flag("force") && server_side.is_some_and(|mode| mode != "false")),
        ("force", "force_conflicts", args.flag("force") && forces_conflicts),
        ("force_conflicts", "server_side: false", forces_conflicts && server_side == Some("false")),
    ];
    pairs.into_iter().find(|(_, _, clash)| *clash).map_or(Ok(()), |(one, other, _)| {
        Err(Error::new(format!("`{one}` and `{other}` cannot be given together")).at(args.location(one)))
    })
}

/// Builds the result field `status`.
pub(super) fn release_status(listed: &ListedRelease, values: Json) -> Json {
    let mut status = json!(listed);
    status["values"] = values.clone();
    status["release_values"] = values;
    status
}

pub(super) fn is_removal(args: &Args) -> bool {
    args.text("release_state") == Some("absent")
}

pub(in crate::modules::k8s) fn uninstall_command(args: &Args) -> HelmCommand {
    let call = release_command(&["uninstall"], args).switch("keep-history", !args.flag("purge"));
    with_wait_flags(call, args).switch("no-hooks", args.flag("disable_hook"))
}
