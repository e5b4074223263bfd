//! The built-in functions of JMESPath.

use itertools::Itertools;
use jmespath::ast::Ast;

use super::evaluate;
use crate::template::filters::input::{self, type_error};
use crate::template::filters::numbers::{add, parse_integer, to_float, truncate_to_integer};
use crate::value::{Error, Map, Result, Value, json};

pub(super) fn call(name: &str, arguments: &[Ast], current: &Value) -> Result<Value> {
    match (name, arguments) {
        ("map", [Ast::Expref { ast, .. }, list])
        | ("sort_by" | "min_by" | "max_by", [list, Ast::Expref { ast, .. }]) => {
            call_with_key(name, &evaluate(list, current)?, |item| evaluate(ast, item))
        }
        _ => call_with_values(name, &arguments.iter().map(|tree| evaluate(tree, current)).collect::<Result<Vec<_>>>()?),
    }
    .map_err(|error| error.context(format!("`{name}()` in the query")))
}

fn call_with_key(name: &str, list: &Value, key: impl Fn(&Value) -> Result<Value>) -> Result<Value> {
    let pairs: Vec<_> = input::list(list)?.iter().map(|item| key(item).map(|key| (key, item))).try_collect()?;
    if name == "map" {
        return Ok(pairs.into_iter().map(|(key, _)| key).collect());
    }
    if let Some((key, _)) = pairs.iter().find(|(key, _)| key.as_float().is_none() && key.as_str().is_none()) {
        return Err(type_error("numbers or text", key));
    }
    let mut sorted = Value::sort_keyed(pairs, name.starts_with("max"))?.into_iter().map(|(_, item)| item);
    Ok(if name.starts_with("sort") { sorted.collect() } else { sorted.next().into() })
}

fn call_with_values(name: &str, arguments: &[Value]) -> Result<Value> {
    use Value::{Float, Int, List, Text};
    let sum = |items: &[Value]| items.iter().try_fold(Int(0), add);
    Ok(match (name, arguments) {
        ("abs", [Int(number)]) => number.saturating_abs().into(),
        ("abs", [Float(number)]) => number.abs().into(),
        ("ceil" | "floor", [whole @ Int(_)]) => whole.clone(),
        ("ceil", [Float(number)]) => truncate_to_integer(number.ceil())?.into(),
        ("floor", [Float(number)]) => truncate_to_integer(number.floor())?.into(),
        ("sum", [List(items)]) => sum(items)?,
        ("avg", [List(items)]) if items.is_empty() => Value::Null,
        ("avg", [List(items)]) => (input::number(&sum(items)?)? / items.len() as f64).into(),
        ("min" | "max" | "sort", [list]) => call_with_key(name, list, |item| Ok(item.clone()))?,
        ("contains", [whole @ (List(_) | Text(_)), part]) => input::contains(whole, part)?.into(),
        ("starts_with", [Text(text), Text(start)]) => text.starts_with(start.as_str()).into(),
        ("ends_with", [Text(text), Text(end)]) => text.ends_with(end.as_str()).into(),
        ("join", [Text(glue), List(items)]) => {
            items.iter().map(input::text).process_results(|mut parts| parts.join(glue))?.into()
        }
        ("keys", [Value::Map(map)]) => map.keys().collect(),
        ("values", [Value::Map(map)]) => map.values().collect(),
        ("length", [whole]) => input::items(whole)?.len().into(),
        ("merge", [_, ..]) => arguments.iter().map(input::mapping).flatten_ok().collect::<Result<Map>>()?.into(),
        ("not_null", [_, ..]) => arguments.iter().find(|value| !value.is_null()).into(),
        ("reverse", [Text(text)]) => text.chars().rev().collect::<String>().into(),
        ("reverse", [List(items)]) => items.iter().rev().collect(),
        ("to_array", [same @ List(_)])
        | ("to_string", [same @ Text(_)])
        | ("to_number", [same @ (Int(_) | Float(_))]) => same.clone(),
        ("to_array", [single]) => vec![single].into(),
        ("to_string", [value]) => {
            let separators = Some((",".to_owned(), ":".to_owned()));
            json::dump(value, &json::JsonStyle { separators, ensure_ascii: true, ..json::JsonStyle::default() }).into()
        }
        ("to_number", [value @ Text(text)]) => parse_integer(text, 10).map_or_else(|| to_float(value).into(), Int),
        ("to_number", [_]) => Value::Null,
        ("type", [value]) => type_name(value).into(),
        _ => {
            let kinds = arguments.iter().map(Value::kind).join(", ");
            return Err(Error::new(format!("there is no function of that name for these arguments ({kinds})")));
        }
    })
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) | Value::Float(_) => "number",
        Value::List(_) => "array",
        Value::Map(_) => "object",
        _ => "string",
    }
}
