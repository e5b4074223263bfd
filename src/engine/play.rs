//! One play: its hosts, their batches, and the strategy that runs each batch.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use rand::seq::SliceRandom;

use super::batch::{Batch, Stop, Strategy};
use super::magic::PlayHosts;
use super::run::Run;
use super::variables::{PlayView, TaskVariables};
use super::{Event, prompt, selection};
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::Play;
use crate::template::Scope;
use crate::value::{Error, ErrorKind, Map, Result, Value};

#[derive(PartialEq, Eq)]
pub(super) enum Next {
    NextPlay,
    StopRun,
}

/// A play's name and hosts.
pub(super) struct Cast {
    pub name: String,
    pub patterns: Vec<String>,
    pub hosts: Vec<HostId>,
}

pub(super) async fn run(run: &Arc<Run>, play: &Arc<Play>) -> Result<Next> {
    let scope_of = |answers| {
        let view = Arc::new(PlayView::new(run, play.public_roles.clone(), answers));
        let variables = TaskVariables::new(run, view.clone(), play.inherited.clone(), None).with_vars_files()?;
        Ok::<_, Error>((view, variables.into_scope()))
    };
    let (view, scope) = scope_of(prompt::answers(run, play, &scope_of(Map::new())?.1)?)?;
    let Cast { name, hosts, .. } = cast(run, play, &scope)?;
    let keyword = Keywords { fields: &play.fields, scope: &scope };
    let sizes = keyword.batch_sizes(hosts.len())?;
    view.name.get_or_init(|| name.as_str().into());
    *view.hosts.write() = PlayHosts::new(hosts.clone());

    let mut rest = &hosts[..];
    for size in sizes.iter().chain(sizes.last().into_iter().cycle()) {
        run.reporter.report(Event::PlayStarted { name: &name });
        if hosts.is_empty() {
            run.reporter.report(Event::NoHostsMatched);
            break;
        }
        let start = run.options.start_at_task.as_deref().filter(|_| *run.awaiting_start.lock());
        if start.is_some_and(|start| !play.tasks().any(|task| selection::is_start(task, start))) {
            break;
        }
        let members;
        (members, rest) = rest.split_at(rest.len().min(*size));
        members.iter().try_for_each(|host| run.inventory.read().layers(*host).map(drop))?;
        view.hosts.write().start_batch(members.to_vec());
        let batch = Arc::new(Batch::new(run, play, &view, members, keyword.policy(run)?));
        run_batch(&batch).await?;
        match batch.finish() {
            Some(Stop::Run) => return Ok(Next::StopRun),
            Some(Stop::Play) => break,
            _ if rest.is_empty() => break,
            _ => {}
        }
    }
    Ok(Next::NextPlay)
}

async fn run_batch(batch: &Arc<Batch>) -> Result<()> {
    let at_once = match batch.policy.strategy {
        Strategy::Linear => return batch.run_play(&batch.hosts).await,
        Strategy::Free => usize::MAX,
        Strategy::HostPinned => batch.forks(),
    };
    let alone = |host| async move { batch.run_play(&[host]).await };
    stream::iter(batch.hosts.clone()).map(alone).buffer_unordered(at_once).try_collect().await
}

pub(super) fn cast(run: &Run, play: &Play, scope: &Scope) -> Result<Cast> {
    run.enter_playbook_folder(&play.inherited.play.directory)?;
    let keyword = Keywords { fields: &play.fields, scope };
    let written = keyword.value("hosts")?.unwrap_or_default();
    let patterns: Vec<String> = written.as_items().iter().flat_map(Value::as_items).map(Value::to_string).collect();
    let mut hosts =
        run.inventory.read().select_list(&patterns).map_err(|it| it.at(play.fields.location_of("hosts")))?;
    if let Some(allowed) = run.limit()? {
        hosts.retain(|host| allowed.contains(host));
    }
    hosts.retain(|host| !run.elsewhere.contains(&run.host_name(*host)));
    let order = keyword.order()?;
    match order {
        Some("sorted" | "reverse_sorted") => hosts.sort_by_cached_key(|host| run.host_name(*host)),
        Some("shuffle") => hosts.shuffle(&mut rand::rng()),
        _ => {}
    }
    if matches!(order, Some("reverse_inventory" | "reverse_sorted")) {
        hosts.reverse();
    }
    let name =
        keyword.value("name")?.filter(Value::is_truthy).map_or_else(|| patterns.join(","), |name| name.to_string());
    Ok(Cast { name, patterns, hosts })
}

