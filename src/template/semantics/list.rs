//! Python's `list`, `tuple` and `range`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{JinjaValue, LazyRenderer};
use crate::template::error::TemplateResult;
use crate::template::limits;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SequenceKind {
    List,
    Tuple,
    /// The items of a range are computed on demand.
    Range {
        start: i64,
        stop: i64,
        step: i64,
    },
}

/// A list, tuple or range whose items are rendered when they are read.
pub(crate) struct List {
    sequence: SequenceKind,
    /// The lock is never held while a template is rendered, since that template may read this list.
    state: Mutex<ListState>,
}

enum ListState {
    /// The list still shares the variable's data. `accessed` holds the lists and mappings that have been read, so that
    /// changes to them last.
    Shared {
        items: Arc<Vec<Value>>,
        renderer: LazyRenderer,
        accessed: BTreeMap<usize, JinjaValue>,
    },
    Owned(Vec<JinjaValue>),
}

impl List {
    pub(crate) fn of(sequence: SequenceKind, items: Vec<JinjaValue>) -> JinjaValue {
        JinjaValue::List(Self::new(sequence, items))
    }

    pub(crate) fn new(sequence: SequenceKind, items: Vec<JinjaValue>) -> Arc<Self> {
        Arc::new(Self { sequence, state: Mutex::new(ListState::Owned(items)) })
    }

    pub(super) fn shared(items: Arc<Vec<Value>>, renderer: LazyRenderer) -> Arc<Self> {
        let state = Mutex::new(ListState::Shared { items, renderer, accessed: BTreeMap::new() });
        Arc::new(Self { sequence: SequenceKind::List, state })
    }

    pub(crate) fn sequence(&self) -> SequenceKind {
        self.sequence
    }

    pub(crate) fn len(&self) -> usize {
        match (self.sequence, &*self.state.lock()) {
            (SequenceKind::Range { start, stop, step }, _) => {
                let (distance, step) = (i128::from(stop) - i128::from(start), i128::from(step));
                usize::try_from((distance + step - step.signum()) / step).unwrap_or(0)
            }
            (_, ListState::Shared { items, .. }) => items.len(),
            (_, ListState::Owned(items)) => items.len(),
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<JinjaValue> {
        if let SequenceKind::Range { start, step, .. } = self.sequence {
            return (index < self.len()).then(|| (i128::from(start) + index as i128 * i128::from(step)).into());
        }
        let (item, renderer) = match &*self.state.lock() {
            ListState::Owned(items) => return items.get(index).cloned(),
            ListState::Shared { accessed, .. } if accessed.contains_key(&index) => {
                return accessed.get(&index).cloned();
            }
            ListState::Shared { items, renderer, .. } => (items.get(index)?.clone(), renderer.clone()),
        };
        let item = JinjaValue::with_renderer(&item, &renderer);
        if let (JinjaValue::List(_) | JinjaValue::Dict(_), ListState::Shared { accessed, .. }) =
            (&item, &mut *self.state.lock())
        {
            accessed.insert(index, item.clone());
        }
        Some(item)
    }

    /// Returns the length. Fails for a range that is too long to iterate over.
    pub(crate) fn checked_len(&self) -> TemplateResult<usize> {
        if matches!(self.sequence, SequenceKind::Range { .. }) {
            limits::check_item_count("the `range`", self.len())?;
        }
        Ok(self.len())
    }

    /// Renders each item only as it is reached.
    pub(crate) fn iter(&self) -> TemplateResult<impl Iterator<Item = JinjaValue>> {
        Ok((0..self.checked_len()?).filter_map(|index| self.get(index)))
    }

    pub(crate) fn items(&self) -> TemplateResult<Vec<JinjaValue>> {
        Ok(self.iter()?.collect())
    }

    pub(super) fn modify<T>(&self, modify: impl FnOnce(&mut Vec<JinjaValue>) -> T) -> TemplateResult<T> {
        let owned = match &mut *self.state.lock() {
            ListState::Owned(items) => Some(std::mem::take(items)),
            ListState::Shared { .. } => None,
        };
        let mut items = owned.map_or_else(|| self.items(), Ok)?;
        let result = modify(&mut items);
        let length = items.len();
        *self.state.lock() = ListState::Owned(items);
        limits::check_item_count("the list", length)?;
        Ok(result)
    }

    /// The data that this list was created from, if nothing in the list has been modified.
    pub(super) fn unmodified_source(&self) -> Option<(Value, LazyRenderer)> {
        let (source, accessed) = match &*self.state.lock() {
            ListState::Shared { items, renderer, accessed } => {
                ((Value::List(items.clone()), renderer.clone()), accessed.values().cloned().collect::<Vec<_>>())
            }
            ListState::Owned(_) => return None,
        };
        accessed.iter().all(|item| item.unmodified_source().is_some()).then_some(source)
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if let ListState::Owned(items) = self.state.get_mut() {
            limits::drop_or_leak(std::mem::take(items));
        }
    }
}
