//! What a probe printed, in named parts, over which check mode lays the changes that are pending.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::manage::Managed;
use crate::contract::{Context, Subject};
use crate::modules::host::program::Program;
use crate::modules::host::target::{Operation, Reader};
use crate::shell::Script;
use crate::value::Result;

/// `part NAME` starts a part, and `has PROGRAM...` makes one for each program that exists.
const TOOLS: &str = r#"part() { printf '\0\036%s\0' "$1"; }
has() { for program; do command -v "$program" >/dev/null && part "has/$program"; done; }"#;

/// What the run keeps about one machine's system.
#[derive(Default)]
pub struct Memory {
    assumed: Mutex<BTreeMap<String, String>>,
    is_behind: AtomicBool,
    /// In the preview of a rollback: by the words of a probe, the digest of what it would print by now.
    pub restored: Mutex<HashMap<Vec<String>, String>>,
    /// The facts `pkg_mgr` and `service_mgr`, once they were looked for.
    pub(super) managers: Mutex<HashMap<&'static str, String>>,
}

impl Memory {
    /// Keeps a change that check mode did not make.
    pub fn assume(&self, operation: &Operation) {
        self.is_behind.store(true, Ordering::Relaxed);
        if let Operation::Manage(manage) = operation {
            self.assumed.lock().extend(manage.assumed.clone());
        }
    }
}

#[derive(Default)]
pub struct Reading {
    host: String,
    parts: BTreeMap<String, String>,
    /// The names of those that check mode made up.
    assumed: BTreeSet<String>,
    /// Check mode left a change unmade, which may be what brings a missing package, service or group.
    pub is_behind: bool,
}

impl Reading {
    /// Runs the script in one round trip. It fails by calling `exit`.
    pub(super) async fn take(host: &Reader, context: &Context, script: Script) -> Result<Self> {
        let printed = host.probe(&Script::new(TOOLS).then(script).then(Script::new(":"))).await?.into_stdout()?;
        let printed = String::from_utf8_lossy(&printed);
        let mut reading = Self::of(printed.split("\0\x1e").filter_map(|part| part.split_once('\0')));
        reading.host = context.host.to_string();
        if context.check_mode {
            let assumed = host.system().assumed.lock().clone();
            reading.assumed = assumed.keys().cloned().collect();
            reading.parts.extend(assumed);
            reading.is_behind = host.system().is_behind.load(Ordering::Relaxed);
        }
        Ok(reading)
    }

    /// For a module that has nothing to ask the host.
    pub(super) fn blank(context: &Context) -> Self {
        Self { host: context.host.to_string(), ..Self::default() }
    }

    pub(super) fn is_assumed(&self, kind: &str, name: &str) -> bool {
        self.assumed.contains(&format!("{kind}/{name}"))
    }

    pub(super) fn of<'a>(parts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { parts: parts.into_iter().map(|(name, text)| (name.into(), text.into())).collect(), ..Self::default() }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.parts.contains_key(name)
    }

    /// A part exactly as it was printed.
    pub(super) fn whole(&self, name: &str) -> &str {
        self.parts.get(name).map_or("", String::as_str)
    }

    /// Empty if it is not there.
    pub(super) fn text(&self, name: &str) -> &str {
        self.whole(name).trim()
    }

    /// The part `kind/name`, unless it is empty.
    pub(super) fn about(&self, kind: &str, name: &str) -> Option<&str> {
        Some(self.text(&format!("{kind}/{name}"))).filter(|text| !text.is_empty())
    }

    /// The names for which there is a part of that kind.
    pub(super) fn names<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.parts.keys().filter_map(move |name| name.strip_prefix(kind)?.strip_prefix('/'))
    }

    pub(super) fn managed(&self, name: String, probe: Program) -> Managed {
        Managed { subject: Subject { target: self.host.clone(), name }, probe }
    }
}

/// Says that check mode went on without something.
pub(super) fn warn_of_missing(context: &Context, what: &str) {
    context.warn(format!("a real run needs an earlier change to bring {what}"));
}
