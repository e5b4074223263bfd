//! Collects what a template outputs. One lone value keeps its type; anything more becomes text.

use crate::template::fault::{Fault, Outcome};
use crate::template::limits;
use crate::template::python::Live;
use crate::template::site::Site;
use crate::value::Value;

pub struct Rendered {
    pub value: Live,
    /// Whether all of it is text that the project wrote, or numbers and booleans. Only then may it be evaluated.
    pub is_trusted: bool,
}

#[derive(Default)]
pub(super) struct Output {
    pieces: Pieces,
    is_tainted: bool,
}

#[derive(Default)]
enum Pieces {
    #[default]
    Empty,
    One(Live, Site),
    Joined(String),
    Failed(Fault),
}

impl Output {
    pub fn text(&mut self, text: &str) -> Outcome<()> {
        self.joined()?.map_or(Ok(()), |joined| Ok(limits::append(joined, text)?))
    }

    pub fn value(&mut self, value: Live, site: impl FnOnce() -> Site) -> Outcome<()> {
        self.is_tainted |= match &value {
            Live::Scalar(Value::Text(text)) => !text.is_trusted(),
            Live::Scalar(Value::Null) => return Ok(()),
            Live::Object(_) | Live::Fault(_) => return Err(value.is_not("a value to output")),
            other => !matches!(other, Live::Scalar(Value::Bool(_) | Value::Int(_) | Value::Float(_))),
        };
        if matches!(self.pieces, Pieces::Empty) {
            self.pieces = Pieces::One(value, site());
            return Ok(());
        }
        self.joined()?.map_or(Ok(()), |joined| print(joined, &value))
    }

    /// Makes a failure the result, in place of all that is output before and after it.
    pub fn fail(&mut self, fault: Fault) {
        if !matches!(self.pieces, Pieces::Failed(_)) {
            self.pieces = Pieces::Failed(fault);
        }
    }

    fn joined(&mut self) -> Outcome<Option<&mut String>> {
        if let Pieces::Empty | Pieces::One(..) = self.pieces {
            let mut joined = String::new();
            if let Pieces::One(first, site) = &self.pieces {
                print(&mut joined, first).map_err(|fault| fault.at(site.clone()))?;
            }
            self.pieces = Pieces::Joined(joined);
        }
        Ok(if let Pieces::Joined(joined) = &mut self.pieces { Some(joined) } else { None })
    }

    pub fn finish(self) -> Rendered {
        let value = match self.pieces {
            Pieces::Empty => Live::NONE,
            Pieces::One(value, _) => value,
            Pieces::Joined(text) => text.into(),
            Pieces::Failed(fault) => Live::Fault(fault),
        };
        Rendered { value, is_trusted: !self.is_tainted }
    }
}

fn print(text: &mut String, value: &Live) -> Outcome<()> {
    if matches!(value, Live::Omit) { Ok(()) } else { Ok(limits::append(text, value.to_value()?)?) }
}
