//! Mappings, among them `vars` and `hostvars`.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{Live, Renderer};
use crate::template::runtime::Frame;
use crate::template::{Hosts, Variable, limits};
use crate::value::{Map, Value};

type Entries = IndexMap<Value, Live>;

/// The lock is never held while a template is rendered, which may come back to this mapping.
pub struct Dict(Mutex<State>);

struct State {
    /// Where its entries come from, until it is changed.
    source: Option<Source>,
    /// With a source, only the collections handed out so far, kept so that a change to one of them lasts.
    entries: Entries,
}

#[derive(Clone)]
enum Source {
    Shared(Arc<Map>, Renderer),
    Variables(Weak<Frame>),
    Hosts(Arc<dyn Hosts>, Weak<Frame>),
}

impl Dict {
    pub fn of(entries: impl IntoIterator<Item = (Value, Live)>) -> Live {
        Live::Dict(Arc::new(Self(Mutex::new(State { source: None, entries: entries.into_iter().collect() }))))
    }

    /// The variables of a frame.
    pub fn variables(frame: &Arc<Frame>) -> Live {
        Live::Dict(Self::over(Source::Variables(Arc::downgrade(frame))))
    }

    pub fn hosts(hosts: Arc<dyn Hosts>, frame: &Arc<Frame>) -> Live {
        Live::Dict(Self::over(Source::Hosts(hosts, Arc::downgrade(frame))))
    }

    pub(super) fn shared(map: Arc<Map>, renderer: Renderer) -> Arc<Self> {
        Self::over(Source::Shared(map, renderer))
    }

    fn over(source: Source) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { source: Some(source), entries: Entries::new() })))
    }

    fn source(&self) -> Option<Source> {
        self.0.lock().source.clone()
    }

    pub fn len(&self) -> usize {
        match self.source() {
            None => self.0.lock().entries.len(),
            Some(Source::Shared(map, _)) => map.len(),
            Some(_) => self.keys().len(),
        }
    }

    pub fn keys(&self) -> Vec<Value> {
        match self.source() {
            None => self.0.lock().entries.keys().cloned().collect(),
            Some(Source::Shared(map, _)) => map.keys().cloned().collect(),
            Some(Source::Hosts(hosts, _)) => hosts.names().into_iter().map(Value::from).collect(),
            Some(Source::Variables(frame)) => {
                let names = frame.upgrade().map(|frame| frame.names()).unwrap_or_default();
                names.into_iter().map(Value::from).collect()
            }
        }
    }

    /// Renders nothing.
    pub fn contains(&self, key: &Value) -> bool {
        match self.source() {
            None => self.0.lock().entries.contains_key(key),
            Some(Source::Shared(map, _)) => map.contains_key(key),
            Some(Source::Hosts(..)) => self.get(key).is_some(),
            Some(Source::Variables(frame)) => frame
                .upgrade()
                .zip(key.as_str())
                .is_some_and(|(frame, name)| frame.scope.variables().get(name).is_some()),
        }
    }

    pub fn get(&self, key: &Value) -> Option<Live> {
        if let Some(known) = self.0.lock().entries.get(key) {
            return Some(known.clone());
        }
        let value = match self.source()? {
            Source::Shared(map, renderer) => Live::open(IndexMap::get(&map, key)?, &renderer),
            Source::Variables(frame) => frame.upgrade()?.variable(key.as_str()?)?,
            Source::Hosts(hosts, frame) => Self::variables(&frame.upgrade()?.host(&*hosts, key.as_text()?)?),
        };
        if matches!(value, Live::List(_) | Live::Dict(_)) {
            self.0.lock().entries.insert(key.clone(), value.clone());
        }
        Some(value)
    }

    pub fn entries(&self) -> Vec<(Value, Live)> {
        let mut keys = self.keys();
        // Whoever prints a host's variables does not mean those of every other host too.
        if let Some(Source::Variables(frame)) = self.source()
            && let Some(frame) = frame.upgrade()
        {
            let variable = |key: &Value| frame.scope.variables().get(key.as_str()?);
            keys.retain(|key| frame.is_root() || !matches!(variable(key), Some(Variable::Hosts(_))));
        }
        keys.into_iter().filter_map(|key| self.get(&key).map(|value| (key, value))).collect()
    }

    /// Each entry as a tuple.
    pub fn pairs(&self) -> Live {
        self.entries().into_iter().map(|(key, value)| Live::tuple([Live::from_key(&key), value])).collect()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        if self.source().is_some() {
            let entries = self.entries().into_iter().collect();
            *self.0.lock() = State { source: None, entries };
        }
        change(&mut self.0.lock().entries)
    }

    /// The data that it was made from, if nothing in it has been changed.
    pub(super) fn untouched(&self) -> Option<(Value, Renderer)> {
        let Source::Shared(map, renderer) = self.source()? else { return None };
        let opened: Vec<_> = self.0.lock().entries.values().cloned().collect();
        opened.iter().all(|value| value.untouched().is_some()).then_some((Value::Map(map), renderer))
    }

    /// Another view of the same variables or hosts, if that is what this is.
    pub(super) fn same_view(&self) -> Option<Live> {
        self.source().filter(|source| !matches!(source, Source::Shared(..))).map(|view| Live::Dict(Self::over(view)))
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        limits::release(std::mem::take(&mut self.0.get_mut().entries));
    }
}
