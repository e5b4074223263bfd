//! Python's `dict`. It also provides `vars` and `hostvars`.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{JinjaValue, LazyRenderer};
use crate::template::runtime::RenderFrame;
use crate::template::{Hosts, Variable, limits};
use crate::value::{Map, Value};

type DictEntries = IndexMap<Value, JinjaValue>;

/// A mapping whose values are rendered when they are read.
///
/// The lock is never held while a template is rendered, since that template may read this mapping.
pub(crate) struct Dict(Mutex<DictState>);

struct DictState {
    /// Where the entries come from, until the mapping is modified.
    source: Option<DictSource>,
    /// Without a source, all entries. With a source, only the lists and mappings that have been read, which are kept so
    /// that changes to them last.
    entries: DictEntries,
}

#[derive(Clone)]
enum DictSource {
    Shared(Arc<Map>, LazyRenderer),
    Variables(Weak<RenderFrame>),
    Hosts(Arc<dyn Hosts>, Weak<RenderFrame>),
}

impl Dict {
    pub(crate) fn of(entries: impl IntoIterator<Item = (Value, JinjaValue)>) -> JinjaValue {
        JinjaValue::Dict(Arc::new(Self(Mutex::new(DictState { source: None, entries: entries.into_iter().collect() }))))
    }

    /// A view of a frame's variables: `vars`, or one host's entry in `hostvars`.
    pub(crate) fn of_variables(frame: &Arc<RenderFrame>) -> JinjaValue {
        JinjaValue::Dict(Self::from_source(DictSource::Variables(Arc::downgrade(frame))))
    }

    /// The `hostvars` mapping.
    pub(crate) fn of_hosts(hosts: Arc<dyn Hosts>, frame: &Arc<RenderFrame>) -> JinjaValue {
        JinjaValue::Dict(Self::from_source(DictSource::Hosts(hosts, Arc::downgrade(frame))))
    }

    pub(super) fn shared(map: Arc<Map>, renderer: LazyRenderer) -> Arc<Self> {
        Self::from_source(DictSource::Shared(map, renderer))
    }

    fn from_source(source: DictSource) -> Arc<Self> {
        Arc::new(Self(Mutex::new(DictState { source: Some(source), entries: DictEntries::new() })))
    }

    fn source(&self) -> Option<DictSource> {
        self.0.lock().source.clone()
    }

    pub(crate) fn len(&self) -> usize {
        match self.source() {
            None => self.0.lock().entries.len(),
            Some(DictSource::Shared(map, _)) => map.len(),
            Some(_) => self.keys().len(),
        }
    }

    pub(crate) fn keys(&self) -> Vec<Value> {
        match self.source() {
            None => self.0.lock().entries.keys().cloned().collect(),
            Some(DictSource::Shared(map, _)) => map.keys().cloned().collect(),
            Some(DictSource::Hosts(hosts, _)) => hosts.names().into_iter().map(Value::from).collect(),
            Some(DictSource::Variables(frame)) => {
                let names = frame.upgrade().map(|frame| frame.variable_names()).unwrap_or_default();
                names.into_iter().map(Value::from).collect()
            }
        }
    }

    /// Tests for a key without rendering its value.
    pub(crate) fn contains(&self, key: &Value) -> bool {
        match self.source() {
            None => self.0.lock().entries.contains_key(key),
            Some(DictSource::Shared(map, _)) => map.contains_key(key),
            Some(DictSource::Hosts(..)) => self.get(key).is_some(),
            Some(DictSource::Variables(frame)) => frame
                .upgrade()
                .zip(key.as_str())
                .is_some_and(|(frame, name)| frame.scope.variables().get(name).is_some()),
        }
    }

    pub(crate) fn get(&self, key: &Value) -> Option<JinjaValue> {
        if let Some(cached) = self.0.lock().entries.get(key) {
            return Some(cached.clone());
        }
        let value = match self.source()? {
            DictSource::Shared(map, renderer) => JinjaValue::with_renderer(IndexMap::get(&map, key)?, &renderer),
            DictSource::Variables(frame) => frame.upgrade()?.variable(key.as_str()?)?,
            DictSource::Hosts(hosts, frame) => {
                Self::of_variables(&frame.upgrade()?.host_frame(&*hosts, key.as_text()?)?)
            }
        };
        if matches!(value, JinjaValue::List(_) | JinjaValue::Dict(_)) {
            self.0.lock().entries.insert(key.clone(), value.clone());
        }
        Some(value)
    }

    pub(crate) fn entries(&self) -> Vec<(Value, JinjaValue)> {
        let mut keys = self.keys();
        // A host's entry in `hostvars` leaves out `hostvars` itself, so that printing it does not print every other
        // host.
        if let Some(DictSource::Variables(frame)) = self.source()
            && let Some(frame) = frame.upgrade()
        {
            let variable_of = |key: &Value| frame.scope.variables().get(key.as_str()?);
            keys.retain(|key| frame.is_root() || !matches!(variable_of(key), Some(Variable::Hosts(_))));
        }
        keys.into_iter().filter_map(|key| self.get(&key).map(|value| (key, value))).collect()
    }

    /// Returns a list of `(key, value)` tuples.
    pub(crate) fn pairs(&self) -> JinjaValue {
        self.entries().into_iter().map(|(key, value)| JinjaValue::tuple([JinjaValue::from_key(&key), value])).collect()
    }

    pub(crate) fn modify<T>(&self, modify: impl FnOnce(&mut DictEntries) -> T) -> T {
        if self.source().is_some() {
            let entries = self.entries().into_iter().collect();
            *self.0.lock() = DictState { source: None, entries };
        }
        modify(&mut self.0.lock().entries)
    }

    /// The data that this mapping was created from, if nothing in the mapping has been modified.
    pub(super) fn unmodified_source(&self) -> Option<(Value, LazyRenderer)> {
        let DictSource::Shared(map, renderer) = self.source()? else { return None };
        let accessed: Vec<_> = self.0.lock().entries.values().cloned().collect();
        accessed.iter().all(|value| value.unmodified_source().is_some()).then_some((Value::Map(map), renderer))
    }

    /// If this mapping is a view of variables or hosts, returns a new view of the same ones.
    pub(super) fn clone_view(&self) -> Option<JinjaValue> {
        self.source()
            .filter(|source| !matches!(source, DictSource::Shared(..)))
            .map(|view| JinjaValue::Dict(Self::from_source(view)))
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        limits::drop_or_leak(std::mem::take(&mut self.0.get_mut().entries));
    }
}
