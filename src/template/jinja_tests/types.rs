//! Jinja tests for a value's type and truthiness.

use super::{JinjaTest, PluginCall};
use crate::value::{Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.builtin.none"], &[], |value, _| Ok(value.is_null())),
    JinjaTest::new(&["ansible.builtin.boolean"], &[], |value, _| Ok(value.as_bool().is_some())),
    JinjaTest::new(&["ansible.builtin.true"], &[], |value, _| Ok(value.as_bool() == Some(true))),
    JinjaTest::new(&["ansible.builtin.false"], &[], |value, _| Ok(value.as_bool() == Some(false))),
    JinjaTest::new(&["ansible.builtin.integer"], &[], |value, _| Ok(matches!(value, Value::Int(_)))),
    JinjaTest::new(&["ansible.builtin.float"], &[], |value, _| Ok(matches!(value, Value::Float(_)))),
    JinjaTest::new(&["ansible.builtin.number"], &[], |value, _| {
        Ok(value.as_float().is_some() || value.as_bool().is_some())
    }),
    JinjaTest::new(&["ansible.builtin.string"], &[], |value, _| Ok(value.as_str().is_some())),
    JinjaTest::new(&["ansible.builtin.nan", "ansible.builtin.isnan"], &[], |value, _| {
        Ok(value.as_float().is_some_and(f64::is_nan))
    }),
    JinjaTest::new(&["ansible.builtin.truthy"], &["convert_bool"], truthy),
    JinjaTest::new(&["ansible.builtin.falsy"], &["convert_bool"], |value, call| Ok(!truthy(value, call)?)),
];

fn truthy(value: &Value, call: &PluginCall) -> Result<bool> {
    Ok(value.to_boolean().filter(|_| call.flag("convert_bool", false)).unwrap_or_else(|| value.is_truthy()))
}
