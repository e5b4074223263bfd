//! Which keywords each part of a playbook takes.

use crate::value::{Error, Map, Result, Value};

/// Handed down to every task inside, where the innermost value wins.
pub(super) const OVERRIDING: &[&str] = &[
    "any_errors_fatal",
    "become",
    "become_exe",
    "become_flags",
    "become_method",
    "become_user",
    "check_mode",
    "connection",
    "delegate_facts",
    "delegate_to",
    "diff",
    "ignore_errors",
    "ignore_unreachable",
    "no_log",
    "notify",
    "port",
    "remote_user",
    "run_once",
    "throttle",
    "timeout",
];

const EVERYWHERE: &[&str] = &["collections", "debugger", "environment", "module_defaults", "name", "tags", "vars"];
const PLAY: &[&str] = &[
    "fact_path",
    "force_handlers",
    "gather_facts",
    "gather_subset",
    "gather_timeout",
    "handlers",
    "hosts",
    "max_fail_percentage",
    "order",
    "post_tasks",
    "pre_tasks",
    "roles",
    "serial",
    "strategy",
    "tasks",
    "user",
    "vars_files",
    "vars_prompt",
];
const TASK: &[&str] = &[
    "action",
    "args",
    "async",
    "changed_when",
    "delay",
    "failed_when",
    "listen",
    "local_action",
    "loop",
    "loop_control",
    "poll",
    "register",
    "retries",
    "until",
    "when",
];

/// All that a task which includes others at run time may have. The rest would not reach the included tasks.
pub(super) const ON_INCLUDE: &[&str] = &[
    "action",
    "args",
    "collections",
    "debugger",
    "ignore_errors",
    "listen",
    "loop",
    "loop_control",
    "name",
    "no_log",
    "register",
    "run_once",
    "tags",
    "timeout",
    "vars",
    "when",
];

pub(super) const LOOP_CONTROL: &[&str] =
    &["break_when", "extended", "extended_allitems", "index_var", "label", "loop_var", "pause"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Play,
    Role,
    Block,
    Task,
}

impl Part {
    pub fn keywords(self) -> impl Iterator<Item = &'static str> + Clone {
        let (own, not_here): (&[&str], &[&str]) = match self {
            Self::Play => (PLAY, &["delegate_facts", "delegate_to", "notify"]),
            Self::Role => (&["role", "when"], &["notify"]),
            Self::Block => (&["block", "rescue", "always", "when"], &[]),
            Self::Task => (TASK, &[]),
        };
        let handed_down = OVERRIDING.iter().filter(move |keyword| !not_here.contains(keyword));
        own.iter().chain(EVERYWHERE).chain(handed_down).copied()
    }

    pub fn takes(self, keyword: &str) -> bool {
        self.keywords().any(|known| known == keyword) || (self == Self::Task && keyword.starts_with("with_"))
    }
}

/// A fault for each key of `fields` that is not a `known` keyword of `owner`.
pub(super) fn unknown<'a>(
    fields: &'a Map,
    owner: &'a str,
    known: impl Iterator<Item = &'static str> + Clone + 'a,
) -> impl Iterator<Item = Error> + 'a {
    fields.keys().filter_map(move |key| check_known(key, owner, known.clone()).err())
}

pub(super) fn check_known(key: &Value, owner: &str, known: impl Iterator<Item = &'static str> + Clone) -> Result<()> {
    let name = key.to_string();
    if known.clone().any(|keyword| keyword == name) {
        return Ok(());
    }
    Err(Error::syntax(format!("`{name}` is not a keyword of {owner}")).suggest(&name, known).at(key.location()))
}
