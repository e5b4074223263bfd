//! A task's loop on one host.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::StreamExt;
use futures::stream::FuturesOrdered;

use super::attempt::{Attempt, all_hold};
use super::job::Job;
use super::loop_control::Control;
use super::variables::TaskVariables;
use super::{Event, Status};
use crate::contract::ReadAhead;
use crate::contract::{LoopTurns, ModuleEntry, Outcome};
use crate::controller::config;
use crate::map;
use crate::playbook::{ActionKind, TaskLoop};
use crate::template::{Lookahead, Scope};
use crate::value::{Error, Map, Result, Value};

const ITEMS_AT_ONCE: usize = 64;
const ITEMS_IN_A_PREVIEW: usize = 32;

struct Looping<'a> {
    job: &'a Job,
    repeat: &'a TaskLoop,
    control: Control,
    items: Value,
    done: &'a mut Vec<Attempt>,
}

impl Job {
    pub async fn run_loop(&self, repeat: &TaskLoop, scope: &Scope, done: &mut Vec<Attempt>) -> Result<Outcome> {
        let items = match loop_items(repeat, &self.task.action.name, scope) {
            Ok(items) => items,
            // `when: list is defined` guards a loop over that list.
            Err(error) if error.kind.is_undefined() => return self.skipped(scope).ok().flatten().ok_or(error),
            Err(error) => return Err(error),
        };
        let mut looping = Looping { job: self, repeat, control: Control::read(&repeat.control, scope)?, items, done };
        let overlaps = looping.hurried_module().is_some_and(|entry| entry.spec.runs_items_concurrently);
        let has_ended = overlaps && Box::pin(looping.overlapping()).await?;
        if !has_ended {
            looping.in_order().await?;
        }
        Ok(summary(done).into())
    }
}

impl Looping<'_> {
    /// The module, if no keyword paces the items or looks at the world between two of them.
    fn hurried_module(&self) -> Option<&'static ModuleEntry> {
        let (task, config) = (&self.job.task, &self.job.batch.run.controller.config);
        let is_fixed = |keyword| task.list_keyword(keyword).iter().all(|it| it.as_bool().is_some());
        let ActionKind::Native(entry) = task.action.kind else { return None };
        let may_hurry = ["until", "retries", "async"].iter().all(|keyword| !task.fields.contains_key(*keyword))
            && ["timeout", "throttle"].iter().all(|keyword| task.inherited.raw_keyword(keyword).is_none())
            && ["changed_when", "failed_when"].into_iter().all(is_fixed)
            && !self.repeat.control.contains_key("break_when")
            && self.control.pause.is_zero()
            && config.number(config::TASK_TIMEOUT) == 0;
        may_hurry.then_some(entry)
    }

    /// Notes what the items from that one on will look at, up to the first that cannot be rendered yet.
    async fn preview(&self, entry: &ModuleEntry, from: usize) -> Option<(Arc<ReadAhead>, Range<usize>)> {
        let mut items = from..self.items.as_items().len().min(from + ITEMS_IN_A_PREVIEW);
        let preview = (items.len() > 1).then(|| Arc::new(ReadAhead::collecting(items.len())))?;
        for at in items.clone() {
            let (mut variables, lookahead) = (self.job.variables.clone(), Lookahead::default());
            variables.local = Some(Arc::new(self.control.variables(&self.items, at)));
            (variables.read_ahead, variables.unready) = (Some(preview.clone()), self.job.task.register.clone());
            let _ = lookahead.track(self.job.announce(entry, variables)).await;
            if lookahead.is_invalidated() {
                items.end = at;
                break;
            }
        }
        preview.finish_collecting();
        Some((preview, items))
    }

    /// Runs items at the same time, up to the first that must not. Says whether the loop was ended early.
    async fn overlapping(&mut self) -> Result<bool> {
        let (job, count) = (self.job, self.items.as_items().len());
        let (mut turns, mut running, mut has_ended) = (LoopTurns::default(), FuturesOrdered::new(), false);
        let read_ahead = Arc::new(ReadAhead::new(count));
        for at in 0..count {
            let turn = turns.next_turn(job.batch.run.turns_taken.fetch_add(1, Ordering::Relaxed));
            let own = Arc::new(self.control.variables(&self.items, at));
            let mut variables = job.variables.clone();
            (variables.local, variables.turn) = (Some(own.clone()), Some(turn.clone()));
            variables.read_ahead = Some(read_ahead.clone());
            variables.unready.clone_from(&job.task.register);
            let item = turn.clone();
            running.push_back(async move { Some((item.run(job.attempt(variables)).await?, own)) });
            let next_may_start = loop {
                tokio::select! {
                    biased;
                    Some(finished) = running.next() => has_ended |= self.keep_overlapped(finished, has_ended)?,
                    may = turn.wait_until_next_may_start(), if running.len() < ITEMS_AT_ONCE => break may,
                }
            };
            if has_ended || !next_may_start {
                break;
            }
        }
        while let Some(finished) = running.next().await {
            has_ended |= self.keep_overlapped(finished, has_ended)?;
        }
        Ok(has_ended)
    }

    /// An item that was in flight when the loop ended counts only if it changed something.
    fn keep_overlapped(&mut self, finished: Option<(Attempt, Arc<Map>)>, has_ended: bool) -> Result<bool> {
        let counts = |(attempt, _): &(Attempt, _)| !has_ended || !attempt.outcome.changes.is_empty();
        let Some((attempt, own)) = finished.filter(counts) else { return Ok(false) };
        let mut variables = self.job.variables.clone();
        variables.local = Some(own.clone());
        self.keep(attempt, own, &mut variables)
    }

    async fn in_order(&mut self) -> Result<()> {
        let mut variables = self.job.variables.clone();
        let previewed = self.hurried_module().filter(|entry| entry.reads_ahead());
        let mut preview = None;
        for at in self.done.len()..self.items.as_items().len() {
            if let Some(entry) = previewed.filter(|_| at % ITEMS_IN_A_PREVIEW == 0) {
                preview = Box::pin(self.preview(entry, at)).await;
            }
            variables.read_ahead = preview.as_ref().filter(|(_, items)| items.contains(&at)).map(|it| it.0.clone());
            if at > 0 && !self.control.pause.is_zero() {
                tokio::time::sleep(self.control.pause).await;
            }
            let own = Arc::new(self.control.variables(&self.items, at));
            let mut local = own.clone();
            // An item sees what the one before it registered.
            if let Some((name, last)) = self.job.task.register.as_ref().zip(self.done.last()) {
                Arc::make_mut(&mut local).insert(name, last.outcome.result.clone());
            }
            variables.local = Some(local);
            let attempt = self.job.attempt(variables.clone()).await;
            // Items that are aimed at different hosts may still meet the same file.
            preview.take_if(|_| !attempt.outcome.changes.is_empty() || attempt.outcome.result.is_true("changed"));
            if self.keep(attempt, own, &mut variables)? {
                break;
            }
        }
        Ok(())
    }

    /// Reports an item and adds it to those that are done. Says whether the loop ends with it.
    fn keep(&mut self, mut attempt: Attempt, own: Arc<Map>, variables: &mut TaskVariables) -> Result<bool> {
        let (job, control) = (self.job, &self.repeat.control);
        attempt.outcome.result.overlay(&own);
        keep_facts(&attempt, variables);
        let scope = job.with_result(variables, &attempt.outcome.result);
        let label =
            control.get("label").map(|label| scope.render(label).unwrap_or_else(|it| it.to_error_marker(1).into()));
        attempt.label = label.or_else(|| own.get(&self.control.item_name).cloned());
        attempt.loop_variables = own;
        if attempt.include.is_none() {
            job.batch.run.reporter.report(Event::ItemDone(attempt.report(&job.title, &job.host_name)));
        }
        let is_unreachable = attempt.status() == Status::Unreachable && attempt.ignored != Some(true);
        self.done.push(attempt);
        let break_when = control.get("break_when").map_or(&[][..], Value::as_items);
        Ok(is_unreachable || job.batch.run.is_halting() || (!break_when.is_empty() && all_hold(break_when, &scope)?))
    }
}

