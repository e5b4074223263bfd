//! Finds `notify` topics that match no handler.

use super::ReachableTasks;
use crate::engine::handlers::{self, HandlerNames};
use crate::playbook::Task;
use crate::template::Scope;
use crate::value::{Error, Value};

pub(super) fn missing_handler_errors(reachable: &ReachableTasks, scope_of: &dyn Fn(&Task) -> Scope) -> Vec<Error> {
    let names: Vec<_> =
        reachable.handlers.iter().flatten().map(|handler| HandlerNames::of(handler, &scope_of(handler))).collect();
    if reachable.is_partial || names.iter().any(|names| !names.is_fully_rendered) {
        return Vec::new();
    }
    let topics =
        reachable.tasks.iter().filter_map(|task| task.inherited.raw_keyword("notify")).flat_map(Value::as_items);
    topics
        .filter_map(Value::as_text)
        .filter(|topic| {
            !topic.is_template() && !names.iter().any(|names| names.has_name(topic) || names.listens_to(topic))
        })
        .map(|topic| handlers::missing_handler_error(topic, &names))
        .collect()
}
