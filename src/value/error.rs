//! The one error type: what went wrong, where, and what to do about it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{Map, Place, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller may want to tell apart. It decides the exit code when an error ends the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Other,
    /// A file or a template does not parse, or does not have the shape that it must.
    Syntax,
    /// A template used a variable that is not defined.
    Undefined,
    /// A template used an attribute or an item that a defined value lacks.
    UndefinedAttribute,
    /// A host could not be reached.
    Unreachable,
    /// Ansible takes it, and runbook refuses it.
    Unsupported,
    /// A plan cannot tell, since an earlier task has not run.
    Pending,
    /// The run was asked to stop.
    Stopped,
}

impl ErrorKind {
    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Undefined | Self::UndefinedAttribute)
    }
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub kind: ErrorKind,
    pub message: String,
    pub place: Option<Place>,
    /// Further places that explain how the fault was reached, innermost first.
    pub trail: Vec<(String, Place)>,
    pub hints: Vec<String>,
    /// Whether the error is about an unknown name that is close to a known one.
    pub is_misspelling: bool,
    /// What Ansible says in its place, where that text becomes part of a name or a value.
    pub in_ansibles_words: Option<String>,
    /// Fields that a failed task's result holds beside `msg`.
    pub fields: Map,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub fn syntax(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Syntax, message)
    }

    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (trail, hints, fields) = Default::default();
        Self(Box::new(Details {
            kind,
            message: message.into(),
            place: None,
            trail,
            hints,
            is_misspelling: false,
            in_ansibles_words: None,
            fields,
        }))
    }

    /// Sets the place, unless a more exact one is known already.
    pub fn at<'a>(mut self, place: impl Into<Option<&'a Place>>) -> Self {
        if self.place.is_none() {
            self.place = place.into().cloned();
        }
        self
    }

    /// Adds a place that led to the fault, such as where a variable was defined.
    pub fn via<'a>(mut self, label: impl Into<String>, place: impl Into<Option<&'a Place>>) -> Self {
        const LONGEST_TRAIL: usize = 8;
        let Some(place) = place.into() else { return self };
        let shown = self.place.as_ref() == Some(place) || self.trail.iter().any(|(_, seen)| seen == place);
        if self.place.is_none() {
            self.place = Some(place.clone());
        } else if !shown && self.trail.len() < LONGEST_TRAIL {
            self.trail.push((label.into(), place.clone()));
        }
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Adds "did you mean" when one of the `known` names is near to the `unknown` one.
    pub fn suggest<S: AsRef<str>>(mut self, unknown: &str, known: impl IntoIterator<Item = S>) -> Self {
        let Some(name) = closest(unknown, known) else { return self };
        self.is_misspelling = true;
        self.hint(format!("did you mean `{name}`?"))
    }

    /// Says what was being done, ahead of the cause.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// What Ansible shows in place of a template that fails where that is no error: in a name, or under `debug`'s `var`.
    pub fn as_marker(&self, number: usize) -> String {
        let cause = self.in_ansibles_words.clone().unwrap_or_else(|| self.message.replace('`', "'"));
        format!("<< error {number} - {cause} >>")
    }

    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name, value);
        self
    }
}

/// The known name that `unknown` is most likely a misspelling of.
pub fn closest<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let allowed = (unknown.chars().count() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|name| name.as_ref() != unknown && name.as_ref().len().abs_diff(unknown.len()) <= allowed)
        .map(|name| (strsim::damerau_levenshtein(unknown, name.as_ref()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name.as_ref().to_owned())
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
