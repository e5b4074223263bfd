//! Python's `%` operator and `str.format`. This file matches fields to values, and minijinja formats each value.

use std::sync::LazyLock;

use minijinja::formatting::{self, FormatStyle};
use regex::{Captures, Regex};

use super::{CallArguments, JinjaValue, PathStep, SequenceKind, dates, follow_path};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits;
use crate::value::Value;

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Evaluates `format % values`.
pub(crate) fn percent_format(format: &str, values: &JinjaValue) -> TemplateResult {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?s)%(?:\((?<key>[^)]*)\))?(?<flags>[-+ #0]*)(?<width>\*|[0-9]*)(?<precision>\.(?:\*|[0-9]*))?[hlL]?(?<type>.?)",
        )
    });
    let field_count = FIELD.captures_iter(format).filter(|field| &field["type"] != "%").count();
    let mut unused = match values {
        // A tuple that has been through a filter or a fact is a list by now.
        JinjaValue::List(list) if list.sequence() == SequenceKind::Tuple || field_count > 1 => list.items()?,
        single => vec![single.clone()],
    }
    .into_iter();
    let mut next =
        || unused.next().ok_or_else(|| TemplateError::new("the format has more fields than there are values"));
    let text = replace_fields(format, &FIELD, |field| {
        if &field["type"] == "%" {
            return Ok("%".to_owned());
        }
        let mut spec = format!("%{}", &field["flags"]);
        for size in [&field["width"], field.name("precision").map_or("", |precision| precision.as_str())] {
            spec += &if size.ends_with('*') {
                size.replace('*', &next()?.require_integer()?.to_string())
            } else {
                size.to_owned()
            };
        }
        let value = match field.name("key").map(|key| key.as_str()) {
            Some(key) => values.require_dict()?.get(&key.into()).ok_or_else(|| missing_value_error(key))?,
            None => next()?,
        };
        let (value, conversion) = match (&field["type"], &value) {
            ("s" | "r" | "a", _) => (apply_conversion(&value, &field["type"])?, "s"),
            ("d" | "i" | "u", JinjaValue::Scalar(Value::Float(number))) => ((*number as i128).into(), "d"),
            ("i" | "u", _) => (value, "d"),
            (conversion, _) => (value, conversion),
        };
        match (field.name("precision"), conversion) {
            // For an integer, the precision is the minimum number of digits.
            (Some(_), "d" | "o" | "x" | "X") if let Some((outer, digits)) = spec.split_once('.') => {
                let sign = ["+", " "].into_iter().find(|sign| field["flags"].contains(sign)).unwrap_or_default();
                let width = digits
                    .parse::<usize>()
                    .unwrap_or(0)
                    .saturating_add((!sign.is_empty() || value.require_integer()? < 0).into());
                let number = format_value(FormatStyle::Printf, &format!("%{sign}0{width}{conversion}"), &value)?;
                format_value(FormatStyle::Printf, &format!("{}s", outer.replace(['+', ' '], "")), &number.into())
            }
            _ => format_value(FormatStyle::Printf, &(spec + conversion), &value),
        }
    })?;
    let takes_keys = matches!(values, JinjaValue::Dict(_))
        || matches!(values, JinjaValue::List(list) if list.sequence() == SequenceKind::List);
    if unused.len() > 0 && !(takes_keys && field_count <= 1 || matches!(values, JinjaValue::Dict(_))) {
        return Err(TemplateError::new("there are more values than the format has fields"));
    }
    Ok(text.into())
}

/// Evaluates `format.format(...)`.
pub(super) fn str_format(format: &str, arguments: &CallArguments) -> TemplateResult {
    fill_fields(format, arguments, &mut 0).map(JinjaValue::from)
}

/// Replaces the `{}` fields. `next` is the index of the argument for the next field without a name or a number.
fn fill_fields(format: &str, arguments: &CallArguments, next: &mut usize) -> TemplateResult<String> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let field = r"\{(?<name>[^{}.\[!:]*)(?<steps>(?:\.\w+|\[[^\]]*\])*)(?:!(?<conversion>[rsa]))?(?::(?<layout>(?:[^{}]|\{[^{}]*\})*))?\}";
        compile_regex(&format!(r"\{{\{{|\}}\}}|{field}|[{{}}]"))
    });
    static STEP: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"[^.\[\]]+"));
    replace_fields(format, &FIELD, |field| {
        let Some(name) = field.name("name").map(|name| name.as_str()) else {
            let lone = || TemplateError::new(format!("the format has a lone `{}`", &field[0]));
            return field[0].get(1..2).map(str::to_owned).ok_or_else(lone);
        };
        let index = if name.is_empty() { Some(std::mem::replace(next, *next + 1)) } else { name.parse().ok() };
        let value = match index {
            Some(index) => arguments.positional.get(index).ok_or_else(|| missing_value_error(&index.to_string()))?,
            None => {
                &arguments
                    .keywords
                    .iter()
                    .find(|(keyword, _)| keyword.as_str() == name)
                    .ok_or_else(|| missing_value_error(name))?
                    .1
            }
        };
        let step = |key: &str| key.parse::<i64>().map_or_else(|_| PathStep::item(key), PathStep::item);
        let steps: Vec<_> = STEP.find_iter(&field["steps"]).map(|key| step(key.as_str())).collect();
        let mut value = follow_path(None, value.clone(), &steps);
        if let Some(conversion) = field.name("conversion") {
            value = apply_conversion(&value, conversion.as_str())?;
        }
        let spec = fill_fields(field.name("layout").map_or("", |spec| spec.as_str()), arguments, next)?;
        match &value {
            _ if spec.is_empty() => Ok(value.to_text()?.to_string()),
            JinjaValue::Scalar(Value::Timestamp(timestamp)) => dates::strftime(timestamp, &spec),
            _ => format_with_spec(&spec, &value),
        }
    })
}

