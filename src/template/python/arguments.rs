//! The arguments of a call, and how they are matched to parameters.

use super::Live;
use crate::template::fault::{Fault, Outcome};
use crate::value::{Error, Text};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Live>,
    pub keywords: Vec<(Text, Live)>,
}

impl Arguments {
    /// Fails with the first argument that is undefined.
    pub fn check_defined(&self) -> Outcome<()> {
        let mut all = self.positional.iter().chain(self.keywords.iter().map(|(_, value)| value));
        all.try_for_each(|value| value.defined().map(|_| ()))
    }

    pub fn take_keyword(&mut self, name: &str) -> Option<Live> {
        let at = self.keywords.iter().position(|(keyword, _)| keyword.as_str() == name)?;
        Some(self.keywords.remove(at).1)
    }

    /// The value given for each of the `parameters` of `callee`, which takes no others.
    pub fn bind<const N: usize>(self, callee: &str, parameters: [&str; N]) -> Outcome<[Option<Live>; N]> {
        let (mut values, _) = self.bind_some(callee, &parameters)?;
        Ok(std::array::from_fn(|at| values[at].take()))
    }

    /// As [`Arguments::bind`], for parameters that must all be given.
    pub fn require<const N: usize>(self, callee: &str, parameters: [&str; N]) -> Outcome<[Live; N]> {
        let mut values = self.bind(callee, parameters)?;
        match values.iter().position(Option::is_none) {
            Some(at) => Err(Self::lacking(callee, parameters[at])),
            None => Ok(std::array::from_fn(|at| values[at].take().unwrap_or(Live::NONE))),
        }
    }

    pub fn lacking(callee: &str, parameter: &str) -> Fault {
        Fault::new(format!("`{callee}` needs the argument `{parameter}`"))
    }

    /// The value given for each of the `parameters`, and the arguments left over for a `*` or `**` among them.
    /// Those after a `*` are given only by keyword.
    pub fn bind_some(self, callee: &str, parameters: &[&str]) -> Outcome<(Vec<Option<Live>>, Self)> {
        let by_position = parameters.iter().take_while(|parameter| !parameter.starts_with('*')).count();
        if self.positional.len() > by_position && !parameters.contains(&"*") {
            let given = self.positional.len();
            let plural = if by_position == 1 { "" } else { "s" };
            return Err(Fault::new(format!("`{callee}` takes at most {by_position} argument{plural}, not {given}")));
        }
        let mut positional = self.positional.into_iter();
        let mut values: Vec<_> = positional.by_ref().take(by_position).map(Some).collect();
        values.resize(parameters.len(), None);
        let mut rest = Self { positional: positional.collect(), keywords: Vec::new() };
        for (keyword, value) in self.keywords {
            match parameters.iter().position(|parameter| *parameter == keyword.as_str()) {
                Some(at) if values[at].is_some() => {
                    return Err(Fault::new(format!("`{callee}` was given the argument `{keyword}` twice")));
                }
                Some(at) => values[at] = Some(value),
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
