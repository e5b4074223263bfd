//! Conditions, and other expressions that are written without braces.

use std::sync::Arc;

use super::Scope;
use super::compile::Form;
use super::python::{Export, Live};
use super::runtime::{Frame, render};
use crate::controller::config;
use crate::value::{Error, Result, Text, Value};

impl Scope {
    /// The value of an expression written without braces, as in `debug`'s `var`.
    pub fn evaluate(&self, expression: &Text) -> Result<Value> {
        self.export(expression, &mut Export::default())
    }

    /// As [`Scope::evaluate`], but each part that is undefined becomes a marker and a warning, and the rest is kept.
    pub fn inspect(&self, expression: &Text) -> Result<Value> {
        let mut export = Export::default();
        export.undefined = Some(Vec::new());
        let value = self.export(expression, &mut export)?;
        for error in export.undefined.iter().flatten() {
            self.controller().warn(&error.message, error.location.as_ref());
        }
        Ok(value)
    }

    fn export(&self, expression: &Text, export: &mut Export) -> Result<Value> {
        let frame = Frame::new(self);
        let value = match evaluate(&frame, expression).unwrap_or_else(|error| Live::Fault(error.into())) {
            Live::Omit => Live::Omit.to_text().map(Value::from),
            result => export.value(&result),
        };
        value.map_err(|fault| Error::from(fault).at(expression.location()))
    }

    /// One entry of `when`, `until`, `that` and the like, as it was written.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        let frame = Frame::new(self);
        let result = match condition {
            Value::Bool(holds) => return Ok(*holds),
            Value::Null => return Ok(true),
            Value::Text(text) if text.trim().is_empty() => {
                return self.broken("the condition is empty", "remove it, or write `true`", condition, true);
            }
            Value::Text(text) => {
                if !self.templar().is_expression(text) {
                    self.controller()
                        .warn("a condition is an expression already, so it needs no `{{ }}`", text.location());
                }
                evaluate(&frame, text)?
            }
            other => Live::written(other, &frame),
        };
        let holds = result.is_true()?;
        let fix = match &result {
            Live::Scalar(Value::Bool(_)) => return Ok(holds),
            Live::Scalar(Value::Text(text)) if Value::from(text).to_boolean().is_some() => {
                "add `| bool` to read text such as `yes` or `false`"
            }
            _ if condition.as_map().is_some() => "quote the condition: YAML reads `: ` in it as a mapping",
            Live::Scalar(Value::Text(_)) | Live::List(_) | Live::Dict(_) => {
                "say what is meant, such as `| length > 0`, `| bool` or `is truthy`"
            }
            _ => "say what is meant, such as `!= 0`, `is not none` or `is truthy`",
        };
        self.broken(&format!("the condition gives {}, but must give a boolean", result.kind()), fix, condition, holds)
    }

    /// A condition that Ansible before 2.19 took as `holds`.
    fn broken(&self, message: &str, fix: &str, condition: &Value, holds: bool) -> Result<bool> {
        if self.controller().config.flag(config::ALLOW_BROKEN_CONDITIONALS) {
            self.controller().warn(format!("{message}; {fix}"), condition.location());
            return Ok(holds);
        }
        let switch = "`ANSIBLE_ALLOW_BROKEN_CONDITIONALS=true` makes this a warning";
        Err(Error::new(message).at(condition.location()).hint(fix).hint(switch))
    }
}

/// If braces stand around some of it, they are rendered first. Text that comes of that is evaluated in turn,
/// but only if the project wrote all of it.
fn evaluate(frame: &Arc<Frame>, text: &Text) -> Result<Live> {
    let untrusted = || {
        Error::new("this text was computed or came from outside the project, so it is not evaluated as an expression")
            .at(text.location())
            .hint("leave out the `{{ }}`: write `name == 1` or `result[name]`")
    };
    if !text.is_trusted() {
        return Err(untrusted());
    }
    let mut expression = text.clone();
    if !frame.scope.templar().is_expression(text) {
        let rendered = render(frame, &text.derive(text.trim()), &Form::Inline.into())?;
        expression = match rendered.value.as_text() {
            None => return Ok(rendered.value),
            Some(written) if written.is_trusted() => written.clone(),
            // It stands in no file as such, so its errors point at the whole of `text`.
            Some(joined) if rendered.is_trusted => joined.clone(),
            Some(_) => return Err(untrusted()),
        };
    }
    let result = render(frame, &expression, &Form::Expression.into()).map(|rendered| rendered.value);
    let is_indirect = expression.location() != text.location();
    result.map_err(|fault| {
        Error::from(fault).with_related_location("reached through this", text.location().filter(|_| is_indirect))
    })
}
