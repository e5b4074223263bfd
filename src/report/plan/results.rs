//! The task results that are printed while a plan is made. They have no diffs, because the plan shows those.

use anstyle::AnsiColor;
use indexmap::IndexMap;
use itertools::Itertools;
use parking_lot::Mutex;

use super::list_names;
use crate::contract::Outcome;
use crate::engine::{Event, Reporter, TaskResult};
use crate::report::{Console, DefaultReporter, ResultFilter};
use crate::value::Value;

/// The fields of a failed result that repeat another one, or the start of the line that they are printed on.
const REDUNDANT_FIELDS: [&str; 6] =
    ["changed", "unreachable", "item", "stdout_lines", "stderr_lines", "ansible_loop_var"];

/// Passes events on to the default reporter. Unless every result is asked for, it passes on each failure only once.
pub(crate) struct PlanResults {
    console: Console,
    reporter: DefaultReporter,
    filter: ResultFilter,
    /// The hosts of each distinct failure, by the task's id and the failure's text.
    failures: Mutex<IndexMap<(usize, String), Vec<String>>>,
}

impl PlanResults {
    pub(crate) fn new(console: Console, reporter: DefaultReporter, filter: ResultFilter) -> Self {
        Self { console, reporter, filter, failures: Mutex::default() }
    }

    /// Names the hosts that share each failure, of which only the first has been printed.
    pub(crate) fn print_repeats(&self) {
        let failures = std::mem::take(&mut *self.failures.lock());
        let hosts = failures.values().map(|hosts| hosts.iter().map(String::as_str).sorted().dedup().collect_vec());
        for hosts in hosts.unique().filter(|hosts| hosts.len() > 1) {
            let text = format!("These hosts failed in the same way: {}", list_names(&hosts));
            self.console.print_coloured(&text, AnsiColor::Red);
        }
    }

    fn pass_on(&self, result: TaskResult, is_item: bool) {
        let failure = result.outcome.failure.as_ref();
        let is_abridged = self.filter == ResultFilter::Failures;
        if is_abridged && (!result.status.is_failure() || result.is_ignored) {
            return;
        }
        if is_abridged && (failure.is_some() || !result.is_loop_summary) && self.is_repeat(&result) {
            return;
        }
        let is_redundant = |name: &str, value: &Value| match name {
            "diff" => true,
            "msg" => is_abridged && failure.is_some_and(|failure| value.as_str() == Some(&failure.message)),
            _ => is_abridged && REDUNDANT_FIELDS.contains(&name),
        };
        let fields = result.outcome.result.iter();
        let kept = fields.filter(|(name, value)| !name.as_str().is_some_and(|name| is_redundant(name, value)));
        let outcome = Outcome { result: kept.collect(), ..result.outcome.clone() };
        let result = TaskResult { outcome: &outcome, show_diff: false, ..result };
        self.reporter.report(if is_item { Event::ItemDone(result) } else { Event::TaskDone(result) });
    }

    fn is_repeat(&self, result: &TaskResult) -> bool {
        let parts = [result.item_label, result.outcome.result.get("rc"), result.outcome.result.get("stdout")];
        let text = format!("{}\n{}", result.failure_text(), parts.iter().flatten().join("\n"));
        let mut failures = self.failures.lock();
        let hosts = failures.entry((result.task_info.id, text)).or_default();
        hosts.push(result.host.into());
        hosts.len() > 1
    }
}

impl Reporter for PlanResults {
    fn report(&self, event: Event) {
        match event {
            Event::ItemDone(result) => self.pass_on(result, true),
            Event::TaskDone(result) => self.pass_on(result, false),
            Event::TaskStarted(_) | Event::PlayStarted { .. } | Event::NoHostsLeft => {
                self.print_repeats();
                self.reporter.report(event);
            }
            _ => self.reporter.report(event),
        }
    }

    fn wants_descriptions(&self) -> bool {
        self.reporter.wants_descriptions()
    }
}
