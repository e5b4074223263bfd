//! Whole values: as plain data, as text, or as a copy. Each renders whatever is still unrendered in them.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use super::{Dict, List, Live, Renderer, Sequence, dates};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits::{self, Nesting, Size};
use crate::value::{Error, Map, Text, Value};

/// How `omit` passes through a plugin. It is known by its address, so no other text can pose as it.
static OMIT: LazyLock<Text> = LazyLock::new(|| "<<Omit>>".into());

/// Turns live values into plain ones.
#[derive(Default)]
pub struct Export {
    size: Size,
    keeps_omit: bool,
    pub has_met_omit: bool,
    tracks_members: bool,
    /// The tracked members, by the address of what each was exported as.
    members: HashMap<usize, (Value, Live)>,
    /// If set, each undefined value is noted here and exported as a marker.
    pub undefined: Option<Vec<Error>>,
}

impl Export {
    /// Keeps `omit`, so that `combine` can replace an entry with it. [`Export::result`] turns it back.
    pub fn for_plugin() -> Self {
        Self { keeps_omit: true, ..Self::default() }
    }

    /// Has [`Export::result`] give back the very collections that are in `whole`, which is the next to be exported.
    pub fn track_members(&mut self, whole: &Live) {
        let first = match whole {
            Live::List(list) => list.get(0),
            Live::Dict(dict) => dict.keys().first().and_then(|key| dict.get(key)),
            _ => None,
        };
        self.tracks_members = first.is_some_and(|first| matches!(first, Live::List(_) | Live::Dict(_)));
    }

    pub fn value(&mut self, live: &Live) -> Outcome<Value> {
        self.size.add(1, live.as_text().map_or(0, |text| text.len()))?;
        let is_tracked = std::mem::take(&mut self.tracks_members);
        if let Some((value, renderer)) = live.untouched().filter(|_| !is_tracked)
            && (renderer.is_none() || !needs_rendering(&value))
        {
            self.size.add(0, live.len()?)?;
            return Ok(value);
        }
        let keeps_omit = self.keeps_omit;
        let is_kept = |item: &Live| keeps_omit || !matches!(item, Live::Omit);
        match live {
            Live::Scalar(Value::Bytes(bytes)) => Ok(Value::from_bytes(bytes.to_vec())),
            Live::Scalar(value) => Ok(value.clone()),
            Live::List(list) => {
                let _level = Nesting::Collections.enter()?;
                list.iter()?.filter(is_kept).map(|item| self.member(item, is_tracked)).collect()
            }
            Live::Dict(dict) => {
                let _level = Nesting::Collections.enter()?;
                let entries = dict.entries().into_iter().filter(|(_, value)| is_kept(value));
                entries
                    .map(|(key, value)| Ok((key, self.member(value, is_tracked)?)))
                    .collect::<Outcome<Map>>()
                    .map(Value::from)
            }
            Live::Duration(duration) => Ok(dates::duration_text(*duration).into()),
            Live::Blank => Ok("".into()),
            Live::Omit if keeps_omit => {
                self.has_met_omit = true;
                Ok(OMIT.clone().into())
            }
            Live::Omit => Err(Fault::new("the value comes to `omit`, but it cannot be left out here")),
            Live::Fault(fault) if let Some(noted) = self.undefined.as_mut().filter(|_| fault.is_undefined()) => {
                let error = Error::from(fault.clone());
                let marker = error.to_error_marker(noted.len() + 1);
                noted.push(error);
                Ok(marker.into())
            }
            Live::Object(_) | Live::Fault(_) => Err(live.is_not("a value")),
        }
    }

    fn member(&mut self, member: Live, is_tracked: bool) -> Outcome<Value> {
        let value = self.value(&member)?;
        if let Some(address) = address(&value).filter(|_| is_tracked) {
            self.members.insert(address, (value.clone(), member));
        }
        Ok(value)
    }

    /// What a plugin made of the exported values.
    pub fn result(&self, value: Value) -> Live {
        match &value {
            _ if !self.has_met_omit && self.members.is_empty() => value.into(),
            _ if let Some((_, member)) = address(&value).and_then(|address| self.members.get(&address)) => {
                member.clone()
            }
            Value::Text(text) if std::ptr::eq(text.as_str(), OMIT.as_str()) => Live::Omit,
            Value::List(items) => items.iter().map(|item| self.result(item.clone())).collect(),
            Value::Map(map) => Dict::of(map.iter().map(|(key, value)| (key.clone(), self.result(value.clone())))),
            _ => value.into(),
        }
    }
}

fn address(collection: &Value) -> Option<usize> {
    match collection {
        Value::List(items) => Some(Arc::as_ptr(items).addr()),
        Value::Map(map) => Some(Arc::as_ptr(map).addr()),
        _ => None,
    }
}

impl Live {
    /// Without the entries and items that come to `omit`.
    pub fn to_value(&self) -> Outcome<Value> {
        Export::default().value(self)
    }

    /// Python's `str()`.
    pub fn to_text(&self) -> Outcome<Text> {
        if let Some(text) = self.as_text() {
            return Ok(text.clone());
        }
        let mut text = String::new();
        self.print(&mut text)?;
        Ok(text.into())
    }

