//! The Jinja test `version`.

use super::{JinjaTest, PluginCall};
use crate::template::filters::input::stringify;
use crate::template::filters::versions::sort_key;
use crate::value::{Error, Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[JinjaTest::new(
    &["ansible.builtin.version", "ansible.builtin.version_compare"],
    &["version", "operator", "strict", "version_type"],
    version,
)];

const OPERATORS: &[&str] = &["eq", "==", "=", "ne", "!=", "<>", "lt", "<", "le", "<=", "gt", ">", "ge", ">="];

fn version(value: &Value, call: &PluginCall) -> Result<bool> {
    if call.get("strict").is_some() && call.get("version_type").is_some() {
        return Err(Error::new("`strict` and `version_type` cannot both be given"));
    }
    let scheme = call.choice("version_type", &["loose", "strict", "semver", "semantic", "pep440"])?;
    let scheme = if call.flag("strict", false) { "strict" } else { scheme };
    let (left, right) = (value, call.required("version")?);
    if !left.is_truthy() || !right.is_truthy() {
        return Err(Error::new("a version cannot be empty"));
    }
    let (left, right) = (stringify(left), stringify(right));
    let order = sort_key(&left, scheme)?.compare(&sort_key(&right, scheme)?).ok_or_else(|| {
        Error::new(format!(
            "cannot compare the versions `{left}` and `{right}`: one has a number where the other has text"
        ))
    })?;
    Ok(match call.choice("operator", OPERATORS)? {
        "ne" | "!=" | "<>" => order.is_ne(),
        "lt" | "<" => order.is_lt(),
        "le" | "<=" => order.is_le(),
        "gt" | ">" => order.is_gt(),
        "ge" | ">=" => order.is_ge(),
        _ => order.is_eq(),
    })
}
