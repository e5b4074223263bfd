//! The facts that a host's own `*.fact` files hold or print.

use configparser::ini::Ini;

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::{Map, Value};

pub const LOCAL: Topic = Topic::minimal(
    "local",
    r#"for file in "$fact_path"/*.fact; do
  [ "$fact_path" ] && [ -f "$file" ] || continue
  part "fact/${file##*/}"
  if [ -x "$file" ]; then PATH=$task_path LC_ALL=$task_locale "$file"; else cat -- "$file"; fi ||
    part "failed-fact/${file##*/}"
done"#,
    |survey| map! { "local" => facts(survey).map(|(name, fact)| (name, fact.unwrap_or_else(Value::from))).collect::<Map>() },
);

/// A fact that cannot be had holds one of these messages.
pub fn faults(survey: &Survey) -> impl Iterator<Item = String> {
    facts(survey).filter_map(|(_, fact)| fact.err())
}

fn facts(survey: &Survey) -> impl Iterator<Item = (&str, Result<Value, String>)> {
    survey.under("fact/").map(|(file, text)| {
        let fact = if survey.has(&format!("failed-fact/{file}")) {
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
