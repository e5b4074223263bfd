//! Conditions, and other expressions that are written without braces.

use std::sync::Arc;

use super::Scope;
use super::compile::TemplateForm;
use super::runtime::{RenderFrame, render};
use super::semantics::{JinjaValue, ValueConverter};
use crate::controller::config;
use crate::value::{Error, Result, Text, Value};

impl Scope {
    /// Evaluates an expression that is written without braces, such as `debug`'s `var`.
    pub fn evaluate(&self, expression: &Text) -> Result<Value> {
        self.evaluate_and_convert(expression, &mut ValueConverter::default())
    }

    /// Like [`Scope::evaluate`], but replaces each undefined part of the result with a marker and warns about it,
    /// instead of failing.
    pub fn evaluate_with_markers(&self, expression: &Text) -> Result<Value> {
        let mut converter = ValueConverter::default();
        converter.undefined_errors = Some(Vec::new());
        let value = self.evaluate_and_convert(expression, &mut converter)?;
        for error in converter.undefined_errors.iter().flatten() {
            self.controller().warn(&error.message, error.location.as_ref());
        }
        Ok(value)
    }

    fn evaluate_and_convert(&self, expression: &Text, converter: &mut ValueConverter) -> Result<Value> {
        let frame = RenderFrame::new(self);
        let value = match evaluate_in_frame(&frame, expression).unwrap_or_else(|error| JinjaValue::Error(error.into()))
        {
            JinjaValue::Omit => JinjaValue::Omit.to_text().map(Value::from),
            result => converter.convert(&result),
        };
        value.map_err(|error| Error::from(error).at(expression.location()))
    }

    /// Evaluates one unrendered entry of `when`, `until`, `that` or a similar keyword.
    pub fn evaluate_condition(&self, condition: &Value) -> Result<bool> {
        let frame = RenderFrame::new(self);
        let result = match condition {
            Value::Bool(is_true) => return Ok(*is_true),
            Value::Null => return Ok(true),
            Value::Text(text) if text.trim().is_empty() => {
                return self.report_broken_condition(
                    "the condition is empty",
                    "remove it, or write `true`",
                    condition,
                    true,
                );
            }
            Value::Text(text) => {
                if !self.templar().is_expression(text) {
                    self.controller()
                        .warn("a condition is an expression already, so it needs no `{{ }}`", text.location());
                }
                evaluate_in_frame(&frame, text)?
            }
            other => JinjaValue::from_unrendered(other, &frame),
        };
        let is_true = result.is_true()?;
        let fix = match &result {
            JinjaValue::Scalar(Value::Bool(_)) => return Ok(is_true),
            JinjaValue::Scalar(Value::Text(text)) if Value::from(text).to_boolean().is_some() => {
                "add `| bool` to read text such as `yes` or `false`"
            }
            _ if condition.as_map().is_some() => "quote the condition: YAML reads `: ` in it as a mapping",
            JinjaValue::Scalar(Value::Text(_)) | JinjaValue::List(_) | JinjaValue::Dict(_) => {
                "say what is meant, such as `| length > 0`, `| bool` or `is truthy`"
            }
            _ => "say what is meant, such as `!= 0`, `is not none` or `is truthy`",
        };
        self.report_broken_condition(
            &format!("the condition gives {}, but must give a boolean", result.kind()),
            fix,
            condition,
            is_true,
        )
    }

    /// Rejects a condition that Ansible accepted before 2.19. With `ALLOW_BROKEN_CONDITIONALS`, this only warns and
    /// returns `is_true`, the result that the older Ansible gave.
    fn report_broken_condition(&self, message: &str, fix: &str, condition: &Value, is_true: bool) -> Result<bool> {
        if self.controller().config.flag(config::ALLOW_BROKEN_CONDITIONALS) {
            self.controller().warn(format!("{message}; {fix}"), condition.location());
            return Ok(is_true);
        }
        let setting_hint = "`ANSIBLE_ALLOW_BROKEN_CONDITIONALS=true` makes this a warning";
        Err(Error::new(message).at(condition.location()).hint(fix).hint(setting_hint))
    }
}

/// Evaluates `text` as an expression. If `text` has `{{ }}` outside of its quotes, it is first rendered as a template.
/// A result that is text is then evaluated as the expression, but only if all of it is trusted.
fn evaluate_in_frame(frame: &Arc<RenderFrame>, text: &Text) -> Result<JinjaValue> {
    let untrusted_error = || {
        Error::new("this text was computed or came from outside the project, so it is not evaluated as an expression")
            .at(text.location())
            .hint("leave out the `{{ }}`: write `name == 1` or `result[name]`")
    };
    if !text.is_trusted() {
        return Err(untrusted_error());
    }
    let mut expression = text.clone();
    if !frame.scope.templar().is_expression(text) {
        let rendered = render(frame, &text.derive(text.trim()), &TemplateForm::Inline.into())?;
        expression = match rendered.value.as_text() {
            None => return Ok(rendered.value),
            Some(written) if written.is_trusted() => written.clone(),
            // The joined text has no location in a file, so its errors point at the whole of `text`.
            Some(joined) if rendered.is_trusted => joined.clone(),
            Some(_) => return Err(untrusted_error()),
        };
    }
    let result = render(frame, &expression, &TemplateForm::Expression.into()).map(|rendered| rendered.value);
    let is_indirect = expression.location() != text.location();
    result.map_err(|error| {
        Error::from(error).with_related_location("reached through this", text.location().filter(|_| is_indirect))
    })
}
