//! The `json_query` filter.
//!
//! The `jmespath` crate only parses a query. Evaluation is implemented here, because converting to the crate's own
//! values would sort the keys and copy the data.

mod functions;

use itertools::Itertools;
use jmespath::ast::{Ast, Comparator};

use super::{Filter, PluginCall, input};
use crate::template::plugin::check_result_items;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["community.general.json_query"], &["expr"], json_query)];

/// Limits the parser's recursion, since each operator may nest it one level deeper.
const MAX_OPERATORS: usize = 200;

fn json_query(value: &Value, call: &PluginCall) -> Result<Value> {
    let query = call.required_text("expr")?;
    if query.matches(['(', '[', '{', '!', '&', '|', '.', '*', '=', '<', '>']).count() > MAX_OPERATORS {
        return Err(Error::new(format!("the query has more than the limit of {MAX_OPERATORS} operators")));
    }
    let tree = jmespath::parse(&quote_bare_literals(query)?)
        .map_err(|error| Error::new(format!("`{query}` is not a valid query: {}", error.reason)))?;
    evaluate(&tree, value)
}

/// Quotes each literal in backticks that is not valid JSON. Python's JMESPath treats such a literal as text, and many
/// playbooks rely on that.
fn quote_bare_literals(query: &str) -> Result<String> {
    let tokens = PythonRegex::new(r#"(?s)'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|`((?:\\.|[^`])*)`|."#, RegexFlags::default())?;
    let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(&text.replace("\\`", "`")).is_ok();
    let quoted = tokens.find_all(query)?.into_iter().map(|token| match token.get(1).map(|literal| literal.as_str()) {
        Some(literal) if !is_json(literal) => format!("`\"{}\"`", literal.trim_start()),
        _ => token[0].to_owned(),
    });
    Ok(quoted.collect())
}

/// Truthiness in JMESPath. Unlike in Python, 0 is true.
fn is_true(value: &Value) -> bool {
    value.as_float().is_some() || value.is_truthy()
}

fn evaluate(tree: &Ast, current: &Value) -> Result<Value> {
    let eval = |tree| evaluate(tree, current);
    Ok(match tree {
        Ast::Identity { .. } => current.clone(),
        Ast::Literal { value, .. } => serde_json::to_value(&**value).unwrap_or_default().into(),
        Ast::Field { name, .. } => current.get(name).into(),
        Ast::Index { idx, .. } => current.as_list().and_then(|items| input::item_at(items, (*idx).into())).into(),
        Ast::Slice { step: 0, .. } => return Err(Error::new("the step of a slice cannot be 0")),
        Ast::Slice { start, stop, step, .. } => {
            current.as_list().map(|items| slice(items, *start, *stop, *step)).into()
        }
        Ast::Subexpr { lhs, rhs, .. } => evaluate(rhs, &eval(lhs)?)?,
        Ast::Projection { lhs, rhs, .. } => match eval(lhs)? {
            Value::List(items) => {
                items.iter().map(|item| evaluate(rhs, item)).filter_ok(|item| !item.is_null()).collect::<Result<_>>()?
            }
            _ => Value::Null,
        },
        Ast::ObjectValues { node, .. } => eval(node)?.as_map().map(|map| Value::from_iter(map.values())).into(),
        Ast::Flatten { node, .. } => {
            let flat = eval(node)?.as_list().map(|items| super::lists::flattened(items, 1, false));
            check_result_items(flat.as_ref().map_or(0, Vec::len))?;
            flat.into()
        }
        Ast::Condition { predicate, then, .. } => is_true(&eval(predicate)?).then(|| eval(then)).transpose()?.into(),
        Ast::Comparison { comparator, lhs, rhs, .. } => compare(comparator, &eval(lhs)?, &eval(rhs)?)?,
        Ast::Not { node, .. } => (!is_true(&eval(node)?)).into(),
        Ast::And { lhs, rhs, .. } => eval(lhs).and_then(|left| if is_true(&left) { eval(rhs) } else { Ok(left) })?,
        Ast::Or { lhs, rhs, .. } => eval(lhs).and_then(|left| if is_true(&left) { Ok(left) } else { eval(rhs) })?,
        Ast::MultiList { .. } | Ast::MultiHash { .. } if current.is_null() => Value::Null,
        Ast::MultiList { elements, .. } => elements.iter().map(eval).collect::<Result<_>>()?,
        Ast::MultiHash { elements, .. } => {
            elements.iter().map(|entry| Ok((&entry.key, eval(&entry.value)?))).collect::<Result<Map>>()?.into()
        }
        Ast::Function { name, args, .. } => functions::call(name, args, current)?,
        Ast::Expref { .. } => return Err(Error::new("`&` belongs only in `map`, `sort_by`, `min_by` and `max_by`")),
    })
}

fn slice(items: &[Value], start: Option<i32>, stop: Option<i32>, step: i32) -> Value {
    let length = items.len() as i64;
    // With a negative step, positions are counted from the end of the list.
    let position = |bound: i32| {
        let index = i64::from(bound) + if bound < 0 { length } else { 0 };
        (if step > 0 { index } else { length - 1 - index }).clamp(0, length) as usize
    };
    let taken = (start.map_or(0, position)..stop.map_or(items.len(), position)).step_by(step.unsigned_abs() as usize);
    taken.map(|index| &items[if step > 0 { index } else { items.len() - 1 - index }]).collect()
}

fn compare(comparator: &Comparator, left: &Value, right: &Value) -> Result<Value> {
    let has_order = |value: &Value| value.as_float().is_some() || value.as_str().is_some();
    Ok(match comparator {
        Comparator::Equal => (left == right).into(),
        Comparator::NotEqual => (left != right).into(),
        _ if !has_order(left) || !has_order(right) => Value::Null,
        Comparator::LessThan => left.try_compare(right)?.is_lt().into(),
        Comparator::LessThanEqual => left.try_compare(right)?.is_le().into(),
        Comparator::GreaterThan => left.try_compare(right)?.is_gt().into(),
        Comparator::GreaterThanEqual => left.try_compare(right)?.is_ge().into(),
    })
}