fn loop_items(repeat: &TaskLoop, action: &str, scope: &Scope) -> Result<Value> {
    if let Some(lookup) = &repeat.lookup {
        let items = scope.loop_items(lookup, &repeat.items, action);
        return items.map(Value::from).map_err(|error| error.at(lookup.location()));
    }
    let items = scope.render(&repeat.items)?;
    let hint = match items {
        Value::List(_) => return Ok(items),
        Value::Map(_) => "to loop over a mapping, pass it through `dict2items`",
        _ => "write a variable as `\"{{ name }}\"`, and a lookup as `query(...)`",
    };
    Err(Error::new(format!("`loop` needs a list, not {}", items.kind())).at(repeat.items.location()).hint(hint))
}

/// Lets the later items of a loop see the facts that this one set.
fn keep_facts(attempt: &Attempt, variables: &mut TaskVariables) {
    let facts = attempt.outcome.result.get("ansible_facts").and_then(Value::as_map);
    if let Some(facts) = facts.filter(|_| attempt.status().is_success() && attempt.facts_for.is_none()) {
        Arc::make_mut(variables.pending.get_or_insert_default()).overlay(facts);
    }
}

fn summary(items: &[Attempt]) -> Map {
    let any = |status| items.iter().any(|item| item.status() == status);
    let mut result = map! {
        "results" => Value::from_iter(items.iter().map(|item| item.outcome.result.clone())),
        "skipped" => items.iter().all(|item| item.status() == Status::Skipped),
        "changed" => items.iter().any(|item| item.outcome.result.is_true("changed")),
    };
    if items.is_empty() {
        result.insert("skipped_reason", "No items in the list");
    } else if any(Status::Failed) {
        result.overlay(&map! { "failed" => true, "msg" => "One or more items failed" });
    } else {
        result.insert("msg", if result.is_true("skipped") { "All items skipped" } else { "All items completed" });
    }
    if any(Status::Unreachable) {
        result.insert("unreachable", true);
    }
    result
}
