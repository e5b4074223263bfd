//! Filters, tests and lookups by name.

use std::collections::HashMap;

use super::runtime::{Builtin, FILTERS, TESTS};
use super::{Function, Lookup, filters, lookups, tests};
use crate::value::{Error, Result, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Filter,
    Test,
    Lookup,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Lookup => "lookup",
        }
    }
}

/// A filter or a test.
#[derive(Clone, Copy)]
pub(super) enum Plugin {
    Builtin(&'static Builtin),
    Filter(&'static Function<Value>),
    Test(&'static Function<bool>),
}

pub(super) struct Registry {
    filters: Table<Plugin>,
    tests: Table<Plugin>,
    lookups: Table<Lookup>,
}

impl Registry {
    pub fn new(extra_lookups: &[Lookup]) -> Self {
        let builtins = |all: &'static [Builtin]| all.iter().map(|builtin| (builtin.names, Plugin::Builtin(builtin)));
        let filters = filters::ALL.iter().copied().flatten().map(|filter| (filter.names, Plugin::Filter(filter)));
        let tests = tests::ALL.iter().copied().flatten().map(|test| (test.names, Plugin::Test(test)));
        let lookups = lookups::ALL.iter().copied().flatten().chain(extra_lookups).map(|lookup| (lookup.names, *lookup));
        Self {
            filters: Table::new("filter", builtins(FILTERS).chain(filters)),
            tests: Table::new("test", builtins(TESTS).chain(tests)),
            lookups: Table::new("lookup", lookups),
        }
    }

    /// A filter, or else a test.
    pub fn find(&self, kind: Kind, name: &str) -> Result<Plugin> {
        if kind == Kind::Filter { &self.filters } else { &self.tests }.find(name).copied()
    }

    pub fn lookup(&self, name: &str) -> Result<&Lookup> {
        self.lookups.find(name)
    }

    pub fn names(&self, kind: Kind) -> Vec<&'static str> {
        match kind {
            Kind::Filter => self.filters.entries.keys().copied().collect(),
            Kind::Test => self.tests.entries.keys().copied().collect(),
            Kind::Lookup => self.lookups.entries.keys().copied().collect(),
        }
    }

    #[cfg(fuzzing)]
    pub fn retain(&mut self, is_kept: fn(Kind, &str) -> bool) {
        self.filters.entries.retain(|name, _| is_kept(Kind::Filter, short_name(name)));
        self.tests.entries.retain(|name, _| is_kept(Kind::Test, short_name(name)));
        self.lookups.entries.retain(|name, _| is_kept(Kind::Lookup, short_name(name)));
    }

    pub fn check(&self, kind: Kind, name: &str) -> Result<()> {
        if kind == Kind::Lookup { self.lookup(name).map(|_| ()) } else { self.find(kind, name).map(|_| ()) }
    }
}

pub(super) fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

struct Table<T> {
    what: &'static str,
    entries: HashMap<&'static str, T>,
}

impl<T: Copy> Table<T> {
    fn new(what: &'static str, declared: impl Iterator<Item = (&'static [&'static str], T)>) -> Self {
        let mut entries = HashMap::new();
        for (name, entry) in declared.flat_map(|(names, entry)| names.iter().map(move |name| (*name, entry))) {
            entries.insert(name, entry);
            // Where two collections have the same short name, it means Ansible's own.
            if name.starts_with("ansible.builtin.") || !entries.contains_key(short_name(name)) {
                entries.insert(short_name(name), entry);
            }
        }
        Self { what, entries }
    }

    fn find(&self, name: &str) -> Result<&T> {
        let short = || name.strip_prefix("ansible.builtin.").or_else(|| name.strip_prefix("ansible.legacy."));
        self.entries.get(name).or_else(|| self.entries.get(short()?)).ok_or_else(|| {
            let known = itertools::sorted(self.entries.keys());
            Error::new(format!("there is no {} named `{name}`", self.what)).suggest(short().unwrap_or(name), known)
        })
    }
}
