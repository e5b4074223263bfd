//! Local facts: what the host's `*.fact` files contain or, if they are executable, print.

use configparser::ini::Ini;

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

pub(super) const LOCAL: FactCollector = FactCollector::minimal(
    "local",
    r#"for file in "$fact_path"/*.fact; do
  [ "$fact_path" ] && [ -f "$file" ] || continue
  part "fact/${file##*/}"
  if [ -x "$file" ]; then PATH=$task_path LC_ALL=$task_locale "$file"; else cat -- "$file"; fi ||
    part "failed-fact/${file##*/}"
done"#,
    |sections| map! { "local" => facts(sections).map(|(name, fact)| (name, fact.unwrap_or_else(Value::from))).collect::<Map>() },
);

/// The error message of each local fact that cannot be read or parsed. The message is also the value of that fact.
pub(super) fn errors(sections: &FactSections) -> impl Iterator<Item = String> {
    facts(sections).filter_map(|(_, fact)| fact.err())
}

fn facts(sections: &FactSections) -> impl Iterator<Item = (&str, Result<Value, String>)> {
    sections.with_prefix("fact/").map(|(file, text)| {
        let fact = if sections.has(&format!("failed-fact/{file}")) {
            Err(format!("the local fact `{file}` cannot be read, or its program failed"))
        } else {
            parse(text).ok_or_else(|| format!("the local fact `{file}` is neither JSON nor INI"))
        };
        (file.strip_suffix(".fact").unwrap_or(file), fact)
    })
}

fn parse(text: &str) -> Option<Value> {
    const DEFAULT: &str = "DEFAULT";
    if let Ok(json) = serde_json::from_str(text) {
        return Some(json);
    }
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    if first.is_some_and(|line| !line.starts_with('[')) {
        return None;
    }
    let mut ini = Ini::new_cs();
    ini.set_default_section(DEFAULT);
    ini.set_inline_comment_symbols(Some(&[]));
    ini.set_multiline(true);
    let sections = ini.read(text.to_owned()).ok()?;
    let entries =
        |name: &str| sections.get(name).into_iter().flatten().map(|(key, value)| (key.to_lowercase(), value.as_ref()));
    let named = sections.keys().filter(|name| *name != DEFAULT);
    Some(named.map(|name| (name, Map::from_iter(entries(DEFAULT).chain(entries(name))))).collect::<Map>().into())
}
