//! `gather_facts`: runs the facts modules that the user has chosen, or the one that fits the host.

use std::time::Duration;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::net;
use crate::contract::{Args, Context, FreeForm, ModuleEntry, Outcome, Param, ParamKind, Spec, TargetAccess, Transport};
use crate::controller::config;
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub(super) const MODULES: &[ModuleEntry] =
    &[ModuleEntry::composite(SPEC, |args, context| Box::pin(gather(args, context)))];

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.gather_facts"],
    summary: "Gathers facts with the modules in `ansible_facts_modules`. By default that is `setup`, or on a network \
        device its platform's module, and the task takes their options.",
    params: &[&[Param::new(
        "parallel",
        ParamKind::Bool,
        "Whether the modules run at the same time, with `gather_timeout` as the limit for each. By default they do if \
        there are several.",
    )]],
    returns: &[
        ("ansible_facts", "The facts, which also become variables of the host."),
        ("failed_modules", "If one of several modules fails, its result."),
        ("skipped_modules", "If one of several modules is skipped, its result."),
    ],
    free_form: FreeForm::AnyOption,
    chooses_module: true,
    ..Spec::BASE
};

/// The name in the list of facts modules that stands for the one that fits the host.
const SMART: &str = "smart";

async fn gather(args: &Args, context: &Context) -> Result<Outcome> {
    let chosen = context.host_scope.variable("ansible_facts_modules")?;
    let chosen = chosen.unwrap_or_else(|| context.controller().config.value(config::FACTS_MODULES).clone());
    let listed = chosen.as_items().iter().join(",");
    let names = listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect_vec();
    let is_parallel = args.get("parallel").and_then(Value::to_boolean).unwrap_or(names.len() > 1);
    match names[..] {
        [] => gather_with(SMART, false, args, context).await,
        [name] => gather_with(name, is_parallel, args, context).await,
        _ => gather_with_each(&names, is_parallel, args, context).await,
    }
}

async fn gather_with(name: &str, is_parallel: bool, args: &Args, context: &Context) -> Result<Outcome> {
    let is_device = name == SMART && Transport::of(context)? == Transport::NetworkCli;
    let entry = if is_device {
        let missing = || Error::new(format!("`{}` has no `ansible_network_os`", context.host));
        net::facts::module_for(&context.connection()?.network_os.ok_or_else(missing)?)?
    } else {
        context.find_module(if name == SMART { "ansible.legacy.setup" } else { name })?
    };
    if entry.spec.name() == SPEC.name() {
        return Err(Error::new("`gather_facts` cannot be one of its own facts modules"));
    }
    let is_setup = entry.spec.short_name() == "setup";
    // These options come from play keywords that are meant for `setup`.
    let foreign_options: &[&str] = match (is_setup, is_device) {
        (true, _) => &[],
        (_, true) => &["gather_timeout", "fact_path", "filter"],
        _ => &["gather_timeout", "gather_subset", "filter"],
    };
    let mut given = args.undeclared().clone();
    given.retain(|name, value| !value.is_null() && !foreign_options.iter().any(|option| name.as_str() == Some(option)));
    let options = context.with_module_defaults(entry.spec, &given)?;
    let run = context.execute_module(entry, &options);
    let seconds = args.undeclared().get("gather_timeout").and_then(Value::to_number).filter(|seconds| *seconds > 0.0);
    match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|_| is_parallel && !is_setup) {
        Some(limit) => tokio::time::timeout(limit, run)
            .await
            .map_err(|_| Error::new(format!("Timeout exceeded: `{name}` did not end within `gather_timeout`")))?,
        None => run.await,
    }
}

/// Runs all the modules, also after one has failed, and merges their facts.
async fn gather_with_each(names: &[&str], is_parallel: bool, args: &Args, context: &Context) -> Result<Outcome> {
    let mut all = Outcome::default();
    let (mut facts, mut failed, mut skipped) = (Map::new(), Map::new(), Map::new());
    let mut reasons = Vec::new();
    let runs = names.iter().map(|name| gather_with(name, is_parallel, args, context)).collect_vec();
    let results: Vec<_> = stream::iter(runs).buffered(if is_parallel { names.len() } else { 1 }).collect().await;
    for (name, result) in names.iter().zip(results) {
        let mut outcome = result.unwrap_or_else(Outcome::from);
        all.changes.append(&mut outcome.changes);
        all.command_entries.append(&mut outcome.command_entries);
        all.no_log |= outcome.no_log;
        if all.access == TargetAccess::None {
            all.access = outcome.access;
        }
        match outcome.failure {
            Some(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Interrupted) => {
                return Ok(Outcome { failure: Some(error), ..all });
            }
            Some(error) => {
                reasons.push(format!("`{name}`: {}", error.message));
                outcome.result.overlay(&map! { "failed" => true, "msg" => &error.message });
                failed.insert(*name, outcome.result);
            }
            None if outcome.result.is_true("skipped") => _ = skipped.insert(*name, outcome.result),
            None => merge_facts(&mut facts, outcome.result.get("ansible_facts").and_then(Value::as_map)),
        }
    }
    all.result = map! { "ansible_facts" => facts };
    if !skipped.is_empty() {
        all.result.overlay(&map! { "skipped" => skipped.len() == names.len(), "skipped_modules" => skipped });
    }
    if !failed.is_empty() {
        let message = format!("facts modules have failed: {}", reasons.join("; "));
        all.failure = Some(Error::new(message).field("failed_modules", failed));
    }
    Ok(all)
}

/// Merges mappings at every depth. A list keeps the items that the new one lacks, and those of the new one follow.
fn merge_facts(facts: &mut Map, new: Option<&Map>) {
    for (name, value) in new.into_iter().flatten() {
        let merged = match (facts.get(name), value) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                let mut merged = Map::clone(old);
                merge_facts(&mut merged, Some(new));
                merged.into()
            }
            (Some(Value::List(old)), Value::List(new)) => {
                old.iter().filter(|item| !new.contains(item)).chain(new.iter()).collect()
            }
            _ => value.clone(),
        };
        facts.insert(name, merged);
    }
}
