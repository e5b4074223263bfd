//! JMESPath queries. The library parses them; its own values would sort keys and cost a copy, so they run here.

mod functions;

use itertools::Itertools;
use jmespath::ast::{Ast, Comparator};

use super::{Call, Filter, input};
use crate::template::plugin::limit_items;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["community.general.json_query"], &["expr"], json_query)];

/// Each of them may nest the parser one level deeper.
const MOST_OPERATORS: usize = 200;

fn json_query(value: &Value, call: &Call) -> Result<Value> {
    let query = call.required_text("expr")?;
    if query.matches(['(', '[', '{', '!', '&', '|', '.', '*', '=', '<', '>']).count() > MOST_OPERATORS {
        return Err(Error::new(format!("the query has more than the limit of {MOST_OPERATORS} operators")));
    }
    let tree = jmespath::parse(&with_literals_quoted(query)?)
        .map_err(|error| Error::new(format!("`{query}` is not a valid query: {}", error.reason)))?;
    evaluate(&tree, value)
}

/// Python's JMESPath takes what stands in backticks as text if it is not JSON, and many playbooks rely on that.
fn with_literals_quoted(query: &str) -> Result<String> {
    let tokens = PythonRegex::new(r#"(?s)'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|`((?:\\.|[^`])*)`|."#, RegexFlags::default())?;
    let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(&text.replace("\\`", "`")).is_ok();
    let quoted = tokens.find_all(query)?.into_iter().map(|token| match token.get(1).map(|literal| literal.as_str()) {
        Some(literal) if !is_json(literal) => format!("`\"{}\"`", literal.trim_start()),
        _ => token[0].to_owned(),
    });
    Ok(quoted.collect())
}

/// Unlike in Python, 0 is true.
fn is_true(value: &Value) -> bool {
    value.as_float().is_some() || value.is_truthy()
}

fn evaluate(tree: &Ast, current: &Value) -> Result<Value> {
    let of = |tree| evaluate(tree, current);
    Ok(match tree {
        Ast::Identity { .. } => current.clone(),
        Ast::Literal { value, .. } => serde_json::to_value(&**value).unwrap_or_default().into(),
        Ast::Field { name, .. } => current.get(name).into(),
        Ast::Index { idx, .. } => current.as_list().and_then(|items| input::at(items, (*idx).into())).into(),
        Ast::Slice { step: 0, .. } => return Err(Error::new("the step of a slice cannot be 0")),
        Ast::Slice { start, stop, step, .. } => {
            current.as_list().map(|items| slice(items, *start, *stop, *step)).into()
        }
        Ast::Subexpr { lhs, rhs, .. } => evaluate(rhs, &of(lhs)?)?,
        Ast::Projection { lhs, rhs, .. } => match of(lhs)? {
            Value::List(items) => {
                items.iter().map(|item| evaluate(rhs, item)).filter_ok(|item| !item.is_null()).collect::<Result<_>>()?
            }
            _ => Value::Null,
        },
        Ast::ObjectValues { node, .. } => of(node)?.as_map().map(|map| Value::from_iter(map.values())).into(),
        Ast::Flatten { node, .. } => {
            let flat = of(node)?.as_list().map(|items| super::lists::flattened(items, 1, false));
            limit_items(flat.as_ref().map_or(0, Vec::len))?;
            flat.into()
        }
        Ast::Condition { predicate, then, .. } => is_true(&of(predicate)?).then(|| of(then)).transpose()?.into(),
        Ast::Comparison { comparator, lhs, rhs, .. } => compare(comparator, &of(lhs)?, &of(rhs)?)?,
        Ast::Not { node, .. } => (!is_true(&of(node)?)).into(),
        Ast::And { lhs, rhs, .. } => of(lhs).and_then(|left| if is_true(&left) { of(rhs) } else { Ok(left) })?,
        Ast::Or { lhs, rhs, .. } => of(lhs).and_then(|left| if is_true(&left) { Ok(left) } else { of(rhs) })?,
        Ast::MultiList { .. } | Ast::MultiHash { .. } if current.is_null() => Value::Null,
        Ast::MultiList { elements, .. } => elements.iter().map(of).collect::<Result<_>>()?,
        Ast::MultiHash { elements, .. } => {
            elements.iter().map(|entry| Ok((&entry.key, of(&entry.value)?))).collect::<Result<Map>>()?.into()
        }
        Ast::Function { name, args, .. } => functions::call(name, args, current)?,
        Ast::Expref { .. } => return Err(Error::new("`&` belongs only in `map`, `sort_by`, `min_by` and `max_by`")),
    })
}

fn slice(items: &[Value], start: Option<i32>, stop: Option<i32>, step: i32) -> Value {
    let length = items.len() as i64;
    // Going backwards, the bounds are counted from the other end.
    let position = |bound: i32| {
        let at = i64::from(bound) + if bound < 0 { length } else { 0 };
        (if step > 0 { at } else { length - 1 - at }).clamp(0, length) as usize
    };
    let taken = (start.map_or(0, position)..stop.map_or(items.len(), position)).step_by(step.unsigned_abs() as usize);
    taken.map(|at| &items[if step > 0 { at } else { items.len() - 1 - at }]).collect()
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
