//! Calls of functions, filters, tests and lookups.

use std::sync::atomic::Ordering::Relaxed;

use minijinja::State;

use super::hooks::{MacroArguments, export, import};
use super::run::Run;
use crate::template::fault::{Fault, Outcome};
use crate::template::limits::{self, Nesting};
use crate::template::python::{Arguments, Export, Live, Object};
use crate::template::registry::{Kind, Plugin, short_name};
use crate::template::{Call, Function, Lookup, Scope};
use crate::value::{Error, Map, Text, Value};

/// The filters whose results are lists of tuples in Python, which a plain value cannot say.
const TUPLE_MAKERS: &[&str] =
    &["combinations", "dictsort", "groupby", "permutations", "product", "subelements", "zip", "zip_longest"];

/// The filters that hand on the items of their input. A template may change these, and expect to see that in the input.
const REARRANGERS: &[&str] = &["batch", "dictsort", "groupby", "max", "min", "reverse", "sort", "unique", "zip"];
/// The tests that are false of anything but a scalar, so that a collection need not be rendered for them.
const SCALAR_TESTS: &[&str] = &["boolean", "false", "float", "integer", "none", "number", "string", "true"];

impl Run {
    pub(super) fn call(&self, state: &mut State, callee: &Live, arguments: Arguments) -> Outcome {
        let object =
            if let Live::Object(object) = callee { &**object } else { return Err(callee.is_not("a function")) };
        // Only a macro can tell that an argument is undefined.
        if !matches!(object, Object::Foreign(_)) {
            arguments.check_defined()?;
        }
        match object {
            Object::Function(global) => (global.1)(self, arguments),
            Object::Method(Live::Object(holder), "changed") if let Object::Foreign(repetition) = &**holder => {
                let changed = repetition.call_method(state, "changed", &[export(Live::tuple(arguments.positional))]);
                changed.map(|changed| import(&changed)).map_err(|error| Fault::new(error.to_string()))
            }
            Object::Method(holder, name) => holder.call_method(name, arguments),
            Object::Joiner { separator, is_used } => {
                arguments.bind("joiner", [])?;
                Ok(if is_used.swap(true, Relaxed) { separator.clone() } else { "".into() })
            }
            Object::Foreign(declared) if object.is_callable() => {
                self.capture(|| declared.call(state, &[minijinja::Value::from_object(MacroArguments(arguments))]))
            }
            _ => Err(callee.is_not("a function")),
        }
    }

    /// Applies a filter or a test. What is undefined in its input or arguments comes out as its result.
    pub(super) fn apply(&self, kind: Kind, name: &str, input: Live, arguments: Arguments) -> Outcome {
        self.apply_found(self.frame.scope.templar().plugin(kind, name)?, input, arguments)
    }

    pub(super) fn apply_found(&self, plugin: Plugin, input: Live, arguments: Arguments) -> Outcome {
        match plugin {
            Plugin::Builtin(builtin) => (builtin.run)(self, input, arguments),
            Plugin::Filter(filter) => self.filter(filter, input, arguments),
            Plugin::Test(test)
                if !matches!(input, Live::Scalar(_)) && SCALAR_TESTS.contains(&short_name(test.names[0])) =>
            {
                input.defined().map(|_| false.into())
            }
            Plugin::Test(test) => self.run_plain(test, &input, arguments, &mut Export::for_plugin()).map(Live::from),
        }
        .or_else(Fault::pass_on)
    }

    fn filter(&self, filter: &Function<Value>, input: Live, arguments: Arguments) -> Outcome {
        let name = short_name(filter.names[0]);
        if matches!(name, "escape" | "e") && self.is_markup(&input) {
            return Ok(input);
        }
        // Python draws an index, so a range that is too long to list need not be.
        if let (Live::List(range), "random") = (&input, name)
            && range.checked_len().is_err()
        {
            let index = self.filter(filter, range.len().into(), arguments)?.integer()?;
            return Ok(range.get(index as usize).unwrap_or(Live::NONE));
        }
        let mut export = Export::for_plugin();
        if REARRANGERS.contains(&name) {
            export.track_members(&input);
        }
        let result = self.run_plain(filter, &input, arguments, &mut export)?;
        if export.has_met_omit && name.starts_with("to_") {
            return Err(Fault::new(format!("`{name}` cannot write `omit`")));
        }
        Ok(match &result {
            Value::Text(text) if matches!(name, "escape" | "e" | "forceescape" | "safe") => {
                let markup = Text::from(text.as_str());
                self.markup.lock().insert(markup.as_ptr().addr(), markup.clone());
                markup.into()
            }
            Value::Text(text) => limits::check_text(text.len()).map(|()| export.result(result.clone()))?,
            Value::List(rows) if TUPLE_MAKERS.contains(&name) => {
                let row = |row: &Value| Live::tuple(row.as_items().iter().map(|item| export.result(item.clone())));
                rows.iter().map(row).collect()
            }
            _ => export.result(result),
        })
    }

