//! Strings that know where they were written and whether they may be templated.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::Place;

/// A shared string. It is plain data unless it was made by [`Text::written`].
#[derive(Clone, Default)]
pub struct Text {
    text: Arc<str>,
    origin: Option<Arc<Origin>>,
}

struct Origin {
    place: Place,
    trusted: bool,
}

impl Text {
    /// Text from the project's own files or flags: the only kind that is ever templated.
    pub fn written(text: impl Into<Arc<str>>, place: Place) -> Self {
        Self { text: text.into(), origin: Some(Arc::new(Origin { place, trusted: true })) }
    }

    /// Text with a known place that must never be templated, such as a manifest's or an `!unsafe` one.
    pub fn literal(text: impl Into<Arc<str>>, place: Place) -> Self {
        Self { text: text.into(), origin: Some(Arc::new(Origin { place, trusted: false })) }
    }

    /// Other text with the place and trust of this one, for a piece that was cut out of it.
    pub fn derive(&self, text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), origin: self.origin.clone() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn shared(&self) -> Arc<str> {
        self.text.clone()
    }

    pub fn place(&self) -> Option<&Place> {
        self.origin.as_ref().map(|origin| &origin.place)
    }

    pub fn is_trusted(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.trusted)
    }

    /// Whether rendering could change it.
    pub fn is_template(&self) -> bool {
        let has_tag = || self.text.as_bytes().windows(2).any(|pair| matches!(pair, [b'{', b'{' | b'%' | b'#']));
        self.is_trusted() && (has_tag() || self.text.starts_with("#jinja2:"))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl std::borrow::Borrow<str> for Text {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl From<Arc<str>> for Text {
    fn from(text: Arc<str>) -> Self {
        Self { text, origin: None }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Arc::<str>::from(text).into()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Arc::<str>::from(text).into()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}
