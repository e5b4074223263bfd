//! `k8s_app`: renders a whole application from its source, applies it in order, and prunes what has left the source.

mod annotations;
mod autoscaling;
mod bookkeeping;
mod conventions;
mod denied_reads;
mod deploy;
mod dry_run;
mod generated;
mod handover;
mod health_checks;
mod helm_release;
mod ignore_differences;
mod item;
mod lock;
mod members;
mod namespace;
mod new_kinds;
mod origin;
mod plan;
mod prune;
mod record;
pub(super) mod source;
mod status;
mod sync;
mod sync_options;
mod wait;

use serde_json::json;

pub(super) use self::annotations::sync_wave;
pub(super) use self::conventions::{Conventions, has_flux_policy};
pub(super) use self::deploy::{EMPTY_SOURCE, SyncedApp, deploy, deploy_built};
pub(super) use self::handover::{Doubt, RunApps};
use self::health_checks::HEALTH_CHECK_EXPRS;
pub(super) use self::health_checks::{HEALTH_CHECK_FILE, HealthChecks};
pub(super) use self::helm_release::releases_of;
pub(super) use self::lock::AppName;
pub(super) use self::origin::{AppOrigin, is_record_of, list_records, record_address, record_name};
pub(super) use self::prune::data_at_stake;
pub(super) use self::record::{OBJECT_FIELD, REVISION_FIELD, is_in_app, without_membership};
pub(super) use self::source::{
    Capabilities, WorkTree, checkout, create_scratch_directory, hide_url_credentials, local_revision, run_program,
    temporary_file_error,
};
use super::auth::AUTH_OPTIONS;
use super::options::{ACTION_GROUPS, WAIT_SLEEP, WAIT_TIMEOUT};
use crate::contract::{Args, Context, ModuleEntry, Outcome, Param, ParamKind, Rule, Spec};
use crate::map;
use crate::value::{Result, Value};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const MAX_CONCURRENT_REQUESTS: usize = 16;

const OPTIONS: &[Param] = &[
    Param::new("name", ParamKind::Text, "The app's name, which is unique in its namespace.").required(),
    Param::new("namespace", ParamKind::Text, "Where its record goes, and each object that names no namespace.")
        .required(),
    Param::new("create_namespace", ParamKind::Bool, "Create that namespace if it is missing.").default("false"),
    namespace::NAMESPACE_METADATA,
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "`absent` deletes its objects and its record.")
        .default("present"),
    Param::new("prune", ParamKind::Bool, "Delete the objects that have left the source.").default("false"),
    ALSO_PRUNE,
    Param::new("allow_empty", ParamKind::Bool, "Accept a source that holds no object.").default("false"),
    sync_options::SYNC_OPTIONS,
    Param::new(
        "ignore_differences",
        ParamKind::List(&ParamKind::Options(ignore_differences::RULE_OPTIONS)),
        "Fields that are left to others.",
    ),
    Param::new(
        "sources",
        ParamKind::List(&ParamKind::Options(source::OPTIONS)),
        "Several sources. A later one's object wins.",
    ),
];

pub(super) const ALSO_PRUNE: Param = Param::new(
    "also_prune",
    ParamKind::List(&ParamKind::Choice(annotations::DATA_HOLDING_KINDS)),
    "Kinds that hold data, and are deleted only if they are named here.",
);

pub(super) const APP_WAIT_OPTIONS: &[Param] = &[
    Param::new("wait", ParamKind::Bool, "Wait until all is healthy. Hooks and earlier waves are always waited for.")
        .default("true"),
    WAIT_TIMEOUT.default("300"),
    WAIT_SLEEP,
    HEALTH_CHECK_EXPRS,
    HEALTH_CHECK_FILE,
];

/// The documentation of the result field `apps`.
pub(super) const APPS_RESULT: (&str, &str) =
    ("apps", "For each app, its `name`, `cluster`, `namespace`, `in_sync`, `health`, `revision` and `problems`.");

pub(super) const SPEC: &Spec = &Spec {
    names: &["k8s_app"],
    summary: "Deploy an application from manifests, a Helm chart, Kustomize or Jsonnet, and prune what has left it",
    params: &[OPTIONS, source::OPTIONS, APP_WAIT_OPTIONS, AUTH_OPTIONS],
    rules: &[
        Rule::RequiredIf("state", "present", &["path", "repo", "chart", "sources"]),
        Rule::AtMostOne(&["path", "chart", "sources"]),
        Rule::AtMostOne(&["repo", "sources"]),
    ],
    returns: &[APPS_RESULT],
    groups: ACTION_GROUPS,
    filters_group_defaults: true,
    sees_play_calls: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    Ok(with_result(deploy(args, context, &mut |_, _| Box::pin(async { true })).await))
}

/// Fills in the outcome's result from its changes and the statuses of its apps.
pub(super) fn with_result(mut outcome: Outcome) -> Outcome {
    outcome.result = map! { "changed" => !outcome.changes.is_empty(), "apps" => Value::from(json!(outcome.apps)) };
    outcome
}

fn is_removal(args: &Args) -> bool {
    args.required_text("state") == "absent"
}
