//! Collects a template's output. A single value keeps its type, and anything more is joined into text.

use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits;
use crate::template::position::TemplatePosition;
use crate::template::semantics::JinjaValue;
use crate::value::Value;

pub(crate) struct RenderedValue {
    pub value: JinjaValue,
    /// Whether the output consists only of trusted text, numbers and booleans. Only then may it be evaluated as an
    /// expression.
    pub is_trusted: bool,
}

#[derive(Default)]
pub(super) struct OutputBuffer {
    content: OutputContent,
    is_untrusted: bool,
}

#[derive(Default)]
enum OutputContent {
    #[default]
    Empty,
    One(JinjaValue, TemplatePosition),
    Joined(String),
    Failed(TemplateError),
}

impl OutputBuffer {
    pub(super) fn push_text(&mut self, text: &str) -> TemplateResult<()> {
        self.joined_text()?.map_or(Ok(()), |joined| Ok(limits::append(joined, text)?))
    }

    pub(super) fn push_value(
        &mut self,
        value: JinjaValue,
        position: impl FnOnce() -> TemplatePosition,
    ) -> TemplateResult<()> {
        self.is_untrusted |= match &value {
            JinjaValue::Scalar(Value::Text(text)) => !text.is_trusted(),
            JinjaValue::Scalar(Value::Null) => return Ok(()),
            JinjaValue::Object(_) | JinjaValue::Error(_) => return Err(value.type_error("a value to output")),
            other => !matches!(other, JinjaValue::Scalar(Value::Bool(_) | Value::Int(_) | Value::Float(_))),
        };
        if matches!(self.content, OutputContent::Empty) {
            self.content = OutputContent::One(value, position());
            return Ok(());
        }
        self.joined_text()?.map_or(Ok(()), |joined| append_value(joined, &value))
    }

    /// Makes `error` the result, in place of all earlier and later output. The first error wins.
    pub(super) fn fail(&mut self, error: TemplateError) {
        if !matches!(self.content, OutputContent::Failed(_)) {
            self.content = OutputContent::Failed(error);
        }
    }

    /// Converts the content to text and returns it for appending. Returns `None` if the output has failed.
    fn joined_text(&mut self) -> TemplateResult<Option<&mut String>> {
        if let OutputContent::Empty | OutputContent::One(..) = self.content {
            let mut joined = String::new();
            if let OutputContent::One(first, position) = &self.content {
                append_value(&mut joined, first).map_err(|error| error.at(position.clone()))?;
            }
            self.content = OutputContent::Joined(joined);
        }
        Ok(if let OutputContent::Joined(joined) = &mut self.content { Some(joined) } else { None })
    }

    pub(super) fn finish(self) -> RenderedValue {
        let value = match self.content {
            OutputContent::Empty => JinjaValue::NONE,
            OutputContent::One(value, _) => value,
            OutputContent::Joined(text) => text.into(),
            OutputContent::Failed(error) => JinjaValue::Error(error),
        };
        RenderedValue { value, is_trusted: !self.is_untrusted }
    }
}

fn append_value(text: &mut String, value: &JinjaValue) -> TemplateResult<()> {
    if matches!(value, JinjaValue::Omit) { Ok(()) } else { Ok(limits::append(text, value.to_value()?)?) }
}
