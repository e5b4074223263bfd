//! The filters and tests that need undefined values, laziness, or other filters and tests by name.

use std::sync::Arc;

use super::run::Run;
use crate::template::fault::{Fault, Outcome};
use crate::template::python::{self, Arguments, Dict, Live, Step};
use crate::template::registry::Kind;
use crate::value::{Error, ErrorKind, Value};

pub struct Builtin {
    pub names: &'static [&'static str],
    pub(super) run: fn(&Run, Live, Arguments) -> Outcome,
}

const fn builtin(names: &'static [&'static str], run: fn(&Run, Live, Arguments) -> Outcome) -> Builtin {
    Builtin { names, run }
}

/// One that takes no arguments.
macro_rules! simple {
    ($($name:literal)|+, |$run:pat_param, $input:ident| $result:expr) => {
        builtin(&[$($name),+], |$run, $input, arguments| {
            arguments.bind([$($name),+][0], [])?;
            Ok($result.into())
        })
    };
}

pub const FILTERS: &[Builtin] = &[
    builtin(&["default", "d"], default),
    builtin(&["mandatory"], mandatory),
    builtin(&["ternary"], ternary),
    builtin(&["map"], map),
    builtin(&["select"], |run, input, arguments| select(run, &input, &[], arguments, true)),
    builtin(&["reject"], |run, input, arguments| select(run, &input, &[], arguments, false)),
    builtin(&["selectattr"], |run, input, mut arguments| {
        select(run, &input, &take_path(&mut arguments)?, arguments, true)
    }),
    builtin(&["rejectattr"], |run, input, mut arguments| {
        select(run, &input, &take_path(&mut arguments)?, arguments, false)
    }),
    builtin(&["attr"], attr),
    builtin(&["extract"], extract),
    builtin(&["dict2items"], dict2items),
    builtin(&["format"], format),
    simple!("first", |_, input| end(&input, "first", 0)?),
    simple!("last", |_, input| end(&input, "last", -1)?),
    simple!("length" | "count", |_, input| input.len()?),
    simple!("list", |_, input| list(&input)?),
    simple!("items", |_, input| input.dict()?.pairs()),
    simple!("string", |_, input| input.to_text()?),
    simple!("type_debug", |_, input| input.type_name()),
];

pub const TESTS: &[Builtin] = &[
    simple!("defined", |_, input| input.is_defined()?),
    simple!("undefined", |_, input| !input.is_defined()?),
    simple!("callable", |_, input| matches!(input.defined()?, Live::Object(object) if object.is_callable())),
    simple!("filter", |run, input| knows(run, Kind::Filter, &input)?),
    simple!("test", |run, input| knows(run, Kind::Test, &input)?),
    simple!("mapping", |_, input| matches!(input.defined()?, Live::Dict(_))),
    simple!("iterable", |_, input| has_items(&input)?),
    simple!("sequence", |_, input| has_items(&input)?),
    simple!("escaped", |run, input| run.is_markup(input.defined()?)),
    simple!("vault_encrypted", |run, input| input
        .defined()?
        .as_text()
        .is_some_and(|text| run.frame.has_decrypted(text))),
    builtin(&["sameas"], same_as),
];

fn default(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [fallback, replaces_false] = arguments.bind("default", ["default_value", "boolean"])?;
    let is_kept =
        input.is_defined()? && (!replaces_false.map_or(Ok(false), |flag| flag.is_true())? || input.is_true()?);
    Ok(if is_kept { input } else { fallback.unwrap_or("".into()) })
}

fn mandatory(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [message] = arguments.bind("mandatory", ["msg"])?;
    if input.is_defined()? {
        return Ok(input);
    }
    match (message.filter(|message| !message.is_none()), input) {
        (Some(message), _) => Err(Fault::new(message.to_text()?.as_str())),
        (None, Live::Fault(fault)) => {
            Err(Error::from(fault).context("a mandatory value is missing").with_kind(ErrorKind::Other).into())
        }
        (None, _) => Err(Fault::new("a mandatory value is missing")),
    }
}

fn ternary(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    match arguments.bind("ternary", ["true_val", "false_val", "none_val"])? {
        [Some(_), Some(_), Some(if_none)] if input.is_none() && !if_none.is_none() => Ok(if_none),
        [Some(if_true), Some(if_false), _] => Ok(if input.is_true()? { if_true } else { if_false }),
        [None, ..] => Err(Arguments::lacking("ternary", "true_val")),
        _ => Err(Arguments::lacking("ternary", "false_val")),
    }
}

/// The steps that an `attribute` argument names: `spec.ports.0`.
fn path(attribute: &Live) -> Outcome<Vec<Step>> {
    let Some(text) = attribute.as_text() else { return Ok(vec![Step::item(attribute.to_key()?)]) };
    Ok(text.split('.').map(|key| key.parse::<u64>().map_or_else(|_| Step::item(key), Step::item)).collect())
}

fn take_path(arguments: &mut Arguments) -> Outcome<Vec<Step>> {
    path(&take_first(arguments).ok_or_else(|| Fault::new("the name of an attribute is missing"))?)
}

fn take_first(arguments: &mut Arguments) -> Option<Live> {
    (!arguments.positional.is_empty()).then(|| arguments.positional.remove(0))
}

