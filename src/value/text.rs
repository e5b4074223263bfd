//! Strings that know where they were written and whether they may be templated.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::Location;

/// A shared string. It is never treated as a template unless it comes from [`Text::trusted`].
#[derive(Clone, Default)]
pub struct Text {
    text: Arc<str>,
    origin: Option<Arc<TextOrigin>>,
}

struct TextOrigin {
    location: Location,
    is_trusted: bool,
}

impl Text {
    /// Text from the project's own files or from flags. Only this kind of text is ever rendered as a template.
    pub fn trusted(text: impl Into<Arc<str>>, location: Location) -> Self {
        Self { text: text.into(), origin: Some(Arc::new(TextOrigin { location, is_trusted: true })) }
    }

    /// Text that has a location but must never be rendered as a template, such as text in a manifest or under
    /// `!unsafe`.
    pub fn untrusted(text: impl Into<Arc<str>>, location: Location) -> Self {
        Self { text: text.into(), origin: Some(Arc::new(TextOrigin { location, is_trusted: false })) }
    }

    /// Makes new text with the same location and trust as `self`. Use it for a piece that was cut out of `self`.
    pub fn derive(&self, text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), origin: self.origin.clone() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn to_shared(&self) -> Arc<str> {
        self.text.clone()
    }

    pub fn location(&self) -> Option<&Location> {
        self.origin.as_ref().map(|origin| &origin.location)
    }

    pub fn is_trusted(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_trusted)
    }

    /// Whether the text is trusted and has Jinja syntax, so that rendering could change it.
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
