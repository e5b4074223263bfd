//! Collects a template's output. A single value keeps its type, and anything more is joined into text.

use std::ops::Range;
use std::sync::Arc;

use crate::template::TaskSecrets;
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits;
use crate::template::position::TemplatePosition;
use crate::template::semantics::JinjaValue;
use crate::value::{Text, Value};

pub(crate) struct RenderedValue {
    pub value: JinjaValue,
    /// Whether the output consists only of trusted text, numbers and booleans. Only then may it be evaluated as an
    /// expression.
    pub is_trusted: bool,
}

pub(super) struct OutputBuffer {
    content: OutputContent,
    secrets: Arc<TaskSecrets>,
    is_untrusted: bool,
}

#[derive(Default)]
struct JoinedText {
    text: String,
    secret_parts: Vec<Range<usize>>,
}

enum OutputContent {
    Empty,
    One(JinjaValue, TemplatePosition),
    Joined(JoinedText),
    Failed(TemplateError),
}

impl OutputBuffer {
    pub(super) fn new(secrets: &Arc<TaskSecrets>) -> Self {
        Self { content: OutputContent::Empty, secrets: secrets.clone(), is_untrusted: false }
    }

    pub(super) fn push_text(&mut self, text: &str) -> TemplateResult<()> {
        self.joined_text()?.map_or(Ok(()), |joined| Ok(limits::append(&mut joined.text, text)?))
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
        self.joined_text()?;
        if let OutputContent::Joined(joined) = &mut self.content {
            joined.append(&value, &self.secrets)
        } else {
            Ok(())
        }
    }

    /// Makes `error` the result, in place of all earlier and later output. The first error wins.
    pub(super) fn fail(&mut self, error: TemplateError) {
        if !matches!(self.content, OutputContent::Failed(_)) {
            self.content = OutputContent::Failed(error);
        }
    }

    /// Converts the content to text and returns it for appending. Returns `None` if the output has failed.
    fn joined_text(&mut self) -> TemplateResult<Option<&mut JoinedText>> {
        if let OutputContent::Empty | OutputContent::One(..) = self.content {
            let mut joined = JoinedText::default();
            if let OutputContent::One(first, position) = &self.content {
                joined.append(first, &self.secrets).map_err(|error| error.at(position.clone()))?;
            }
            self.content = OutputContent::Joined(joined);
        }
        Ok(if let OutputContent::Joined(joined) = &mut self.content { Some(joined) } else { None })
    }

    pub(super) fn finish(self) -> RenderedValue {
        let value = match self.content {
            OutputContent::Empty => JinjaValue::NONE,
            OutputContent::One(value, _) => value,
            OutputContent::Joined(joined) => Text::from(joined.text).with_secret_parts(joined.secret_parts).into(),
            OutputContent::Failed(error) => JinjaValue::Error(error),
        };
        RenderedValue { value, is_trusted: !self.is_untrusted }
    }
}

impl JoinedText {
    fn append(&mut self, value: &JinjaValue, secrets: &TaskSecrets) -> TemplateResult<()> {
        if matches!(value, JinjaValue::Omit) {
            return Ok(());
        }
        let (plain, start) = (value.to_value()?, self.text.len());
        limits::append(&mut self.text, &plain)?;
        if secrets.is_active() && secrets.has_secret(&plain) {
            let parts = secrets.to_text(&plain).secret_parts();
            self.secret_parts.extend(parts.into_iter().map(|part| start + part.start..start + part.end));
        }
        Ok(())
    }
}
