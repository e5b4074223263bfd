//! `helm`: installs, upgrades and removes a release.

use serde_json::json;

use super::compare::{Content, diff};
use super::deployment::{aimed, content, deployment, rollback, with_patience};
use super::errand::report_output;
use super::options::{
    CHART_REF, COMMAND, GROUPS, LOGIN, RELEASE_NAME, RELEASE_NAMESPACE, RENDERING, STDERR, STDOUT, switch,
};
use super::target::{Reader, Releases};
use crate::cluster::Json;
use crate::cluster::helm::{HelmCommand, ListedRelease, RELEASE_STATES, ReleaseDetails};
use crate::contract::{
    Args, Change, Context, Effect, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::value::{Error, Map, Result, Value};

const OPTIONS: &[Param] = &[
    RELEASE_NAME.required(),
    RELEASE_NAMESPACE.aliases(&["namespace"]).required(),
    Param::new("release_state", ParamKind::Choice(&["present", "absent"]), "Whether the release should exist.")
        .aliases(&["state"])
        .default("present"),
    CHART_REF,
    switch("create_namespace", "Make the namespace if it is missing."),
    switch("atomic", "Wait, and take a failed install or upgrade back."),
    switch("wait", "Wait until the objects are ready, or gone."),
    Param::new("timeout", ParamKind::Text, "How long Helm waits for each step, such as `90s`."),
    Param::new("wait_timeout", ParamKind::Text, "The older name of `timeout`, which counts only with `wait`."),
    switch("force", "In an upgrade, replace objects instead of patching them."),
    Param::new("server_side", ParamKind::Choice(&["auto", "true", "false"]), "Whether Helm 4 applies on the server."),
    Param::new("force_conflicts", ParamKind::Bool, "Whether Helm 4 overrules other managers, as it does if not given."),
    switch("replace", "Install over a release that was removed with its history kept."),
    Param::new("purge", ParamKind::Bool, "Remove the history with the release.").default("true"),
    Param::new("history_max", ParamKind::Int, "The most revisions to keep."),
    Param::new("post_renderer", ParamKind::Text, "A program that rewrites the manifest; with Helm 4 also a plugin."),
    Param::new("reset_values", ParamKind::Bool, "Forget the last revision's values.").default("true"),
    Param::new("reuse_values", ParamKind::Bool, "Start from the last revision's values. Needs `reset_values: false`."),
    switch("reset_then_reuse_values", "As `reuse_values`, but over the new chart's defaults."),
    switch("skip_crds", "Leave out the chart's `crds` folder."),
    switch("skip_schema_validation", "Do not check the values against the chart's schema."),
    switch("take_ownership", "Take over objects that exist and are not the release's."),
    switch("insecure_skip_tls_verify", "Do not check the certificate of the chart's server.")
        .aliases(&["skip_tls_certs_check"]),
];

pub(super) struct Manage;

pub(super) struct Seen {
    server: String,
    stored: Option<(ListedRelease, ReleaseDetails)>,
    call: HelmCommand,
    /// `None` if the release is as it should be.
    effect: Option<Effect>,
    idle_result: Map,
}

impl Module for Manage {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm", "community.kubernetes.helm"],
        summary: "Install, upgrade or remove a Helm release",
        params: &[OPTIONS, RENDERING, LOGIN],
        rules: &[
            Rule::RequiredIf("release_state", "present", &["chart_ref"]),
            Rule::AtMostOne(&["timeout", "wait_timeout"]),
        ],
        returns: &[("status", "The release as `helm list` has it, with its `values`."), COMMAND, STDOUT, STDERR],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Releases;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, helm: &Reader) -> Result<Seen> {
        refuse_contradictions(args)?;
        helm.require_4(args, &["server_side", "force_conflicts"]).await?;
        let stored = helm.release(args, RELEASE_STATES).await?.filter(|(listed, _)| listed.status != "uninstalled");
        let before = stored.as_ref().map(|(listed, it)| content(&listed.chart, &listed.app_version, it)).transpose()?;
        let (call, effect) = if is_removal(args) {
            (removal(args), before.map(|before| Effect::Known(diff(&before, &Content::default()))))
        } else {
            deployment(args, context, helm, stored.as_ref(), before.unwrap_or_default()).await?
        };
        let server = helm.cluster().map(|cluster| cluster.server().into()).unwrap_or_default();
        Ok(Seen { server, stored, idle_result: helm.not_run(&call), call, effect })
    }

    fn plan(args: &Args, seen: &Seen) -> Result<Plan<HelmCommand>> {
        let (name, namespace) = (args.required_text("release_name"), args.required_text("release_namespace"));
        let undo = match &seen.stored {
            None => Some(aimed(&["uninstall"], args)),
            Some(_) if is_removal(args) && args.flag("purge") => None,
            Some((listed, release)) => Some(rollback(args, listed, release)),
        };
        let change = seen.effect.clone().map(|effect| Change {
            subject: Subject { target: seen.server.clone(), name: format!("Helm release {namespace}/{name}") },
            effect,
            operation: seen.call.clone(),
            undo,
        });
        Ok(Plan { result: seen.idle_result.clone(), changes: change.into_iter().collect() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: helm, observed: seen, applied, result } = input;
        report_output(applied, result);
        let described = |(listed, release): &(ListedRelease, ReleaseDetails)| status(listed, release.values());
        let status = if is_removal(args) {
            None
        } else if applied.is_empty() {
            seen.stored.as_ref().map(described)
        } else if context.check_mode {
            let current = seen.stored.as_ref().map_or(json!({}), |(_, release)| release.values());
            let declared = args.get("release_values").map_or(json!({}), Value::to_json);
            let values = json!({"current": current, "declared": declared});
            Some(json!({"values": values, "release_values": values}))
        } else {
            helm.release(args, RELEASE_STATES).await?.as_ref().map(described)
        };
        result.insert("status", status);
        Ok(())
    }
}

fn refuse_contradictions(args: &Args) -> Result<()> {
    let (server_side, forces_conflicts) = (args.text("server_side"), args.flag("force_conflicts"));
    let pairs = [
        ("replace", "history_max", args.flag("replace") && args.get("history_max").is_some()),
        ("force", "server_side", args.flag("force") && server_side.is_some_and(|it| it != "false")),
        ("force", "force_conflicts", args.flag("force") && forces_conflicts),
        ("force_conflicts", "server_side: false", forces_conflicts && server_side == Some("false")),
    ];
    pairs.into_iter().find(|(_, _, clash)| *clash).map_or(Ok(()), |(one, other, _)| {
        Err(Error::new(format!("`{one}` and `{other}` cannot be given together")).at(args.location(one)))
    })
}

pub(super) fn status(listed: &ListedRelease, values: Json) -> Json {
    let mut status = json!(listed);
    status["values"] = values.clone();
    status["release_values"] = values;
    status
}

fn is_removal(args: &Args) -> bool {
    args.text("release_state") == Some("absent")
}

fn removal(args: &Args) -> HelmCommand {
    let call = aimed(&["uninstall"], args).switch("keep-history", !args.flag("purge"));
    with_patience(call, args).switch("no-hooks", args.flag("disable_hook"))
}