    pub fn print(&self, text: &mut String) -> Outcome<()> {
        match self {
            Self::Scalar(value) if !matches!(value, Value::Bytes(_)) => Ok(limits::append(text, value)?),
            Self::Duration(_) | Self::Blank => Ok(limits::append(text, self.to_value()?)?),
            other => other.print_repr(text),
        }
    }

    /// Python's `repr()`.
    pub(super) fn print_repr(&self, text: &mut String) -> Outcome<()> {
        self.print_nested(text, &mut Size::default())
    }

    fn print_nested(&self, text: &mut String, size: &mut Size) -> Outcome<()> {
        size.add(1, 0)?;
        let _level = Nesting::Collections.enter()?;
        match self {
            Self::List(list) => {
                let (open, close) = match list.sequence() {
                    Sequence::List => ("[", "]"),
                    Sequence::Tuple => ("(", if list.len() == 1 { ",)" } else { ")" }),
                    Sequence::Range { start, stop, step } => {
                        let step = if step == 1 { String::new() } else { format!(", {step}") };
                        return Ok(limits::append(text, format_args!("range({start}, {stop}{step})"))?);
                    }
                };
                text.push_str(open);
                for (at, item) in list.iter()?.enumerate() {
                    text.push_str(if at == 0 { "" } else { ", " });
                    item.print_nested(text, size)?;
                }
                limits::append(text, close)?;
            }
            Self::Dict(dict) => {
                text.push('{');
                for (at, (key, value)) in dict.entries().iter().enumerate() {
                    text.push_str(if at == 0 { "" } else { ", " });
                    Self::from_key(key).print_nested(text, size)?;
                    text.push_str(": ");
                    value.print_nested(text, size)?;
                }
                limits::append(text, '}')?;
            }
            Self::Omit => limits::append(text, &*OMIT)?,
            Self::Scalar(value) => limits::append(text, value.repr())?,
            other => limits::append(text, other.to_value()?.repr())?,
        }
        Ok(())
    }

    /// A copy whose changes this one does not see. It renders nothing that is still untouched.
    pub fn detached(&self) -> Outcome {
        if matches!(self, Self::List(_) | Self::Dict(_)) { self.copy(&mut Size::default()) } else { Ok(self.clone()) }
    }

    /// A new list of the same items in constant time, if this is an untouched list of names, such as a group.
    pub fn same_items(&self) -> Option<Self> {
        let (value, renderer) = self.untouched()?;
        value.as_list()?.first().filter(|first| first.as_str().is_some())?;
        Some(Self::open(&value, &renderer))
    }

    fn copy(&self, size: &mut Size) -> Outcome {
        size.add(1, 0)?;
        if let Some((value, renderer)) = self.untouched() {
            return Ok(Self::open(&value, &renderer));
        }
        let _level = Nesting::Collections.enter()?;
        match self {
            Self::List(list) if !matches!(list.sequence(), Sequence::Range { .. }) => {
                Ok(List::of(list.sequence(), list.iter()?.map(|item| item.copy(size)).collect::<Outcome<_>>()?))
            }
            Self::Dict(dict) => dict.same_view().map(Ok).unwrap_or_else(|| {
                let entries = dict.entries().into_iter().map(|(key, value)| Ok((key, value.copy(size)?)));
                entries.collect::<Outcome<Vec<_>>>().map(Dict::of)
            }),
            other => Ok(other.clone()),
        }
    }

    pub(super) fn untouched(&self) -> Option<(Value, Renderer)> {
        let _level = Nesting::Collections.enter().ok()?;
        match self {
            Self::List(list) => list.untouched(),
            Self::Dict(dict) => dict.untouched(),
            _ => None,
        }
    }
}

/// As [`Value::needs_rendering`], but a large collection is searched only once, however many hosts ask.
pub fn needs_rendering(value: &Value) -> bool {
    match value {
        Value::List(items) => remembered(items, items.len(), || items.iter().any(needs_rendering)),
        Value::Map(map) => remembered(map, map.len(), || map.values().any(needs_rendering)),
        other => other.needs_rendering(),
    }
}

fn remembered<T: Any>(collection: &Arc<T>, length: usize, search: impl FnOnce() -> bool) -> bool {
    const WORTH_REMEMBERING: usize = 32;
    const MOST_REMEMBERED: usize = 4096;
    thread_local! {
        /// By address. The weak pointer keeps the address from being reused, and makes any change move the data.
        static PLAIN: RefCell<HashMap<usize, Weak<dyn Any>>> = RefCell::default();
    }
    if length < WORTH_REMEMBERING {
        return search();
    }
    let address = Arc::as_ptr(collection).addr();
    if PLAIN.with_borrow(|plain| plain.contains_key(&address)) {
        return false;
    }
    let found = search();
    if !found {
        PLAIN.with_borrow_mut(|plain| {
            if plain.len() >= MOST_REMEMBERED {
                plain.clear();
            }
            plain.insert(address, Arc::<T>::downgrade(collection));
        });
    }
    found
}
