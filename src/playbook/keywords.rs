//! The keywords that each element of a playbook accepts.

use crate::value::{Error, Map, Result, Value};

/// The keywords that every nested task inherits. The innermost value wins.
pub(super) const INHERITED_KEYWORDS: &[&str] = &[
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

const COMMON_KEYWORDS: &[&str] = &["collections", "debugger", "environment", "module_defaults", "name", "tags", "vars"];
const PLAY_KEYWORDS: &[&str] = &[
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
const TASK_KEYWORDS: &[&str] = &[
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

/// The only keywords that a dynamic include may have. Any other would not reach the included tasks.
pub(super) const INCLUDE_KEYWORDS: &[&str] = &[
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

pub(super) const LOOP_CONTROL_KEYWORDS: &[&str] =
    &["break_when", "extended", "extended_allitems", "index_var", "label", "loop_var", "pause"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlaybookElement {
    Play,
    Role,
    Block,
    Task,
}

impl PlaybookElement {
    pub(super) fn keywords(self) -> impl Iterator<Item = &'static str> + Clone {
        let (own, excluded): (&[&str], &[&str]) = match self {
            Self::Play => (PLAY_KEYWORDS, &["delegate_facts", "delegate_to", "notify"]),
            Self::Role => (&["role", "when"], &["notify"]),
            Self::Block => (&["block", "rescue", "always", "when"], &[]),
            Self::Task => (TASK_KEYWORDS, &[]),
        };
        let inherited = INHERITED_KEYWORDS.iter().filter(move |keyword| !excluded.contains(keyword));
        own.iter().chain(COMMON_KEYWORDS).chain(inherited).copied()
    }

    pub(super) fn accepts(self, keyword: &str) -> bool {
        self.keywords().any(|known| known == keyword) || (self == Self::Task && keyword.starts_with("with_"))
    }
}

/// An error for each key of `fields` that is not among the `known` keywords. `owner` names the element in the message.
pub(super) fn unknown_keyword_errors<'a>(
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
