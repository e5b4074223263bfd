//! Selects the tasks to run, according to `--tags`, `--skip-tags` and `--start-at-task`.

use crate::controller::{Config, config};
use crate::playbook::Task;
use crate::value::Text;

/// Whether a task with these tags runs.
pub(crate) fn is_selected(tags: &[Text], config: &Config) -> bool {
    let has = |tag: &str| tags.iter().any(|own| own.as_str() == tag) || (tags.is_empty() && tag == "untagged");
    let wanted = config.list(config::TAGS_RUN).any(|tag| match tag {
        "all" => !has("never"),
        "tagged" => !has("untagged") && !has("never"),
        tag => has(tag),
    });
    let skipped = config.list(config::TAGS_SKIP).any(|tag| match tag {
        "all" => !has("always"),
        "tagged" => !has("untagged"),
        tag => has(tag),
    });
    (wanted || has("always")) && !skipped
}

/// Whether `--start-at-task` matches this task: by its name, with or without its role, or by a glob.
pub(super) fn is_start_task(task: &Task, wanted: &str) -> bool {
    let name = task.name().to_string();
    let glob = glob::Pattern::new(wanted).ok();
    [task.with_role_prefix(&name), name]
        .iter()
        .any(|name| name == wanted || glob.as_ref().is_some_and(|glob| glob.matches(name)))
}
