//! Decides which callbacks a run has, and which of them are native, without starting Python.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::Regex;

use super::json::JsonLayout;
use crate::controller::{Controller, PluginType, config};
use crate::report::MinimalLayout;
use crate::text::names::{strip_builtin_prefix, strip_collection, strip_legacy_prefix};

/// The kind of command that the callbacks serve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunKind {
    Playbooks,
    /// It has the configured callbacks only with `bin_ansible_callbacks`.
    AdHoc(MinimalLayout),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NativeStdout {
    Default,
    Yaml,
    Minimal(MinimalLayout),
    Json(JsonLayout),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum NativeAggregate {
    Junit,
    ProfileTasks,
    Timer,
}

const STDOUT: [(&str, NativeStdout); 6] = [
    ("ansible.builtin.default", NativeStdout::Default),
    ("ansible.builtin.minimal", NativeStdout::Minimal(MinimalLayout::Indented)),
    ("ansible.builtin.oneline", NativeStdout::Minimal(MinimalLayout::OneLine)),
    ("ansible.posix.json", NativeStdout::Json(JsonLayout::Document)),
    ("ansible.posix.jsonl", NativeStdout::Json(JsonLayout::Lines)),
    ("community.general.yaml", NativeStdout::Yaml),
];

const AGGREGATE: [(&str, NativeAggregate); 3] = [
    ("ansible.builtin.junit", NativeAggregate::Junit),
    ("ansible.posix.profile_tasks", NativeAggregate::ProfileTasks),
    ("ansible.posix.timer", NativeAggregate::Timer),
];

pub(super) enum Stdout {
    Native(NativeStdout),
    Plugin(String),
}

pub(super) struct Selection {
    pub stdout: Stdout,
    pub native: Vec<NativeAggregate>,
    /// The names in `callbacks_enabled` that are not native.
    pub enabled_plugins: Vec<String>,
    /// The files that Ansible would run without their being enabled.
    pub automatic_plugins: Vec<PathBuf>,
}

impl Selection {
    /// The playbooks must be loaded, because they and their roles may bring plugins.
    pub(super) fn of(controller: &Controller, kind: RunKind) -> Self {
        let config = &controller.config;
        let is_configured = kind == RunKind::Playbooks || config.flag(config::DEFAULT_LOAD_CALLBACK_PLUGINS);
        let files = if is_configured { PluginType::CALLBACK.files(controller) } else { Vec::new() };
        let chosen = config.text(config::DEFAULT_STDOUT_CALLBACK).unwrap_or("default");
        let stdout = match kind {
            RunKind::AdHoc(layout) if layout == MinimalLayout::OneLine || !is_configured || chosen == "default" => {
                Stdout::Native(NativeStdout::Minimal(layout))
            }
            _ => find(&STDOUT, chosen, &files).map_or_else(|| Stdout::Plugin(chosen.into()), Stdout::Native),
        };
        // Ansible passes over a stdout callback in this list.
        let enabled = enabled_names(controller).into_iter();
        let enabled = enabled.filter(|name| is_configured && find(&STDOUT, name, &files).is_none());
        let (native, enabled_plugins): (Vec<_>, _) =
            enabled.map(|name| find(&AGGREGATE, name, &files).ok_or_else(|| name.to_owned())).partition_result();
        let automatic_plugins = files.into_iter().filter(|file| is_automatic(file)).collect();
        Self { stdout, native: native.into_iter().unique().collect(), enabled_plugins, automatic_plugins }
    }

    pub(super) fn needs_python(&self) -> bool {
        matches!(self.stdout, Stdout::Plugin(_))
            || !self.enabled_plugins.is_empty()
            || !self.automatic_plugins.is_empty()
    }
}

fn enabled_names(controller: &Controller) -> Vec<&str> {
    let [current, old] = [config::CALLBACKS_ENABLED, config::CALLBACK_WHITELIST]
        .map(|names| controller.config.list(names).collect_vec());
    if !current.is_empty() || old.is_empty() {
        return current;
    }
    controller.warn("Ansible has removed `callback_whitelist`: write `callbacks_enabled`", None);
    old
}

/// The native callback of this name. One of the project's `files` takes a short name for itself.
fn find<T: Copy>(table: &[(&str, T)], name: &str, files: &[PathBuf]) -> Option<T> {
    let name = strip_legacy_prefix(name);
    if files.iter().any(|file| file.file_stem().is_some_and(|stem| stem == name)) {
        return None;
    }
    let short = strip_builtin_prefix(name);
    table.iter().find(|(full, _)| *full == name || strip_collection(full) == short).map(|(_, native)| *native)
}

/// Only Python could tell for certain, so a plugin counts unless its text says that it must be chosen.
fn is_automatic(file: &Path) -> bool {
    static MUST_BE_CHOSEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*CALLBACK_(NEEDS_(ENABLED|WHITELIST)\s*=\s*True|TYPE\s*=\s*["']stdout["'])"#)
            .expect("a valid pattern")
    });
    !std::fs::read(file).is_ok_and(|text| MUST_BE_CHOSEN.is_match(&text))
}
