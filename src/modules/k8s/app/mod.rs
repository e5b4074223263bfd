//! `k8s_app`: a whole application, rendered from its source, applied in order, and pruned.

mod declared;
mod ignored;
mod prune;
mod record;
mod source;
mod standing;
mod survey;
mod sync;

use serde_json::json;

pub(super) use self::declared::wave;
pub(super) use self::source::checkout;
use self::survey::Survey;
use super::login::LOGIN;
use super::manifests::Document;
use super::options::{GROUPS, WAIT_SLEEP, WAIT_TIMEOUT};
use super::target::Cluster;
use crate::contract::ChangeSession;
use crate::contract::{AppStatus, Args, Context, ModuleEntry, Outcome, Param, ParamKind, Rule, Spec};
use crate::map;
use crate::value::{Error, Result, Value};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const OPTIONS: &[Param] = &[
    Param::new("name", ParamKind::Text, "The app's name, which is one of a kind in its namespace.").required(),
    Param::new("namespace", ParamKind::Text, "Where its record goes, and each object that names no namespace.")
        .required(),
    Param::new("create_namespace", ParamKind::Bool, "Create that namespace if it is missing.").default("false"),
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "`absent` deletes its objects and its record.")
        .default("present"),
    Param::new("prune", ParamKind::Bool, "Delete the objects that have left the source.").default("false"),
    ALSO_PRUNE,
    Param::new(
        "ignore_differences",
        ParamKind::List(&ParamKind::Options(ignored::RULE)),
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
    ParamKind::List(&ParamKind::Choice(declared::PRECIOUS_KINDS)),
    "Kinds that hold data, and are deleted only if they are named here.",
);

pub(super) const WAITING: &[Param] = &[
    Param::new("wait", ParamKind::Bool, "Wait until all is healthy. Hooks and earlier waves are always waited for.")
        .default("true"),
    WAIT_TIMEOUT.default("300"),
    WAIT_SLEEP,
];

pub(super) const APPS: (&str, &str) =
    ("apps", "For each app, its `name`, `cluster`, `namespace`, `in_sync`, `health`, `revision` and `problems`.");

pub(super) const SPEC: &Spec = &Spec {
    names: &["k8s_app"],
    summary: "Deploy an application from manifests, a Helm chart, Kustomize or Jsonnet, and prune what has left it",
    params: &[OPTIONS, source::OPTIONS, WAITING, LOGIN],
    rules: &[
        Rule::RequiredIf("state", "present", &["path", "repo", "chart", "sources"]),
        Rule::AtMostOne(&["path", "chart", "sources"]),
        Rule::AtMostOne(&["repo", "sources"]),
    ],
    returns: &[APPS],
    groups: GROUPS,
    filters_group_defaults: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    Ok(concluded(deploy(args, context, &mut |_| true).await))
}

/// The outcome with the result that follows from it.
pub(super) fn concluded(mut outcome: Outcome) -> Outcome {
    outcome.result = map! { "changed" => !outcome.changes.is_empty(), "apps" => Value::from(json!(outcome.apps)) };
    outcome
}

/// Is shown the source's documents, and may take some out. False if none is left.
pub(super) type Sieve<'a> = dyn FnMut(&mut Vec<Document>) -> bool + Send + 'a;

pub(super) async fn deploy(args: &Args, context: &Context, sieve: &mut Sieve<'_>) -> Outcome {
    let [name, namespace] = ["name", "namespace"].map(|option| args.required_text(option).to_owned());
    let mut standing = AppStatus { name, namespace, ..AppStatus::default() };
    let mut outcome = match ChangeSession::<Cluster>::open(args, context).await {
        Ok(session) => {
            standing.cluster = session.reader().server().into();
            match bring_about(args, &session, sieve, &mut standing).await {
                Ok(false) => return session.finish(),
                ended => Outcome { failure: ended.err(), ..session.finish() },
            }
        }
        Err(failure) => failure.into(),
    };
    if let Some(failure) = &outcome.failure {
        standing.problems.push(failure.message.clone());
    }
    outcome.apps.push(standing);
    outcome
}

/// False if the sieve leaves nothing, and there is nothing from before to prune.
async fn bring_about(
    args: &Args,
    session: &ChangeSession<'_, Cluster>,
    sieve: &mut Sieve<'_>,
    standing: &mut AppStatus,
) -> Result<bool> {
    let (cluster, context) = (session.reader(), session.context);
    let mut rendered = source::Rendered::default();
    if !is_removal(args) {
        rendered = source::render(args, context, cluster).await?;
        if rendered.documents.iter().all(|it| declared::is_skipped(&it.body)) {
            return Err(Error::new(format!("the source of `{}` holds no object", standing.name))
                .hint("to delete the app, use `state: absent`"));
        }
        if !sieve(&mut rendered.documents) && cluster.get(&record::ApplySet::of(args)?.parent).await?.is_none() {
            return Ok(false);
        }
    }
    let mut survey = Survey::of(args, cluster, rendered).await?;
    if context.check_mode {
        standing::describe(&survey, cluster, false, standing).await;
    }
    let synced = sync::sync(args, session, &mut survey).await;
    if !context.check_mode && synced.is_ok() {
        standing::describe(&survey, cluster, true, standing).await;
    }
    synced.map(|()| true)
}

fn is_removal(args: &Args) -> bool {
    args.required_text("state") == "absent"
}