/// Formats a value by a `str.format` spec. minijinja has neither the type `%` nor the alignment `=`, so those are
/// handled here.
fn format_with_spec(spec: &str, value: &JinjaValue) -> TemplateResult<String> {
    static SPEC: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?s)^(?:(?<fill>.)?(?<align>[<>=^]))?(?<sign>[-+ ]?#?)(?<zero>0?)(?<width>[0-9]*)(?<rest>.*)$")
    });
    let plain = |spec: &str, value: &JinjaValue| format_value(FormatStyle::StrFormat, &format!("{{:{spec}}}"), value);
    let align = |parts: &Captures<'_>| parts.name("align").map(|align| align.as_str().to_owned());
    let is_special = |parts: &Captures| parts["rest"].ends_with('%') || align(parts).is_some_and(|align| align == "=");
    let (Some(parts), Some(number)) = (SPEC.captures(spec).filter(is_special), value.as_float()) else {
        return plain(spec, value);
    };
    let text = match parts["rest"].strip_suffix('%') {
        Some(precision) => plain(&format!("{}{precision}f", &parts["sign"]), &(number * 100.0).into())? + "%",
        None => plain(&format!("{}{}", &parts["sign"], &parts["rest"]), value)?,
    };
    let (fill, align) = if parts["zero"].is_empty() {
        (" ", align(&parts).unwrap_or(">".into()))
    } else {
        ("0", align(&parts).unwrap_or("=".into()))
    };
    let fill = parts.name("fill").map_or(fill, |fill| fill.as_str());
    let (sign, digits) = text.split_at((align == "=" && text.starts_with(['+', '-', ' '])).into());
    let width = parts["width"].parse::<usize>().unwrap_or(0).saturating_sub(sign.len()).max(1);
    Ok(format!("{sign}{}", plain(&format!("{fill}{}{width}", align.replace('=', ">")), &digits.into())?))
}

fn replace_fields(
    format: &str,
    field: &Regex,
    mut fill: impl FnMut(&Captures) -> TemplateResult<String>,
) -> TemplateResult<String> {
    let mut text = String::new();
    let mut copied_up_to = 0;
    for found in field.captures_iter(format) {
        let range = found.get_match().range();
        limits::append(&mut text, format_args!("{}{}", &format[copied_up_to..range.start], fill(&found)?))?;
        copied_up_to = range.end;
    }
    Ok(text + &format[copied_up_to..])
}

fn missing_value_error(name: &str) -> TemplateError {
    TemplateError::new(format!("there is no value for the format's field `{name}`"))
}

/// Applies `str()` if `conversion` is `s`, and `repr()` otherwise.
fn apply_conversion(value: &JinjaValue, conversion: &str) -> TemplateResult {
    let mut text = String::new();
    if conversion == "s" { value.append_str(&mut text) } else { value.append_repr(&mut text) }?;
    Ok(text.into())
}

fn format_value(style: FormatStyle, spec: &str, value: &JinjaValue) -> TemplateResult<String> {
    const MAX_FIELD_WIDTH: usize = 10_000;
    let mut sizes = spec.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    if sizes.any(|size| !size.parse().is_ok_and(|size: usize| size <= MAX_FIELD_WIDTH)) {
        return Err(TemplateError::new(format!("`{spec}` is wider than the limit of {MAX_FIELD_WIDTH} characters")));
    }
    let given = match (value, value.as_integer()) {
        (_, Some(number)) => number.into(),
        (JinjaValue::Scalar(Value::Float(number)), _) => (*number).into(),
        (JinjaValue::Scalar(Value::Text(text)), _) => text.as_str().into(),
        _ => return Err(value.type_error(&format!("text or a number for `{spec}`"))),
    };
    formatting::format(style, spec, &[given])
        .map_err(|_| TemplateError::new(format!("cannot format {} with `{spec}`", value.kind())))
}