/// The faults in those of a play's keywords that are not templates.
pub(super) fn literal_faults(run: &Run, play: &Play, scope: &Scope) -> Vec<Error> {
    let literal: Map = play.fields.iter().filter(|(_, value)| !value.needs_rendering()).collect();
    let keyword = Keywords { fields: &literal, scope };
    [keyword.order().err(), keyword.policy(run).err(), keyword.batch_sizes(1).err()].into_iter().flatten().collect()
}

/// The keywords that decide how a batch runs.
pub(super) struct Policy {
    pub strategy: Strategy,
    pub gather_facts: Option<bool>,
    pub force_handlers: bool,
    pub max_fail_percentage: Option<f64>,
}

/// A play's own keywords. A fault in one is the playbook's, and ends the run.
struct Keywords<'a> {
    fields: &'a Map,
    scope: &'a Scope,
}

impl Keywords<'_> {
    fn value(&self, name: &str) -> Result<Option<Value>> {
        let Some(written) = self.fields.get(name) else { return Ok(None) };
        let value = self.scope.render_unless_omitted(written).map_err(|error| error.with_kind(ErrorKind::Syntax))?;
        Ok(value.filter(|value| !value.is_null()))
    }

    fn wrong(&self, name: &str, wanted: &str, value: &Value) -> Error {
        Error::syntax(format!("`{name}` must be {wanted}, not `{value}`")).at(self.fields.location_of(name))
    }

    fn typed<T>(&self, name: &str, wanted: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        self.value(name)?.map(|value| read(&value).ok_or_else(|| self.wrong(name, wanted, &value))).transpose()
    }

    fn order(&self) -> Result<Option<&'static str>> {
        let orders = ["inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"];
        let wanted = format!("one of {}", orders.join(", "));
        self.typed("order", &wanted, |value| orders.into_iter().find(|order| value.as_str() == Some(order)))
    }

    fn policy(&self, run: &Run) -> Result<Policy> {
        let config = &run.controller.config;
        let strategy =
            self.value("strategy")?.unwrap_or_else(|| config.value(config::DEFAULT_STRATEGY).clone()).to_string();
        let strategy = match strategy.rsplit('.').next().unwrap_or_default().trim_start_matches("mitogen_") {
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
        Ok(Policy {
            strategy,
            gather_facts: flag("gather_facts")?,
            force_handlers: flag("force_handlers")?.unwrap_or(config.flag(config::DEFAULT_FORCE_HANDLERS)),
            max_fail_percentage: self.typed("max_fail_percentage", "a percentage", percent)?,
        })
    }

    /// The size of each batch. The last one repeats.
    fn batch_sizes(&self, hosts: usize) -> Result<Vec<usize>> {
        let size = |value: &Value| {
            let size = match value.as_str().and_then(|text| text.strip_suffix('%')) {
                Some(share) => {
                    Value::from(share).to_number().map(|share| ((share * hosts as f64 / 100.0) as i64).max(1))
                }
                None => value.to_integer(),
            };
            let size = size.ok_or_else(|| self.wrong("serial", "a number of hosts or a percentage", value))?;
            Ok(usize::try_from(size).ok().filter(|size| *size > 0).unwrap_or(hosts))
        };
        let sizes =
            self.value("serial")?.unwrap_or_default().as_items().iter().map(size).collect::<Result<Vec<_>>>()?;
        Ok(if sizes.is_empty() { vec![hosts] } else { sizes })
    }
}
