//! The arguments of a call, and how they are matched to parameters.

use super::JinjaValue;
use crate::template::error::{TemplateError, TemplateResult};
use crate::value::{Error, Text};

#[derive(Clone, Default)]
pub(crate) struct CallArguments {
    pub positional: Vec<JinjaValue>,
    pub keywords: Vec<(Text, JinjaValue)>,
}

impl CallArguments {
    /// Fails with the first argument that is undefined.
    pub(crate) fn check_defined(&self) -> TemplateResult<()> {
        let mut all = self.positional.iter().chain(self.keywords.iter().map(|(_, value)| value));
        all.try_for_each(|value| value.require_defined().map(|_| ()))
    }

    pub(crate) fn take_keyword(&mut self, name: &str) -> Option<JinjaValue> {
        let index = self.keywords.iter().position(|(keyword, _)| keyword.as_str() == name)?;
        Some(self.keywords.remove(index).1)
    }

    /// Returns the value given for each of the `parameters` of `callee`, and fails on any other argument.
    pub(crate) fn bind<const N: usize>(
        self,
        callee: &str,
        parameters: [&str; N],
    ) -> TemplateResult<[Option<JinjaValue>; N]> {
        let (mut values, _) = self.bind_with_rest(callee, &parameters)?;
        Ok(std::array::from_fn(|index| values[index].take()))
    }

    /// Like [`Self::bind`], for parameters that must all be given.
    pub(crate) fn bind_required<const N: usize>(
        self,
        callee: &str,
        parameters: [&str; N],
    ) -> TemplateResult<[JinjaValue; N]> {
        let mut values = self.bind(callee, parameters)?;
        match values.iter().position(Option::is_none) {
            Some(index) => Err(Self::missing_error(callee, parameters[index])),
            None => Ok(std::array::from_fn(|index| values[index].take().unwrap_or(JinjaValue::NONE))),
        }
    }

    pub(crate) fn missing_error(callee: &str, parameter: &str) -> TemplateError {
        TemplateError::new(format!("`{callee}` needs the argument `{parameter}`"))
    }

    /// Returns the value given for each of the `parameters`, and the remaining arguments if `parameters` has a `*` or
    /// `**`. Parameters after a `*` can be given only by keyword.
    pub(crate) fn bind_with_rest(
        self,
        callee: &str,
        parameters: &[&str],
    ) -> TemplateResult<(Vec<Option<JinjaValue>>, Self)> {
        let by_position = parameters.iter().take_while(|parameter| !parameter.starts_with('*')).count();
        if self.positional.len() > by_position && !parameters.contains(&"*") {
            let given = self.positional.len();
            let plural = if by_position == 1 { "" } else { "s" };
            return Err(TemplateError::new(format!(
                "`{callee}` takes at most {by_position} argument{plural}, not {given}"
            )));
        }
        let mut positional = self.positional.into_iter();
        let mut values: Vec<_> = positional.by_ref().take(by_position).map(Some).collect();
        values.resize(parameters.len(), None);
        let mut rest = Self { positional: positional.collect(), keywords: Vec::new() };
        for (keyword, value) in self.keywords {
            match parameters.iter().position(|parameter| *parameter == keyword.as_str()) {
                Some(index) if values[index].is_some() => {
                    return Err(TemplateError::new(format!("`{callee}` was given the argument `{keyword}` twice")));
                }
                Some(index) => values[index] = Some(value),
                None if parameters.contains(&"**") => rest.keywords.push((keyword, value)),
                None => {
                    let error = Error::new(format!("`{callee}` has no argument `{keyword}`"));
                    return Err(error
                        .suggest(&keyword, parameters.iter().filter(|name| !name.starts_with('*')))
                        .into());
                }
            }
        }
        Ok((values, rest))
    }
}
