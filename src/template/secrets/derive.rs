//! Passes the mark of a secret on to what is computed from it.
//!
//! If only a part of the input is secret, as with one password in a mapping that goes through `to_yaml`, the operation
//! is repeated with a placeholder for each secret. What the two results have in common does not depend on a secret,
//! and stays readable.

use std::collections::HashSet;
use std::ops::Range;

use super::TaskSecrets;
use crate::template::error::TemplateResult;
use crate::template::semantics::JinjaValue;
use crate::value::{Text, Value, replace_ranges};

/// It needs no quotes or escapes in any format.
const PLACEHOLDER: &str = "hiddensecretvalue";

impl TaskSecrets {
    /// Marks what is secret in the `result` of an operation on `inputs`, the first of which is the main one. `repeat`
    /// runs the operation on other inputs, if that is possible and harmless.
    pub(in crate::template) fn derive<E>(
        &self,
        inputs: &[Value],
        result: Result<Value, E>,
        repeat: impl FnOnce(Vec<Value>) -> Option<Value>,
    ) -> Result<Value, E> {
        if !self.is_active() || !inputs.iter().any(|input| self.has_secret(input)) {
            return result;
        }
        // An error may quote any of the inputs.
        let result = result.inspect_err(|_| inputs.iter().for_each(|input| self.hide_in_output(input)))?;
        let mut public = HashSet::new();
        for input in inputs {
            input.for_each_scalar(&mut |scalar| public.extend((!self.is_secret_scalar(scalar)).then_some(scalar)));
        }
        let mut has_new_scalar = false;
        result.for_each_scalar(&mut |scalar| has_new_scalar = has_new_scalar || self.is_unaccounted(scalar, &public));
        if !has_new_scalar {
            return Ok(result);
        }
        // With nothing public to compare, a match with the placeholder's result would be a coincidence.
        let is_all_secret = inputs.len() == 1
            && public.is_empty()
            && inputs[0].as_text().is_none_or(|text| self.marked(text).is_secret());
        let repeated = (!is_all_secret)
            .then(|| repeat(inputs.iter().map(|input| self.with_placeholders(input)).collect()))
            .flatten();
        Ok(match (&result, &repeated) {
            (Value::Text(real), Some(Value::Text(repeated))) => mark_differences(real, repeated).into(),
            _ => {
                if let Some(repeated) = &repeated {
                    repeated.for_each_scalar(&mut |scalar| _ = public.insert(scalar));
                }
                let is_secret_flag = inputs.first().is_some_and(|input| self.is_secret_scalar(input));
                let mut mark = |scalar: &Value| {
                    let is_secret =
                        self.is_unaccounted(scalar, &public) && (scalar.as_bool().is_none() || is_secret_flag);
                    is_secret.then(|| self.mark(scalar.clone()))
                };
                result.replace_scalars(&mut mark).unwrap_or_else(|| result.clone())
            }
        })
    }

    /// Whether a part of a result is neither known to be secret nor known to be public.
    fn is_unaccounted(&self, scalar: &Value, public: &HashSet<&Value>) -> bool {
        !scalar.is_null() && !self.is_secret_scalar(scalar) && !public.contains(scalar)
    }

    /// Like [`Self::derive`], for an operation on the values of a running template.
    pub(in crate::template) fn trace(
        &self,
        inputs: &[JinjaValue],
        operation: impl Fn(&[JinjaValue]) -> TemplateResult,
    ) -> TemplateResult {
        let result = operation(inputs);
        if !self.is_active() {
            return result;
        }
        let plain: Vec<_> = inputs.iter().map(|input| input.to_value().unwrap_or_default()).collect();
        let plain_result = match &result {
            Ok(value) => value.to_value().map_err(drop),
            Err(_) => Err(()),
        };
        let repeat = |inputs: Vec<Value>| {
            operation(&inputs.into_iter().map(JinjaValue::from).collect::<Vec<_>>()).ok()?.to_value().ok()
        };
        match self.derive(&plain, plain_result, repeat) {
            Ok(marked) if self.has_secret(&marked) => {
                if let Ok(JinjaValue::Scalar(Value::Bytes(bytes))) = &result {
                    self.add_bytes(bytes);
                }
                Ok(result?.with_marks_of(marked))
            }
            _ => result,
        }
    }

    /// The value as a template prints it, with its secret parts marked.
    pub(in crate::template) fn to_text(&self, value: &Value) -> Text {
        match value {
            Value::Text(text) => self.marked(text),
            _ if !self.is_active() || !self.has_secret(value) => value.to_string().into(),
            _ => mark_differences(&value.to_string().into(), &self.with_placeholders(value).to_string()),
        }
    }

    fn with_placeholders(&self, value: &Value) -> Value {
        let mut replace = |scalar: &Value| match scalar {
            _ if !self.is_secret_scalar(scalar) => None,
            Value::Text(text) => Some(replace_ranges(text, &self.marked(text).secret_parts(), PLACEHOLDER).into()),
            _ => Some(PLACEHOLDER.into()),
        };
        value.replace_scalars(&mut replace).unwrap_or_else(|| value.clone())
    }
}

/// Marks the parts of `real` that are not in `repeated`, the same result with placeholders for the secrets.
fn mark_differences(real: &Text, repeated: &str) -> Text {
    let parts = placeholder_ranges(real, repeated).unwrap_or_else(|| {
        let public: HashSet<_> = repeated.lines().collect();
        let start_of = |line: &str| line.as_ptr().addr() - real.as_ptr().addr();
        let range_of = |line: &str| start_of(line)..start_of(line) + line.len();
        real.lines().filter(|line| !public.contains(line)).map(range_of).collect()
    });
    real.clone().with_secret_parts(parts)
}

/// The ranges of `real` that stand where `repeated` has placeholders, if the rest of the two is equal.
fn placeholder_ranges(real: &str, repeated: &str) -> Option<Vec<Range<usize>>> {
    let (head, rest) = repeated.split_once(PLACEHOLDER)?;
    let (middle, tail) = rest.rsplit_once(PLACEHOLDER).map_or((None, rest), |(middle, tail)| (Some(middle), tail));
    let end = head.len() + real.strip_prefix(head)?.strip_suffix(tail)?.len();
    let mut ranges = Vec::new();
    let mut start = head.len();
    for literal in middle.into_iter().flat_map(|middle| middle.split(PLACEHOLDER)).filter(|literal| !literal.is_empty())
    {
        let length = real[start..end].find(literal)?;
        ranges.push(start..start + length);
        start += length + literal.len();
    }
    ranges.push(start..end);
    Some(ranges)
}
