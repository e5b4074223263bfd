//! Finds the native filters, tests and lookups by name.

use std::collections::HashMap;

use super::runtime::{BuiltinPlugin, FILTERS, TESTS};
use super::{Lookup, PluginFunction, filters, jinja_tests, lookups};
use crate::controller::PluginType;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, Result, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PluginKind {
    Filter,
    Test,
    Lookup,
}

impl PluginKind {
    pub(crate) fn plugin_type(self) -> PluginType {
        match self {
            Self::Filter => PluginType::FILTER,
            Self::Test => PluginType::TEST,
            Self::Lookup => PluginType::LOOKUP,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Lookup => "lookup",
        }
    }
}

/// The implementation of a filter or a test.
#[derive(Clone, Copy)]
pub(super) enum FilterOrTest {
    Builtin(&'static BuiltinPlugin),
    Filter(&'static PluginFunction<Value>),
    Test(&'static PluginFunction<bool>),
}

pub(super) struct PluginRegistry {
    filters: PluginTable<FilterOrTest>,
    tests: PluginTable<FilterOrTest>,
    lookups: PluginTable<Lookup>,
}

impl PluginRegistry {
    pub(super) fn new(extra_lookups: &[Lookup]) -> Self {
        let builtins =
            |all: &'static [BuiltinPlugin]| all.iter().map(|builtin| (builtin.names, FilterOrTest::Builtin(builtin)));
        let filters = filters::ALL.iter().copied().flatten().map(|filter| (filter.names, FilterOrTest::Filter(filter)));
        let tests = jinja_tests::ALL.iter().copied().flatten().map(|test| (test.names, FilterOrTest::Test(test)));
        let lookups = lookups::ALL.iter().copied().flatten().chain(extra_lookups).map(|lookup| (lookup.names, *lookup));
        Self {
            filters: PluginTable::new("filter", builtins(FILTERS).chain(filters)),
            tests: PluginTable::new("test", builtins(TESTS).chain(tests)),
            lookups: PluginTable::new("lookup", lookups),
        }
    }

    /// Finds a filter if `kind` is `Filter`, and a test otherwise.
    pub(super) fn find_filter_or_test(&self, kind: PluginKind, name: &str) -> Result<FilterOrTest> {
        if kind == PluginKind::Filter { &self.filters } else { &self.tests }.find(name).copied()
    }

    pub(super) fn find_lookup(&self, name: &str) -> Result<&Lookup> {
        self.lookups.find(name)
    }

    pub(super) fn names(&self, kind: PluginKind) -> Vec<&'static str> {
        match kind {
            PluginKind::Filter => self.filters.entries.keys().copied().collect(),
            PluginKind::Test => self.tests.entries.keys().copied().collect(),
            PluginKind::Lookup => self.lookups.entries.keys().copied().collect(),
        }
    }

    #[cfg(fuzzing)]
    pub fn retain(&mut self, is_kept: fn(PluginKind, &str) -> bool) {
        self.filters.entries.retain(|name, _| is_kept(PluginKind::Filter, short_name(name)));
        self.tests.entries.retain(|name, _| is_kept(PluginKind::Test, short_name(name)));
        self.lookups.entries.retain(|name, _| is_kept(PluginKind::Lookup, short_name(name)));
    }

    pub(super) fn check_exists(&self, kind: PluginKind, name: &str) -> Result<()> {
        if kind == PluginKind::Lookup {
            self.find_lookup(name).map(|_| ())
        } else {
            self.find_filter_or_test(kind, name).map(|_| ())
        }
    }
}

/// The name without its collection: `combine` for `ansible.builtin.combine`.
pub(super) fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The plugins of one kind, by their full and short names.
struct PluginTable<T> {
    kind_name: &'static str,
    entries: HashMap<&'static str, T>,
}

impl<T: Copy> PluginTable<T> {
    fn new(kind_name: &'static str, declared: impl Iterator<Item = (&'static [&'static str], T)>) -> Self {
        let mut entries = HashMap::new();
        for (name, entry) in declared.flat_map(|(names, entry)| names.iter().map(move |name| (*name, entry))) {
            entries.insert(name, entry);
            // If two collections use the same short name, it refers to the plugin in `ansible.builtin`.
            if name.starts_with("ansible.builtin.") || !entries.contains_key(short_name(name)) {
                entries.insert(short_name(name), entry);
            }
        }
        Self { kind_name, entries }
    }

    fn find(&self, name: &str) -> Result<&T> {
        let short = strip_builtin_prefix(name);
        self.entries.get(name).or_else(|| self.entries.get(short)).ok_or_else(|| {
            let known = itertools::sorted(self.entries.keys());
            Error::new(format!("there is no {} named `{name}`", self.kind_name)).suggest(short, known)
        })
    }
}