    pub(super) fn is_markup(&self, value: &Live) -> bool {
        value.as_text().is_some_and(|text| self.markup.lock().contains_key(&text.as_ptr().addr()))
    }

    fn run_plain<T>(
        &self,
        function: &Function<T>,
        input: &Live,
        arguments: Arguments,
        export: &mut Export,
    ) -> Outcome<T> {
        let name = short_name(function.names[0]);
        let (values, rest) = arguments.bind_some(name, function.parameters)?;
        let input = export.value(input)?;
        let given =
            function.parameters.iter().zip(values).filter_map(|(name, value)| Some((Text::from(*name), value?)));
        let call =
            plain_call(function.names[0], &self.frame.scope, given.chain(rest.keywords), &rest.positional, export)?;
        Ok((function.run)(&input, &call).map_err(|error| error.context(format!("`{name}` failed")))?)
    }

    /// `lookup()`, or with `is_query` `query()`.
    pub(super) fn lookup(&self, mut arguments: Arguments, is_query: bool) -> Outcome {
        if arguments.positional.is_empty() {
            return Err(Arguments::lacking("lookup", "name"));
        }
        let (scope, name) = (&self.frame.scope, arguments.positional.remove(0));
        let lookup = scope.templar().lookup(name.text()?)?;
        let wants_list = arguments.take_keyword("wantlist").map_or(Ok(false), |flag| flag.is_true())? || is_query;
        let errors = arguments.take_keyword("errors").unwrap_or("strict".into());
        let errors = errors.text()?.as_str();
        if !matches!(errors, "strict" | "warn" | "ignore") {
            return Err(Fault::new(format!("`errors` must be `strict`, `warn` or `ignore`, not `{errors}`")));
        }
        let results = match run_lookup(scope, lookup, arguments) {
            Err(fault) if errors != "strict" && !fault.is_undefined() => {
                if errors == "warn" {
                    crate::template::Lookahead::spoil_current()?;
                    scope.controller().warn(fault.to_string(), &self.latest_site().place());
                }
                return Ok(if wants_list { Live::from_iter([] as [Live; 0]) } else { Live::NONE });
            }
            results => results?,
        };
        Ok(match results.as_slice() {
            [only] if !wants_list => only.clone(),
            [_, ..] if !wants_list && results.iter().all(|result| result.as_str().is_some()) => {
                itertools::join(&results, ",").into()
            }
            _ => Value::from(results),
        }
        .into())
    }
}

pub fn run_lookup(scope: &Scope, lookup: &Lookup, arguments: Arguments) -> Outcome<Vec<Value>> {
    let _level = Nesting::Variables.enter()?;
    let name = short_name(lookup.names[0]);
    if !crate::template::lookups::keeps_to_the_project(lookup) {
        crate::template::Lookahead::spoil_current()?;
    }
    let is_known = |keyword: &str| lookup.options.iter().any(|option| [keyword, "**"].contains(option));
    if let Some((unknown, _)) = arguments.keywords.iter().find(|(keyword, _)| !is_known(keyword)) {
        let error = Error::new(format!("the lookup `{name}` has no option `{unknown}`"));
        return Err(error.suggest(unknown, lookup.options).into());
    }
    let is_given = |value: &Live| !matches!(value, Live::Omit);
    let terms: Vec<_> = arguments.positional.into_iter().filter(is_given).collect();
    let options = arguments.keywords.into_iter().filter(|(_, value)| is_given(value));
    let call = plain_call(lookup.names[0], scope, options, &terms, &mut Export::default())?;
    // A template or a variable that it rendered has a place of its own, and needs no more said.
    let named = |error: Error| {
        if error.location.is_some() { error } else { error.context(format!("the lookup `{name}` failed")) }
    };
    Ok((lookup.run)(&call).map_err(named)?)
}

fn plain_call<'a>(
    name: &'static str,
    scope: &'a Scope,
    named: impl Iterator<Item = (Text, Live)>,
    rest: &[Live],
    export: &mut Export,
) -> Outcome<Call<'a>> {
    let named = named.map(|(name, value)| Ok((name, export.value(&value)?))).collect::<Outcome<Map>>()?;
    Ok(Call { name, scope, named, rest: rest.iter().map(|value| export.value(value)).collect::<Outcome<_>>()? })
}
