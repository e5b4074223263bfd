//! One play: its hosts, their batches, and the strategy that runs each batch.

use std::sync::Arc;

use futures::{StreamExt, stream};
use rand::seq::SliceRandom;

use super::batch::{Batch, StopScope, Strategy};
use super::magic::PlayHosts;
use super::run::RunState;
use super::variables::{PlayState, TaskVariables};
use super::{Event, prompt, selection};
use crate::contract::paced_forks;
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::{Catalog, Play};
use crate::template::Scope;
use crate::text::names::strip_collection;
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// What the run does after a play has ended.
#[derive(PartialEq, Eq)]
pub(super) enum AfterPlay {
    NextPlay,
    StopRun,
}

/// A play's rendered name and host patterns, and the hosts that it selects.
pub(super) struct ResolvedPlay {
    pub name: String,
    pub patterns: Vec<String>,
    pub hosts: Vec<HostId>,
}

pub(super) async fn run(run: &Arc<RunState>, play: &Arc<Play>) -> Result<AfterPlay> {
    let scope_of = |answers| {
        let play_state = Arc::new(PlayState::new(run, play.public_roles.clone(), answers));
        let variables = TaskVariables::new(run, play_state.clone(), play.inherited.clone(), None).with_vars_files()?;
        Ok::<_, Error>((play_state, variables.into_scope()))
    };
    let (play_state, scope) = scope_of(prompt::prompt_for_variables(run, play, &scope_of(Map::new())?.1)?)?;
    let ResolvedPlay { name, hosts, .. } = resolve(run, play, &scope)?;
    run.run_context.gate.acquire_lock(|| hosts.iter().map(|host| run.host_name(*host).to_string()).collect()).await?;
    let keywords = PlayKeywords { fields: &play.fields, scope: &scope };
    let sizes = keywords.batch_sizes(hosts.len())?;
    play_state.name.get_or_init(|| name.as_str().into());
    *play_state.hosts.write() = PlayHosts::new(hosts.clone());

    let mut rest = &hosts[..];
    for size in sizes.iter().chain(sizes.last().into_iter().cycle()) {
        run.report_play_start(play, &name, &hosts, &scope);
        run.reporter.ready().await;
        if hosts.is_empty() {
            run.reporter.report(Event::NoHostsMatched);
            break;
        }
        let start = run.options.start_at_task.as_deref().filter(|_| *run.is_awaiting_start_task.lock());
        if start.is_some_and(|start| !play.tasks().any(|task| selection::is_start_task(task, start))) {
            break;
        }
        let members;
        (members, rest) = rest.split_at(rest.len().min(*size));
        run.inventory.read().load_variables(members)?;
        members.iter().try_for_each(|host| run.layers_with_cached_facts(*host).map(drop))?;
        play_state.hosts.write().start_batch(members.to_vec());
        let batch = Arc::new(Batch::new(run, play, &play_state, members, keywords.policy(run, play)?));
        let ended = run_batch(&batch).await;
        batch.settle_notifications(&batch.hosts);
        ended.and(run.save_facts())?;
        match batch.finish() {
            Some(StopScope::Run) => return Ok(AfterPlay::StopRun),
            Some(StopScope::Play) => break,
            _ if rest.is_empty() => break,
            _ => {}
        }
    }
    Ok(AfterPlay::NextPlay)
}

async fn run_batch(batch: &Arc<Batch>) -> Result<()> {
    run_strategy(batch).await?;
    batch.run_returning_hosts().await
}

async fn run_strategy(batch: &Arc<Batch>) -> Result<()> {
    let max_concurrent = match batch.policy.strategy {
        Strategy::Linear => return batch.run_play(&batch.hosts).await,
        Strategy::Free => usize::MAX,
        // This strategy is chosen so that only so many hosts are between the stop of a service and its start.
        Strategy::HostPinned => paced_forks(&batch.run.controller.config),
    };
    let run_alone = |host| async move { batch.run_play(&[host]).await };
    let results = stream::iter(batch.hosts.clone()).map(run_alone).buffer_unordered(max_concurrent).boxed();
    batch.finish_all(results, std::convert::identity).await
}

/// Renders a play's name and selects its hosts, honouring `--limit`, `--shard` and `order`.
pub(super) fn resolve(run: &RunState, play: &Play, scope: &Scope) -> Result<ResolvedPlay> {
    run.enter_playbook_directory(&play.inherited.play.directory)?;
    let keywords = PlayKeywords { fields: &play.fields, scope };
    let written = keywords.value("hosts")?.unwrap_or_default();
    let patterns: Vec<String> = written.as_items().iter().flat_map(Value::as_items).map(Value::to_string).collect();
    let mut hosts =
        run.inventory.read().select_list(&patterns).map_err(|error| error.at(play.fields.location_of("hosts")))?;
    let allowed = run.limit_hosts()?;
    hosts.retain(|host| run.is_selectable(*host, allowed.as_ref()));
    let order = keywords.order()?;
    match order {
        Some("sorted" | "reverse_sorted") => hosts.sort_by_cached_key(|host| run.host_name(*host)),
        Some("shuffle") => hosts.shuffle(&mut rand::rng()),
        _ => {}
    }
    if matches!(order, Some("reverse_inventory" | "reverse_sorted")) {
        hosts.reverse();
    }
    let name = keywords
        .value("name")?
        .filter(Value::is_truthy)
        .map_or_else(|| patterns.join(","), |name| scope.secrets().mask(&name).to_string());
    Ok(ResolvedPlay { name, patterns, hosts })
}

