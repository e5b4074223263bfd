//! Tests of what kind a value is.

use super::{Call, Test};
use crate::value::{Result, Value};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.builtin.none"], &[], |value, _| Ok(value.is_null())),
    Test::new(&["ansible.builtin.boolean"], &[], |value, _| Ok(value.as_bool().is_some())),
    Test::new(&["ansible.builtin.true"], &[], |value, _| Ok(value.as_bool() == Some(true))),
    Test::new(&["ansible.builtin.false"], &[], |value, _| Ok(value.as_bool() == Some(false))),
    Test::new(&["ansible.builtin.integer"], &[], |value, _| Ok(matches!(value, Value::Int(_)))),
    Test::new(&["ansible.builtin.float"], &[], |value, _| Ok(matches!(value, Value::Float(_)))),
    Test::new(&["ansible.builtin.number"], &[], |value, _| Ok(value.as_float().is_some() || value.as_bool().is_some())),
    Test::new(&["ansible.builtin.string"], &[], |value, _| Ok(value.as_str().is_some())),
    Test::new(&["ansible.builtin.nan", "ansible.builtin.isnan"], &[], |value, _| {
        Ok(value.as_float().is_some_and(f64::is_nan))
    }),
    Test::new(&["ansible.builtin.truthy"], &["convert_bool"], truthy),
    Test::new(&["ansible.builtin.falsy"], &["convert_bool"], |value, call| Ok(!truthy(value, call)?)),
];

fn truthy(value: &Value, call: &Call) -> Result<bool> {
    Ok(value.to_boolean().filter(|_| call.flag("convert_bool", false)).unwrap_or_else(|| value.is_truthy()))
}
