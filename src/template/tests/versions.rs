//! The `version` test.

use super::{Call, Test};
use crate::template::filters::input::printed;
use crate::template::filters::versions::sort_key;
use crate::value::{Error, Result, Value};

pub(super) const TESTS: &[Test] = &[Test::new(
    &["ansible.builtin.version", "ansible.builtin.version_compare"],
    &["version", "operator", "strict", "version_type"],
    version,
)];

const OPERATORS: &[&str] = &["eq", "==", "=", "ne", "!=", "<>", "lt", "<", "le", "<=", "gt", ">", "ge", ">="];

fn version(value: &Value, call: &Call) -> Result<bool> {
    if call.get("strict").is_some() && call.get("version_type").is_some() {
        return Err(Error::new("`strict` and `version_type` cannot both be given"));
    }
    let scheme = call.choice("version_type", &["loose", "strict", "semver", "semantic", "pep440"])?;
    let scheme = if call.flag("strict", false) { "strict" } else { scheme };
    let (ours, theirs) = (value, call.required("version")?);
    if !ours.is_truthy() || !theirs.is_truthy() {
        return Err(Error::new("a version cannot be empty"));
    }
    let (ours, theirs) = (printed(ours), printed(theirs));
    let order = sort_key(&ours, scheme)?.compare(&sort_key(&theirs, scheme)?).ok_or_else(|| {
        Error::new(format!(
            "cannot compare the versions `{ours}` and `{theirs}`: one has a number where the other has text"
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
