//! Follows secrets through templates, so that whatever is computed from one is secret too.
//!
//! A secret is marked where it comes from. Each filter, operator and method passes the mark on (`derive.rs`), and joined
//! output remembers which of its parts have one. When a value leaves the template engine, its secret parts are added to
//! the task's [`Secrets`], which then hides them in everything that the task reports.

mod derive;
mod variables;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::controller::Secrets;
use crate::value::{Map, SecretOrigin, Text, Value, replace_ranges};

/// The secrets that one task, or one item of its loop, has met.
#[derive(Default)]
pub struct TaskSecrets {
    hidden: Arc<Secrets>,
    /// The secrets that are not text, and so cannot carry a mark. Any equal value in this task counts as secret.
    scalars: RwLock<HashSet<Value>>,
    /// Until this is set, no value can be secret, and templates skip the work of following them.
    has_met_secret: AtomicBool,
    /// For an item of a loop, the secrets of its task.
    outer: Option<Arc<TaskSecrets>>,
}

impl TaskSecrets {
    pub fn new(of_run: &Arc<Secrets>) -> Arc<Self> {
        Arc::new(Self::within(of_run, None))
    }

    /// The secrets of one item of this task's loop.
    pub fn for_item(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self::within(&self.hidden, Some(self.clone())))
    }

    fn within(hidden: &Arc<Secrets>, outer: Option<Arc<Self>>) -> Self {
        let has_met_secret = AtomicBool::new(outer.as_ref().is_some_and(|outer| outer.is_active()));
        Self { hidden: Arc::new(Secrets::within(hidden)), scalars: RwLock::default(), has_met_secret, outer }
    }

    /// What must be hidden in the task's output: the run's secrets, and the short ones that this task has used.
    pub fn hidden(&self) -> &Arc<Secrets> {
        &self.hidden
    }

    pub(super) fn is_active(&self) -> bool {
        self.has_met_secret.load(Relaxed)
    }

    fn activate(&self) {
        self.has_met_secret.store(true, Relaxed);
    }

    /// Marks a whole value as secret, at the place where it comes from.
    pub fn mark(&self, value: Value) -> Value {
        self.activate();
        value.for_each_scalar(&mut |scalar| self.add_scalar(scalar));
        value.into_secret()
    }

    fn add_scalar(&self, scalar: &Value) {
        if !matches!(scalar, Value::Null | Value::Text(_) | Value::Encrypted(_)) {
            self.scalars.write().insert(scalar.clone());
        }
    }

    fn is_secret_scalar(&self, scalar: &Value) -> bool {
        scalar.as_text().is_some_and(Text::has_secret)
            || self.scalars.read().contains(scalar)
            || self.outer.as_ref().is_some_and(|outer| outer.is_secret_scalar(scalar))
    }

    /// Marks binary data as secret. A filter gets it as text if it is UTF-8, so that form is remembered too.
    fn add_bytes(&self, bytes: &Arc<[u8]>) {
        self.scalars.write().extend([Value::Bytes(bytes.clone()), Value::from_bytes(bytes.to_vec())]);
    }

    /// The text with its secret parts marked.
    fn marked(&self, text: &Text) -> Text {
        let is_unmarked_secret = !text.has_secret() && self.is_active() && self.is_secret_scalar(&text.into());
        if is_unmarked_secret { text.clone().into_secret() } else { text.clone() }
    }

    pub fn has_secret(&self, value: &Value) -> bool {
        let mut found = false;
        value.for_each_scalar(&mut |scalar| found = found || self.is_secret_scalar(scalar));
        found
    }

    /// Has the task hide the secret parts of a value that leaves the template engine.
    pub fn hide_in_output(&self, value: &Value) {
        value.for_each_scalar(&mut |scalar| match scalar {
            _ if !self.is_secret_scalar(scalar) => {}
            Value::Text(text) => self.hide_parts(&self.marked(text)),
            Value::Bytes(bytes) => self.hidden.add(&String::from_utf8_lossy(bytes)),
            // Python and JSON spell a boolean and a date differently.
            other => [other.to_string(), other.to_json_key()].iter().for_each(|text| self.hidden.add(text)),
        });
    }

    fn hide_parts(&self, text: &Text) {
        let mut hidden_to = 0;
        for part in text.secret_parts() {
            if part.end <= hidden_to {
                continue;
            }
            // A short secret is found only as a whole word, so the word around it is hidden with it.
            let start = text[..part.start].trim_end_matches(char::is_alphanumeric).len();
            hidden_to = text.len() - text[part.end..].trim_start_matches(char::is_alphanumeric).len();
            self.hidden.add(&text[start..hidden_to]);
            if (start, hidden_to) != (part.start, part.end) {
                self.hidden.add(&text[part]);
            }
        }
    }

    /// Marks each key that holds a secret other than text, so that another task which reads the mapping knows it.
    pub fn mark_keys(&self, map: Map) -> Map {
        if !self.is_active() {
            return map;
        }
        let mark_entry = |(key, value): (Value, Value)| {
            let is_unmarked_secret =
                |item: &Value| item.as_text().is_none() && item.as_map().is_none() && self.has_secret(item);
            let key = match key {
                Value::Text(key) if value.as_items().iter().any(is_unmarked_secret) => key.into_secret_key().into(),
                other => other,
            };
            (key, self.mark_nested_keys(value))
        };
        map.into_iter().map(mark_entry).collect()
    }

    fn mark_nested_keys(&self, value: Value) -> Value {
        match value {
            Value::Map(map) => self.mark_keys(Arc::unwrap_or_clone(map)).into(),
            Value::List(items) => items.iter().map(|item| self.mark_nested_keys(item.clone())).collect(),
            scalar => scalar,
        }
    }

    /// Marks the known secrets in what a target has answered, so that they stay secret in later tasks.
    pub fn mark_echoes(&self, result: Value) -> Value {
        let mut mark = |scalar: &Value| {
            let text = scalar.as_text().filter(|text| !text.has_secret())?;
            let found = self.hidden.find(text);
            (!found.is_empty()).then(|| text.clone().with_secret_parts(found).into())
        };
        result.replace_scalars(&mut mark).unwrap_or(result)
    }

    /// A copy of a value for display, with a mask in place of each secret.
    pub fn mask(&self, value: &Value) -> Value {
        self.mask_under(value, SecretOrigin::None)
    }

    fn mask_under(&self, value: &Value, origin: SecretOrigin) -> Value {
        match value {
            Value::List(items) => items.iter().map(|item| self.mask_under(item, origin)).collect(),
            Value::Map(map) => {
                let mask_entry = |(key, value): (&Value, &Value)| {
                    let shown_key =
                        if key.as_text().is_some_and(Text::has_secret) { Secrets::MASK.into() } else { key.clone() };
                    (shown_key, self.mask_under(value, origin.of_entry(key)))
                };
                map.iter().map(mask_entry).collect::<Map>().into()
            }
            Value::Text(text) => {
                self.hidden.hide(&replace_ranges(text, &text.secret_parts(), Secrets::MASK)).as_ref().into()
            }
            Value::Bool(_) if origin != SecretOrigin::Mark => value.clone(),
            _ if (origin == SecretOrigin::Mark && origin.covers(value)) || self.is_secret_scalar(value) => {
                Secrets::MASK.into()
            }
            _ => value.clone(),
        }
    }
}