pub(super) fn batch_policy(run: &RunState, play: &Play, scope: &Scope) -> Result<BatchPolicy> {
    PlayKeywords { fields: &play.fields, scope }.policy(run, play)
}

/// The errors in the play keywords that are not templates, and so can be checked without running the play.
pub(super) fn literal_keyword_errors(run: &RunState, play: &Play, scope: &Scope) -> Vec<Error> {
    let literal: Map = play.fields.iter().filter(|(_, value)| !value.needs_rendering()).collect();
    let keywords = PlayKeywords { fields: &literal, scope };
    [keywords.order().err(), keywords.policy(run, play).err(), keywords.batch_sizes(1).err()]
        .into_iter()
        .flatten()
        .collect()
}

/// The keywords that decide how a batch runs.
pub(super) struct BatchPolicy {
    pub strategy: Strategy,
    pub gather_facts: Option<bool>,
    pub force_handlers: bool,
    pub max_fail_percentage: Option<f64>,
}

/// Renders a play's own keywords. An error in one of them is an error in the playbook, and ends the run.
struct PlayKeywords<'a> {
    fields: &'a Map,
    scope: &'a Scope,
}

impl PlayKeywords<'_> {
    fn value(&self, name: &str) -> Result<Option<Value>> {
        let Some(written) = self.fields.get(name) else { return Ok(None) };
        let value = self.scope.render_unless_omitted(written).map_err(|error| error.with_kind(ErrorKind::Syntax))?;
        Ok(value.filter(|value| !value.is_null()))
    }

    fn type_error(&self, name: &str, wanted: &str, value: &Value) -> Error {
        Error::syntax(format!("`{name}` must be {wanted}, not `{value}`")).at(self.fields.location_of(name))
    }

    fn typed<T>(&self, name: &str, wanted: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        self.value(name)?.map(|value| read(&value).ok_or_else(|| self.type_error(name, wanted, &value))).transpose()
    }

    fn order(&self) -> Result<Option<&'static str>> {
        let orders = ["inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"];
        let wanted = format!("one of {}", orders.join(", "));
        self.typed("order", &wanted, |value| orders.into_iter().find(|order| value.as_str() == Some(order)))
    }

    fn policy(&self, run: &RunState, play: &Play) -> Result<BatchPolicy> {
        let config = &run.controller.config;
        let strategy =
            self.value("strategy")?.unwrap_or_else(|| config.value(config::DEFAULT_STRATEGY).clone()).to_string();
        let catalog = Catalog { controller: &run.controller, inherited: &play.inherited };
        let name =
            catalog.resolve_strategy(&strategy).map_err(|error| error.at(self.fields.location_of("strategy")))?;
        let strategy = match strip_collection(&name).strip_prefix("mitogen_").unwrap_or(&name) {
            "linear" => Strategy::Linear,
            "free" => Strategy::Free,
            "host_pinned" => Strategy::HostPinned,
            _ => {
                return Err(Error::new(format!("runbook has no strategy `{strategy}`"))
                    .at(self.fields.location_of("strategy"))
                    .hint("use `linear`, `free` or `host_pinned`"));
            }
        };
        let flag = |name| self.typed(name, "true or false", Value::to_boolean);
        let percent = |value: &Value| Value::from(value.to_string().trim_end_matches('%')).to_number();
        Ok(BatchPolicy {
            strategy,
            gather_facts: flag("gather_facts")?,
            force_handlers: flag("force_handlers")?.unwrap_or(config.flag(config::DEFAULT_FORCE_HANDLERS)),
            max_fail_percentage: self.typed("max_fail_percentage", "a percentage", percent)?,
        })
    }

    /// The size of each batch, from `serial`. The last size repeats until all hosts have run.
    fn batch_sizes(&self, hosts: usize) -> Result<Vec<usize>> {
        let size = |value: &Value| {
            let size = match value.as_str().and_then(|text| text.strip_suffix('%')) {
                Some(share) => {
                    Value::from(share).to_number().map(|share| ((share * hosts as f64 / 100.0) as i64).max(1))
                }
                None => value.to_integer(),
            };
            let size = size.ok_or_else(|| self.type_error("serial", "a number of hosts or a percentage", value))?;
            Ok(usize::try_from(size).ok().filter(|size| *size > 0).unwrap_or(hosts))
        };
        let sizes =
            self.value("serial")?.unwrap_or_default().as_items().iter().map(size).collect::<Result<Vec<_>>>()?;
        Ok(if sizes.is_empty() { vec![hosts] } else { sizes })
    }
}
