//! Notifications that no handler answers.

use super::TargetAccess;
use crate::engine::handlers::{self, Names};
use crate::playbook::Task;
use crate::template::Scope;
use crate::value::{Error, Value};

pub(super) fn unanswered(reach: &TargetAccess, scope_of: &dyn Fn(&Task) -> Scope) -> Vec<Error> {
    let names: Vec<_> = reach.handlers.iter().flatten().map(|handler| Names::of(handler, &scope_of(handler))).collect();
    if reach.is_partial || names.iter().any(|names| !names.are_known) {
        return Vec::new();
    }
    let topics = reach.tasks.iter().filter_map(|task| task.inherited.raw_keyword("notify")).flat_map(Value::as_items);
    topics
        .filter_map(Value::as_text)
        .filter(|topic| {
            !topic.is_template() && !names.iter().any(|names| names.is_called(topic) || names.listens_to(topic))
        })
        .map(|topic| handlers::unanswered(topic, &names))
        .collect()
}
