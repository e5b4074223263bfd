//! Failures that travel as values until something needs them, as an undefined variable does to `default`.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use super::Scope;
use super::python::{Live, Step};
use super::site::Site;
use crate::value::{Error, ErrorKind, Text};

pub(super) type Outcome<T = Live> = Result<T, Fault>;

/// Cheap to make, since most are never reported.
#[derive(Clone)]
pub(super) struct Fault {
    cause: Arc<Cause>,
    /// One site for each template that it passed through, innermost first.
    sites: Vec<Site>,
}

enum Cause {
    Failed(Error),
    NoVariable { name: Text, steps: Vec<Step>, scope: Scope },
    NoAttribute { name: Option<Text>, steps: Vec<Step>, reached: usize, holder: Live },
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Error::new(message).into()
    }

    pub fn undefined(message: impl Into<String>) -> Self {
        Error::of_kind(ErrorKind::Undefined, message).into()
    }

    /// The variable `name`, which was to be followed by `steps`, is not in `scope`.
    pub fn no_variable(name: &str, steps: &[Step], scope: &Scope) -> Self {
        Cause::NoVariable { name: name.into(), steps: steps.to_vec(), scope: scope.clone() }.into()
    }

    /// The first `reached` of the `steps` from the variable `name` led to `holder`, which lacks the next.
    pub fn no_attribute(name: Option<&str>, steps: &[Step], reached: usize, holder: Live) -> Self {
        Cause::NoAttribute { name: name.map(Text::from), steps: steps.to_vec(), reached, holder }.into()
    }

    pub fn is_undefined(&self) -> bool {
        !matches!(&*self.cause, Cause::Failed(error) if !error.kind.is_undefined())
    }

    pub fn at(mut self, site: Site) -> Self {
        if !self.sites.last().is_some_and(|last| last.is_in_same_template(&site)) {
            self.sites.push(site);
        }
        self
    }

    /// A value in place of the failure, if it is one that `default` may replace.
    pub fn pass_on(self) -> Outcome {
        if self.is_undefined() { Ok(Live::Fault(self)) } else { Err(self) }
    }
}

impl Cause {
    fn error(&self) -> Error {
        let path =
            |name: &str, steps: &[Step]| steps.iter().fold(name.to_owned(), |path, step| format!("{path}{step}"));
        let undefined = |message, in_ansibles_words| {
            let mut error = Error::of_kind(ErrorKind::Undefined, message);
            error.ansible_message = Some(in_ansibles_words);
            error
        };
        match self {
            Self::Failed(error) => error.clone(),
            Self::NoVariable { name, steps, scope } => {
                let cause = if steps.is_empty() { String::new() } else { format!(": there is no variable `{name}`") };
                undefined(format!("`{}` is undefined{cause}", path(name, steps)), format!("'{name}' is undefined"))
                    .suggest(name, scope.variables().names())
            }
            Self::NoAttribute { name, steps, reached, holder } => {
                let key = &steps[*reached].key;
                let lacks = match (holder, key.as_int()) {
                    (Live::List(list), Some(_)) => format!("has no item {key} (its length is {})", list.len()),
                    _ => format!("has no attribute `{key}`"),
                };
                let subject = |name| format!("`{}` is {} that", path(name, &steps[..*reached]), holder.kind());
                let subject = name.as_deref().map_or_else(|| holder.kind().to_owned(), subject);
                let whole = name
                    .as_deref()
                    .map_or_else(|| steps.iter().map(|step| &step.key).join("."), |name| path(name, steps));
                let known = if let Live::Dict(dict) = holder { dict.keys() } else { Vec::new() };
                undefined(
                    format!("`{whole}` is undefined: {subject} {lacks}"),
                    format!("object of type '{}' has no attribute {}", holder.type_name(), key.repr()),
                )
                .with_kind(ErrorKind::UndefinedAttribute)
                .suggest(&key.to_string(), known.iter().filter_map(|key| key.as_str()))
            }
        }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self { cause: Arc::new(cause), sites: Vec::new() }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Cause::Failed(error).into()
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let passed = |error: Self, site: &Site| {
            error.with_related_location(format!("reached through `{}`", site.word()), &site.place())
        };
        fault.sites.iter().fold(fault.cause.error(), passed)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.cause.error().fmt(f)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Fault {}
