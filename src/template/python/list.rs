//! Lists, tuples and ranges.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Live, Renderer};
use crate::template::fault::Outcome;
use crate::template::limits;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequence {
    List,
    Tuple,
    /// Its items are worked out when they are asked for.
    Range {
        start: i64,
        stop: i64,
        step: i64,
    },
}

pub struct List {
    sequence: Sequence,
    /// Never held while a template is rendered, which may come back to this list.
    state: Mutex<State>,
}

enum State {
    /// Still the variable's own data. The collections handed out are kept, so that a change to one of them lasts.
    Shared {
        items: Arc<Vec<Value>>,
        renderer: Renderer,
        opened: BTreeMap<usize, Live>,
    },
    Own(Vec<Live>),
}

impl List {
    pub fn of(sequence: Sequence, items: Vec<Live>) -> Live {
        Live::List(Self::new(sequence, items))
    }

    pub fn new(sequence: Sequence, items: Vec<Live>) -> Arc<Self> {
        Arc::new(Self { sequence, state: Mutex::new(State::Own(items)) })
    }

    pub(super) fn shared(items: Arc<Vec<Value>>, renderer: Renderer) -> Arc<Self> {
        let state = Mutex::new(State::Shared { items, renderer, opened: BTreeMap::new() });
        Arc::new(Self { sequence: Sequence::List, state })
    }

    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    pub fn len(&self) -> usize {
        match (self.sequence, &*self.state.lock()) {
            (Sequence::Range { start, stop, step }, _) => {
                let (distance, step) = (i128::from(stop) - i128::from(start), i128::from(step));
                usize::try_from((distance + step - step.signum()) / step).unwrap_or(0)
            }
            (_, State::Shared { items, .. }) => items.len(),
            (_, State::Own(items)) => items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Live> {
        if let Sequence::Range { start, step, .. } = self.sequence {
            return (index < self.len()).then(|| (i128::from(start) + index as i128 * i128::from(step)).into());
        }
        let (item, renderer) = match &*self.state.lock() {
            State::Own(items) => return items.get(index).cloned(),
            State::Shared { opened, .. } if opened.contains_key(&index) => return opened.get(&index).cloned(),
            State::Shared { items, renderer, .. } => (items.get(index)?.clone(), renderer.clone()),
        };
        let item = Live::open(&item, &renderer);
        if let (Live::List(_) | Live::Dict(_), State::Shared { opened, .. }) = (&item, &mut *self.state.lock()) {
            opened.insert(index, item.clone());
        }
        Some(item)
    }

    /// Its length, unless it is a range that is too long to go through.
    pub fn checked_len(&self) -> Outcome<usize> {
        if matches!(self.sequence, Sequence::Range { .. }) {
            limits::check_items("the `range`", self.len())?;
        }
        Ok(self.len())
    }

    /// Renders each item only as it is reached.
    pub fn iter(&self) -> Outcome<impl Iterator<Item = Live>> {
        Ok((0..self.checked_len()?).filter_map(|index| self.get(index)))
    }

    pub fn items(&self) -> Outcome<Vec<Live>> {
        Ok(self.iter()?.collect())
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Vec<Live>) -> T) -> Outcome<T> {
        let own = match &mut *self.state.lock() {
            State::Own(items) => Some(std::mem::take(items)),
            State::Shared { .. } => None,
        };
        let mut items = own.map_or_else(|| self.items(), Ok)?;
        let (result, length) = (change(&mut items), items.len());
        *self.state.lock() = State::Own(items);
        limits::check_items("the list", length)?;
        Ok(result)
    }

    /// The data that it was made from, if nothing in it has been changed.
    pub(super) fn untouched(&self) -> Option<(Value, Renderer)> {
        let (source, opened) = match &*self.state.lock() {
            State::Shared { items, renderer, opened } => {
                ((Value::List(items.clone()), renderer.clone()), opened.values().cloned().collect::<Vec<_>>())
            }
            State::Own(_) => return None,
        };
        opened.iter().all(|item| item.untouched().is_some()).then_some(source)
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if let State::Own(items) = self.state.get_mut() {
            limits::release(std::mem::take(items));
        }
    }
}
