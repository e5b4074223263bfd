//! Jinja tests that compare a value with another, or examine the items of a collection.

use std::cmp::Ordering;

use super::{JinjaTest, PluginCall};
use crate::template::filters::input::{self, contains, equal};
use crate::value::{Error, Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.builtin.eq", "ansible.builtin.equalto", "=="], &["b"], is_equal),
    JinjaTest::new(&["ansible.builtin.ne", "!="], &["b"], |a, call| Ok(!is_equal(a, call)?)),
    JinjaTest::new(&["ansible.builtin.lt", "ansible.builtin.lessthan", "<"], &["b"], |a, call| {
        Ok(compare(a, call)?.is_lt())
    }),
    JinjaTest::new(&["ansible.builtin.gt", "ansible.builtin.greaterthan", ">"], &["b"], |a, call| {
        Ok(compare(a, call)?.is_gt())
    }),
    JinjaTest::new(&["ansible.builtin.le", "<="], &["b"], |a, call| Ok(compare(a, call)?.is_le())),
    JinjaTest::new(&["ansible.builtin.ge", ">="], &["b"], |a, call| Ok(compare(a, call)?.is_ge())),
    JinjaTest::new(&["ansible.builtin.in"], &["seq"], |item, call| contains(call.required("seq")?, item)),
    JinjaTest::new(&["ansible.builtin.contains"], &["value"], |whole, call| contains(whole, call.required("value")?)),
    JinjaTest::new(&["ansible.builtin.subset", "ansible.builtin.issubset"], &["b"], |a, call| {
        is_subset(a, call.required("b")?)
    }),
    JinjaTest::new(&["ansible.builtin.superset", "ansible.builtin.issuperset"], &["b"], |a, call| {
        is_subset(call.required("b")?, a)
    }),
    JinjaTest::new(&["ansible.builtin.all"], &[], |value, _| Ok(input::items(value)?.iter().all(Value::is_truthy))),
    JinjaTest::new(&["ansible.builtin.any"], &[], |value, _| Ok(input::items(value)?.iter().any(Value::is_truthy))),
    JinjaTest::new(&["ansible.builtin.even"], &[], |value, _| has_remainder(value, &2.into(), 0)),
    JinjaTest::new(&["ansible.builtin.odd"], &[], |value, _| has_remainder(value, &2.into(), 1)),
    JinjaTest::new(&["ansible.builtin.divisibleby"], &["num"], |value, call| {
        has_remainder(value, call.required("num")?, 0)
    }),
];

fn is_equal(a: &Value, call: &PluginCall) -> Result<bool> {
    Ok(equal(a, call.required("b")?))
}

fn compare(a: &Value, call: &PluginCall) -> Result<Ordering> {
    a.try_compare(call.required("b")?)
}

fn is_subset(part: &Value, whole: &Value) -> Result<bool> {
    let whole = input::items(whole)?;
    let members: std::collections::HashSet<_> = whole.iter().collect();
    Ok(input::items(part)?.iter().all(|item| members.contains(item)))
}

fn has_remainder(value: &Value, divisor: &Value, remainder: u8) -> Result<bool> {
    match (value, divisor) {
        _ if input::number(divisor)? == 0.0 => Err(Error::new("cannot divide by zero")),
        (Value::Int(number), Value::Int(divisor)) => Ok(number.wrapping_rem_euclid(*divisor) == remainder.into()),
        _ => Ok(input::number(value)?.rem_euclid(input::number(divisor)?) == f64::from(remainder)),
    }
}