/// Anything false counts as having no items.
fn items(input: &Live) -> Outcome<Vec<Live>> {
    if input.is_true()? { input.items() } else { Ok(Vec::new()) }
}

fn map(run: &Run, input: Live, mut arguments: Arguments) -> Outcome {
    if let Some(name) = take_first(&mut arguments) {
        let filter = run.frame.scope.templar().plugin(Kind::Filter, name.text()?)?;
        return items(&input)?.into_iter().map(|item| run.apply_found(filter, item, arguments.clone())).collect();
    }
    let [attribute, fallback] = arguments.bind("map", ["attribute", "default"])?;
    let steps = path(&attribute.ok_or_else(|| Fault::new("`map` needs the name of a filter, or `attribute=`"))?)?;
    let fallback = fallback.filter(|fallback| !fallback.is_none());
    let reach = |item| match (python::follow(None, item, &steps), &fallback) {
        (found, Some(fallback)) if !found.is_defined()? => Ok(fallback.clone()),
        (Live::Fault(fault), _) => Ok(Live::Fault(fault.at(run.latest_site()))),
        (found, _) => Ok(found),
    };
    items(&input)?.into_iter().map(reach).collect()
}

fn select(run: &Run, input: &Live, steps: &[Step], mut arguments: Arguments, wanted: bool) -> Outcome {
    let find = |name: Live| Ok::<_, Fault>(run.frame.scope.templar().plugin(Kind::Test, name.text()?)?);
    let test = take_first(&mut arguments).map(find).transpose()?;
    let mut kept = Vec::new();
    for item in items(input)? {
        let subject = python::follow(None, item.clone(), steps);
        let verdict = if let Some(test) = test { run.apply_found(test, subject, arguments.clone())? } else { subject };
        if verdict.is_true()? == wanted {
            kept.push(item);
        }
    }
    Ok(kept.into_iter().collect())
}

fn attr(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [name] = arguments.require("attr", ["name"])?;
    let name = name.text()?;
    let missing =
        || Fault::undefined(format!("`attr` finds no attribute `{name}` in {}; it never reads a key", input.kind()));
    input.defined()?.attribute(name).ok_or_else(missing)
}

fn extract(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [container, more] = arguments.bind("extract", ["container", "morekeys"])?;
    let container = container.ok_or_else(|| Arguments::lacking("extract", "container"))?;
    let more = match more.filter(|more| !more.is_none()) {
        Some(Live::List(keys)) => keys.items()?,
        key => key.into_iter().collect(),
    };
    let steps = [input].iter().chain(&more).map(|key| key.to_key().map(Step::item)).collect::<Outcome<Vec<_>>>()?;
    Ok(python::follow(None, container, &steps))
}

fn dict2items(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [key_name, value_name] = arguments.bind("dict2items", ["key_name", "value_name"])?;
    let name = |given: Option<Live>, usual: &str| given.map_or_else(|| Ok(usual.into()), |given| given.to_key());
    let (key_name, value_name) = (name(key_name, "key")?, name(value_name, "value")?);
    let item = |(key, value): (Value, Live)| Dict::of([(key_name.clone(), key.into()), (value_name.clone(), value)]);
    Ok(input.dict()?.entries().into_iter().map(item).collect())
}

fn format(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let values = match (arguments.positional.is_empty(), arguments.keywords.is_empty()) {
        (_, true) => Live::tuple(arguments.positional),
        (true, _) => Dict::of(arguments.into_entries("format")?),
        _ => return Err(Fault::new("`format` takes its values by position or by keyword, but not both")),
    };
    python::percent(&input.to_text()?, &values)
}

fn end(input: &Live, name: &str, index: i64) -> Outcome {
    let sequence = match input {
        Live::List(_) | Live::Scalar(Value::Text(_)) => input.clone(),
        other => other.items()?.into_iter().collect(),
    };
    sequence
        .item(&index.into())
        .ok_or_else(|| Fault::undefined(format!("there is no {name} item: {} is empty", input.kind())))
}

fn list(input: &Live) -> Outcome {
    input.same_items().map_or_else(|| Ok(input.items()?.into_iter().collect()), Ok)
}

fn knows(run: &Run, kind: Kind, name: &Live) -> Outcome<bool> {
    Ok(name.defined()?.as_text().is_some_and(|name| run.frame.scope.templar().plugin(kind, name).is_ok()))
}

fn has_items(input: &Live) -> Outcome<bool> {
    Ok(matches!(
        input.defined()?,
        Live::List(_) | Live::Dict(_) | Live::Blank | Live::Scalar(Value::Text(_) | Value::Bytes(_))
    ))
}

fn same_as(_: &Run, input: Live, arguments: Arguments) -> Outcome {
    let [other] = arguments.require("sameas", ["other"])?;
    Ok(match (input.defined()?, other.defined()?) {
        (Live::List(a), Live::List(b)) => Arc::ptr_eq(a, b),
        (Live::Dict(a), Live::Dict(b)) => Arc::ptr_eq(a, b),
        (a, b) => a.type_name() == b.type_name() && python::equal(a, b)?,
    }
    .into())
}
