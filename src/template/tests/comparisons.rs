//! Tests that compare a value with another, or look into a collection.

use std::cmp::Ordering;

use super::{Call, Test};
use crate::template::filters::input::{self, contains, equal};
use crate::value::{Error, Result, Value};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.builtin.eq", "ansible.builtin.equalto", "=="], &["b"], is_equal),
    Test::new(&["ansible.builtin.ne", "!="], &["b"], |a, call| Ok(!is_equal(a, call)?)),
    Test::new(&["ansible.builtin.lt", "ansible.builtin.lessthan", "<"], &["b"], |a, call| Ok(order(a, call)?.is_lt())),
    Test::new(&["ansible.builtin.gt", "ansible.builtin.greaterthan", ">"], &["b"], |a, call| {
        Ok(order(a, call)?.is_gt())
    }),
    Test::new(&["ansible.builtin.le", "<="], &["b"], |a, call| Ok(order(a, call)?.is_le())),
    Test::new(&["ansible.builtin.ge", ">="], &["b"], |a, call| Ok(order(a, call)?.is_ge())),
    Test::new(&["ansible.builtin.in"], &["seq"], |item, call| contains(call.required("seq")?, item)),
    Test::new(&["ansible.builtin.contains"], &["value"], |whole, call| contains(whole, call.required("value")?)),
    Test::new(&["ansible.builtin.subset", "ansible.builtin.issubset"], &["b"], |a, call| {
        within(a, call.required("b")?)
    }),
    Test::new(&["ansible.builtin.superset", "ansible.builtin.issuperset"], &["b"], |a, call| {
        within(call.required("b")?, a)
    }),
    Test::new(&["ansible.builtin.all"], &[], |value, _| Ok(input::items(value)?.iter().all(Value::is_truthy))),
    Test::new(&["ansible.builtin.any"], &[], |value, _| Ok(input::items(value)?.iter().any(Value::is_truthy))),
    Test::new(&["ansible.builtin.even"], &[], |value, _| leaves(value, &2.into(), 0)),
    Test::new(&["ansible.builtin.odd"], &[], |value, _| leaves(value, &2.into(), 1)),
    Test::new(&["ansible.builtin.divisibleby"], &["num"], |value, call| leaves(value, call.required("num")?, 0)),
];

fn is_equal(a: &Value, call: &Call) -> Result<bool> {
    Ok(equal(a, call.required("b")?))
}

fn order(a: &Value, call: &Call) -> Result<Ordering> {
    a.try_compare(call.required("b")?)
}

fn within(part: &Value, whole: &Value) -> Result<bool> {
    let whole = input::items(whole)?;
    let members: std::collections::HashSet<_> = whole.iter().collect();
    Ok(input::items(part)?.iter().all(|item| members.contains(item)))
}

fn leaves(value: &Value, divisor: &Value, remainder: u8) -> Result<bool> {
    match (value, divisor) {
        _ if input::number(divisor)? == 0.0 => Err(Error::new("cannot divide by zero")),
        (Value::Int(number), Value::Int(divisor)) => Ok(number.wrapping_rem_euclid(*divisor) == remainder.into()),
        _ => Ok(input::number(value)?.rem_euclid(input::number(divisor)?) == f64::from(remainder)),
    }
}
