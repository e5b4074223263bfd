//! The one error type: what went wrong, where, and what to do about it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{Location, Map, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of error that callers handle differently. The kind decides the exit code when an error ends the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Other,
    /// A file or a template does not parse, or does not have the required structure.
    Syntax,
    /// A template used a variable that is not defined.
    Undefined,
    /// A template used an attribute or an item that a defined value lacks.
    UndefinedAttribute,
    /// A host could not be reached.
    Unreachable,
    /// Ansible supports the feature, but runbook does not.
    Unsupported,
    /// The result is unknown while a plan is made, because it depends on an earlier task that has not really run.
    UnknownInPlan,
    /// The flags or the arguments make no sense together, though each of them parses.
    BadOptions,
    /// A write was not made, because its subject is no longer what the task has read.
    Outdated,
    /// The run was asked to stop.
    Interrupted,
    /// A plugin has asked to end the program with this code.
    Exit(u8),
}

impl ErrorKind {
    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Undefined | Self::UndefinedAttribute)
    }
}

/// An error for the user. Its fields are those of [`ErrorDetails`], which is boxed to keep a `Result` small.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorDetails>);

#[derive(Clone, Debug)]
pub struct ErrorDetails {
    pub kind: ErrorKind,
    pub message: String,
    pub location: Option<Location>,
    /// More locations that explain how the error was reached, innermost first, each with a label.
    pub related_locations: Vec<(String, Location)>,
    pub hints: Vec<String>,
    /// Whether the error is about an unknown name that is close to a known one.
    pub is_misspelling: bool,
    /// Ansible's own message for this error. It is needed where the message becomes part of a name or a value.
    pub ansible_message: Option<String>,
    /// The fields that the failed task's result has in addition to `msg`.
    pub fields: Map,
}

impl Error {
    /// The error of a write that found its subject changed. The user sees it only if that happens again and again.
    pub fn outdated(subject: &str) -> Self {
        Self::of_kind(
            ErrorKind::Outdated,
            format!("`{subject}` was changed by something else each time it had been read"),
        )
        .hint("it is left as it is; stop the program that keeps writing to it")
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub fn syntax(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Syntax, message)
    }

    pub fn bad_options(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::BadOptions, message)
    }

    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorDetails {
            kind,
            message: message.into(),
            location: None,
            related_locations: Vec::new(),
            hints: Vec::new(),
            is_misspelling: false,
            ansible_message: None,
            fields: Map::new(),
        }))
    }

    /// Sets the location, unless the error already has one. The first location to be set is the most exact.
    pub fn at<'a>(mut self, location: impl Into<Option<&'a Location>>) -> Self {
        if self.location.is_none() {
            self.location = location.into().cloned();
        }
        self
    }

    /// Adds a location that led to the error, such as where a variable was defined. If the error has no location yet,
    /// this one becomes its main location.
    pub fn with_related_location<'a>(
        mut self,
        label: impl Into<String>,
        location: impl Into<Option<&'a Location>>,
    ) -> Self {
        const MAX_RELATED_LOCATIONS: usize = 8;
        let Some(location) = location.into() else { return self };
        let is_listed =
            self.location.as_ref() == Some(location) || self.related_locations.iter().any(|(_, seen)| seen == location);
        if self.location.is_none() {
            self.location = Some(location.clone());
        } else if !is_listed && self.related_locations.len() < MAX_RELATED_LOCATIONS {
            self.related_locations.push((label.into(), location.clone()));
        }
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Adds a "did you mean" hint if one of the `known` names is close to the `unknown` one.
    pub fn suggest<S: AsRef<str>>(mut self, unknown: &str, known: impl IntoIterator<Item = S>) -> Self {
        let Some(name) = closest_match(unknown, known) else { return self };
        self.is_misspelling = true;
        self.hint(format!("did you mean `{name}`?"))
    }

    /// Prefixes the message with what was being done when the error happened.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    /// Rewrites the message and the hints, for example to hide secrets in them.
    pub fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.message = rewrite(&self.message);
        self.hints.iter_mut().for_each(|hint| *hint = rewrite(hint));
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// The marker that Ansible shows for a failed template where the failure is not fatal: in a name, or in `debug`'s
    /// `var`. `number` counts the errors in that text.
    pub fn to_error_marker(&self, number: usize) -> String {
        let cause = self.ansible_message.clone().unwrap_or_else(|| self.message.replace('`', "'"));
        format!("<< error {number} - {cause} >>")
    }

    /// Adds a field to the result of the task that fails with this error.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name, value);
        self
    }
}

/// The known name that `unknown` is most likely a misspelling of.
pub(crate) fn closest_match<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let max_distance = (unknown.chars().count() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|name| name.as_ref() != unknown && name.as_ref().len().abs_diff(unknown.len()) <= max_distance)
        .map(|name| (strsim::damerau_levenshtein(unknown, name.as_ref()), name))
        .filter(|(distance, _)| *distance <= max_distance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name.as_ref().to_owned())
}

impl Deref for Error {
    type Target = ErrorDetails;

    fn deref(&self) -> &ErrorDetails {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorDetails {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
