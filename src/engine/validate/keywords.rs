//! A task's keywords: their templates, and the types of those that have none.

use std::sync::Arc;

use super::{Severity, Validator, texts};
use crate::playbook::Task;
use crate::template::Scope;
use crate::value::{Error, Value};

const CONDITIONS: &[&str] = &["changed_when", "failed_when", "until"];
const FLAGS: &[&str] = &[
    "any_errors_fatal",
    "become",
    "check_mode",
    "delegate_facts",
    "diff",
    "ignore_errors",
    "ignore_unreachable",
    "no_log",
    "run_once",
];
const COUNTS: &[&str] = &["port", "throttle", "timeout"];
const OTHERS: &[&str] = &["become_user", "become_method", "connection", "delegate_to", "notify", "remote_user"];
const OWN_NUMBERS: &[&str] = &["async", "delay", "poll", "retries"];

impl Validator<'_> {
    pub(super) fn keywords(&mut self, task: &Arc<Task>, scope: &Scope) {
        let inherited = &task.inherited;
        self.conditions(&inherited.when, inherited);
        CONDITIONS.iter().for_each(|keyword| self.conditions(task.list_keyword(keyword), inherited));
        let handed_down =
            [FLAGS, COUNTS, OTHERS].into_iter().flatten().filter_map(|keyword| inherited.raw_keyword(keyword));
        let own = OWN_NUMBERS.iter().filter_map(|keyword| task.fields.get(*keyword));
        for value in handed_down.chain(own).chain(&inherited.environment).chain(&inherited.module_defaults) {
            self.templates(value, inherited, Severity::Fault);
        }
        // A broken name is marked in its banner, and the task runs.
        self.templates(&task.name(), inherited, Severity::Warning);

        let is_literal = |keyword: &&&str| inherited.raw_keyword(keyword).is_some_and(|value| !value.needs_rendering());
        self.faults.extend(FLAGS.iter().filter(is_literal).filter_map(|keyword| inherited.flag(keyword, scope).err()));
        self.faults
            .extend(COUNTS.iter().filter(is_literal).filter_map(|keyword| inherited.count(keyword, scope).err()));
        let is_literal = |keyword: &&&str| task.fields.get(**keyword).is_some_and(|value| !value.needs_rendering());
        self.faults.extend(
            OWN_NUMBERS.iter().filter(is_literal).filter_map(|keyword| task.number_keyword(keyword, scope).err()),
        );
        self.repeat(task, scope);
    }

    fn repeat(&mut self, task: &Arc<Task>, scope: &Scope) {
        let Some(repeat) = &task.task_loop else { return };
        texts(&repeat.items).into_iter().for_each(|text| self.text(text, task, scope));
        for (keyword, value) in repeat.control.iter() {
            match keyword.as_str() {
                Some("break_when") => self.conditions(value.as_items(), &task.inherited),
                _ => self.templates(value, &task.inherited, Severity::Fault),
            }
        }
        match (&repeat.lookup, &repeat.items) {
            (Some(lookup), _) => self.weigh(self.run.templar.check_lookup(lookup), &task.inherited, Severity::Fault),
            (None, Value::List(_)) => {}
            (None, Value::Text(text)) if text.is_template() => {}
            (None, other) => {
                let fault = Error::new(format!("`loop` needs a list, not {}", other.kind()));
                self.faults
                    .push(fault.at(task.fields.location_of("loop")).hint("write a variable as `\"{{ name }}\"`"));
            }
        }
    }
}
