//! Checks a task's keywords: the templates in them, and the types of their literal values.

use std::sync::Arc;

use super::{ProblemLevel, Validator, templates_in};
use crate::playbook::Task;
use crate::template::Scope;
use crate::value::{Error, Value};

const CONDITION_KEYWORDS: &[&str] = &["changed_when", "failed_when", "until"];
const BOOLEAN_KEYWORDS: &[&str] = &[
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
const INTEGER_KEYWORDS: &[&str] = &["port", "throttle", "timeout"];
const TEXT_KEYWORDS: &[&str] = &["become_user", "become_method", "connection", "delegate_to", "notify", "remote_user"];
const UNINHERITED_NUMBER_KEYWORDS: &[&str] = &["async", "delay", "poll", "retries"];

impl Validator<'_> {
    pub(super) fn check_keywords(&mut self, task: &Arc<Task>, scope: &Scope) {
        let inherited = &task.inherited;
        self.check_conditions(&inherited.when, inherited);
        for keyword in CONDITION_KEYWORDS {
            self.check_conditions(task.list_keyword(keyword), inherited);
        }
        let inheritable = [BOOLEAN_KEYWORDS, INTEGER_KEYWORDS, TEXT_KEYWORDS]
            .into_iter()
            .flatten()
            .filter_map(|keyword| inherited.raw_keyword(keyword));
        let own = UNINHERITED_NUMBER_KEYWORDS.iter().filter_map(|keyword| task.fields.get(*keyword));
        for value in inheritable.chain(own).chain(&inherited.environment).chain(&inherited.module_defaults) {
            self.check_templates(value, inherited, ProblemLevel::Error);
        }
        // A name that cannot be rendered is only a warning: the banner shows a marker, and the task still runs.
        self.check_templates(&task.name(), inherited, ProblemLevel::Warning);

        let is_literal = |keyword: &&&str| inherited.raw_keyword(keyword).is_some_and(|value| !value.needs_rendering());
        self.errors.extend(
            BOOLEAN_KEYWORDS.iter().filter(is_literal).filter_map(|keyword| inherited.flag(keyword, scope).err()),
        );
        self.errors.extend(
            INTEGER_KEYWORDS.iter().filter(is_literal).filter_map(|keyword| inherited.count(keyword, scope).err()),
        );
        let is_literal = |keyword: &&&str| task.fields.get(**keyword).is_some_and(|value| !value.needs_rendering());
        self.errors.extend(
            UNINHERITED_NUMBER_KEYWORDS
                .iter()
                .filter(is_literal)
                .filter_map(|keyword| task.number_keyword(keyword, scope).err()),
        );
        self.check_loop(task, scope);
    }

    fn check_loop(&mut self, task: &Arc<Task>, scope: &Scope) {
        let Some(definition) = &task.task_loop else { return };
        for text in templates_in(&definition.items).into_iter() {
            self.check_argument_template(text, task, scope);
        }
        for (keyword, value) in definition.control.iter() {
            match keyword.as_str() {
                Some("break_when") => self.check_conditions(value.as_items(), &task.inherited),
                _ => self.check_templates(value, &task.inherited, ProblemLevel::Error),
            }
        }
        match (&definition.lookup, &definition.items) {
            (Some(lookup), _) => {
                self.report_findings(self.run.templar.check_lookup(lookup), &task.inherited, ProblemLevel::Error);
            }
            (None, Value::List(_)) => {}
            (None, Value::Text(text)) if text.is_template() => {}
            (None, other) => {
                let error = Error::new(format!("`loop` needs a list, not {}", other.kind()));
                self.errors
                    .push(error.at(task.fields.location_of("loop")).hint("write a variable as `\"{{ name }}\"`"));
            }
        }
    }
}
