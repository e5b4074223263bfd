//! Lookups that make a loop's items out of lists and mappings.

use itertools::Itertools;

use super::{Call, Lookup};
use crate::map;
use crate::template::filters::input;
use crate::template::filters::lists::{Lists, cartesian, elements, flattened, with_subelements, zipped};
use crate::template::filters::random::Random;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.list"], &[], |call| Ok(call.rest.clone())),
    Lookup::new(&["ansible.builtin.items"], &[], |call| Ok(flattened(&call.rest, 1, false))),
    Lookup::new(&["community.general.flattened"], &[], |call| Ok(flattened(&call.rest, usize::MAX, false))),
    Lookup::new(&["ansible.builtin.indexed_items"], &[], indexed_items),
    Lookup::new(&["ansible.builtin.dict"], &[], dict),
    Lookup::new(&["ansible.builtin.nested"], &[], nested),
    Lookup::new(&["community.general.cartesian"], &[], |call| cartesian(&operands(call)?).map(spread)),
    Lookup::new(&["ansible.builtin.together"], &[], |call| Ok(spread(zipped(&operands(call)?, &Value::Null)))),
    Lookup::new(&["ansible.builtin.subelements"], &["skip_missing"], subelements),
    Lookup::new(&["ansible.builtin.random_choice"], &[], random_choice),
];

fn indexed_items(call: &Call) -> Result<Vec<Value>> {
    Ok(flattened(&call.rest, 1, false).into_iter().enumerate().map(|(at, item)| vec![at.into(), item].into()).collect())
}

fn dict(call: &Call) -> Result<Vec<Value>> {
    let entries = call.rest.iter().map(input::mapping).flatten_ok();
    entries.map_ok(|(key, value)| map! { "key" => key, "value" => value }.into()).collect()
}

fn operands<'a>(call: &'a Call) -> Result<Lists<'a>> {
    if call.rest.is_empty() {
        return Err(Error::new("at least one list is needed"));
    }
    call.rest.iter().map(input::items).collect()
}

/// A list within a row gives its items to the row.
fn spread(rows: Vec<Value>) -> Vec<Value> {
    rows.iter().map(|row| flattened(row.as_items(), 1, false).into()).collect()
}

/// Ansible adds one list at a time, and spreads the rows again each time.
fn nested(call: &Call) -> Result<Vec<Value>> {
    let lists = operands(call)?;
    let rows = lists[1..].iter().try_fold(lists[0].to_vec(), |rows, list| cartesian(&[&rows[..], list]).map(spread))?;
    Ok(spread(rows))
}

fn subelements(call: &Call) -> Result<Vec<Value>> {
    let (list, path, flags) = match call.rest.as_slice() {
        [list, path] => (list, path, None),
        [list, path, flags] => (list, path, Some(input::mapping(flags)?)),
        _ => return Err(Error::new("expected a list, the key of the inner lists, and perhaps `skip_missing`")),
    };
    let skip_missing = flags.and_then(|flags| flags.get("skip_missing")?.to_boolean());
    let skip_missing = skip_missing.map_or_else(|| call.switch("skip_missing", false), Ok)?;
    let was_skipped = |result: &Value| result.as_map().is_some_and(|result| result.is_true("skipped"));
    if was_skipped(list) {
        return Ok(Vec::new());
    }
    let path = input::text(path)?.split('.').map(Value::from).collect_vec();
    let mut pairs = Vec::new();
    for element in elements(list)?.into_iter().filter(|element| !was_skipped(element)) {
        let rest = without(element, &path);
        let found = with_subelements([element], &path, skip_missing)?;
        pairs.extend(found.iter().map(|pair| Value::from(vec![&rest, &pair.as_items()[1]])));
    }
    Ok(pairs)
}

/// Unlike the filter, the lookup takes the inner list out of its element.
fn without(element: &Value, path: &[Value]) -> Value {
    let mut rest = element.clone();
    if let Some((last, way)) = path.split_last() {
        let holder = way.iter().try_fold(&mut rest, |holder, key| holder.as_map_mut()?.get_mut(key));
        holder.and_then(Value::as_map_mut).map(|holder| holder.shift_remove(last));
    }
    rest
}

fn random_choice(call: &Call) -> Result<Vec<Value>> {
    Ok(Random::default().choose(&call.rest).ok().cloned().into_iter().collect())
}
