//! Python's `%` and `str.format`. Fields are matched to values here, and minijinja lays out each one.

use std::sync::LazyLock;

use minijinja::formatting::{self, FormatStyle};
use regex::{Captures, Regex};

use super::{Arguments, Live, Sequence, Step, dates, follow};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits;
use crate::value::Value;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// `format % values`.
pub fn percent(format: &str, values: &Live) -> Outcome {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?s)%(?:\((?<key>[^)]*)\))?(?<flags>[-+ #0]*)(?<width>\*|[0-9]*)(?<precision>\.(?:\*|[0-9]*))?[hlL]?(?<type>.?)",
        )
    });
    let wanted = FIELD.captures_iter(format).filter(|field| &field["type"] != "%").count();
    let mut unused = match values {
        // A tuple that has been through a filter or a fact is a list by now.
        Live::List(list) if list.sequence() == Sequence::Tuple || wanted > 1 => list.items()?,
        single => vec![single.clone()],
    }
    .into_iter();
    let mut next = || unused.next().ok_or_else(|| Fault::new("the format has more fields than there are values"));
    let text = replace_fields(format, &FIELD, |field| {
        if &field["type"] == "%" {
            return Ok("%".to_owned());
        }
        let mut layout = format!("%{}", &field["flags"]);
        for size in [&field["width"], field.name("precision").map_or("", |precision| precision.as_str())] {
            layout +=
                &if size.ends_with('*') { size.replace('*', &next()?.integer()?.to_string()) } else { size.to_owned() };
        }
        let value = match field.name("key").map(|key| key.as_str()) {
            Some(key) => values.dict()?.get(&key.into()).ok_or_else(|| no_value(key))?,
            None => next()?,
        };
        let (value, conversion) = match (&field["type"], &value) {
            ("s" | "r" | "a", _) => (convert(&value, &field["type"])?, "s"),
            ("d" | "i" | "u", Live::Scalar(Value::Float(number))) => ((*number as i128).into(), "d"),
            ("i" | "u", _) => (value, "d"),
            (conversion, _) => (value, conversion),
        };
        match (field.name("precision"), conversion) {
            // For a whole number, the precision is the least count of digits.
            (Some(_), "d" | "o" | "x" | "X") if let Some((outer, digits)) = layout.split_once('.') => {
                let sign = ["+", " "].into_iter().find(|sign| field["flags"].contains(sign)).unwrap_or_default();
                let width = digits
                    .parse::<usize>()
                    .unwrap_or(0)
                    .saturating_add((!sign.is_empty() || value.integer()? < 0).into());
                let number = lay_out(FormatStyle::Printf, &format!("%{sign}0{width}{conversion}"), &value)?;
                lay_out(FormatStyle::Printf, &format!("{}s", outer.replace(['+', ' '], "")), &number.into())
            }
            _ => lay_out(FormatStyle::Printf, &(layout + conversion), &value),
        }
    })?;
    let takes_keys =
        matches!(values, Live::Dict(_)) || matches!(values, Live::List(list) if list.sequence() == Sequence::List);
    if unused.len() > 0 && !(takes_keys && wanted <= 1 || matches!(values, Live::Dict(_))) {
        return Err(Fault::new("there are more values than the format has fields"));
    }
    Ok(text.into())
}

/// `format.format(...)`.
pub(super) fn braces(format: &str, arguments: &Arguments) -> Outcome {
    fill_braces(format, arguments, &mut 0).map(Live::from)
}

fn fill_braces(format: &str, arguments: &Arguments, next: &mut usize) -> Outcome<String> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let field = r"\{(?<name>[^{}.\[!:]*)(?<steps>(?:\.\w+|\[[^\]]*\])*)(?:!(?<conversion>[rsa]))?(?::(?<layout>(?:[^{}]|\{[^{}]*\})*))?\}";
        pattern(&format!(r"\{{\{{|\}}\}}|{field}|[{{}}]"))
    });
    static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^.\[\]]+"));
    replace_fields(format, &FIELD, |field| {
        let Some(name) = field.name("name").map(|name| name.as_str()) else {
            let lone = || Fault::new(format!("the format has a lone `{}`", &field[0]));
            return field[0].get(1..2).map(str::to_owned).ok_or_else(lone);
        };
        let index = if name.is_empty() { Some(std::mem::replace(next, *next + 1)) } else { name.parse().ok() };
        let value = match index {
            Some(index) => arguments.positional.get(index).ok_or_else(|| no_value(&index.to_string()))?,
            None => {
                &arguments
                    .keywords
                    .iter()
                    .find(|(keyword, _)| keyword.as_str() == name)
                    .ok_or_else(|| no_value(name))?
                    .1
            }
        };
        let step = |key: &str| key.parse::<i64>().map_or_else(|_| Step::item(key), Step::item);
        let steps: Vec<_> = STEP.find_iter(&field["steps"]).map(|key| step(key.as_str())).collect();
        let mut value = follow(None, value.clone(), &steps);
        if let Some(conversion) = field.name("conversion") {
            value = convert(&value, conversion.as_str())?;
        }
        let layout = fill_braces(field.name("layout").map_or("", |layout| layout.as_str()), arguments, next)?;
        match &value {
            _ if layout.is_empty() => Ok(value.to_text()?.to_string()),
            Live::Scalar(Value::Timestamp(timestamp)) => dates::strftime(timestamp, &layout),
            _ => lay_out_field(&layout, &value),
        }
    })
}

/// minijinja has neither the type `%` nor the alignment `=`, so for those the number is padded here.
fn lay_out_field(layout: &str, value: &Live) -> Outcome<String> {
    static LAYOUT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?s)^(?:(?<fill>.)?(?<align>[<>=^]))?(?<sign>[-+ ]?#?)(?<zero>0?)(?<width>[0-9]*)(?<rest>.*)$")
    });
    let plain = |layout: &str, value: &Live| lay_out(FormatStyle::StrFormat, &format!("{{:{layout}}}"), value);
    let align = |parts: &Captures<'_>| parts.name("align").map(|align| align.as_str().to_owned());
    let is_special = |parts: &Captures| parts["rest"].ends_with('%') || align(parts).is_some_and(|align| align == "=");
    let (Some(parts), Some(number)) = (LAYOUT.captures(layout).filter(is_special), value.as_float()) else {
        return plain(layout, value);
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

fn replace_fields(format: &str, field: &Regex, mut fill: impl FnMut(&Captures) -> Outcome<String>) -> Outcome<String> {
    let (mut text, mut done) = (String::new(), 0);
    for found in field.captures_iter(format) {
        let range = found.get_match().range();
        limits::append(&mut text, format_args!("{}{}", &format[done..range.start], fill(&found)?))?;
        done = range.end;
    }
    Ok(text + &format[done..])
}

fn no_value(name: &str) -> Fault {
    Fault::new(format!("there is no value for the format's field `{name}`"))
}

/// `s` for `str()`, else `repr()`.
fn convert(value: &Live, conversion: &str) -> Outcome {
    let mut text = String::new();
    if conversion == "s" { value.print(&mut text) } else { value.print_repr(&mut text) }?;
    Ok(text.into())
}

fn lay_out(style: FormatStyle, layout: &str, value: &Live) -> Outcome<String> {
    const WIDEST_FIELD: usize = 10_000;
    let mut sizes = layout.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    if sizes.any(|size| !size.parse().is_ok_and(|size: usize| size <= WIDEST_FIELD)) {
        return Err(Fault::new(format!("`{layout}` is wider than the limit of {WIDEST_FIELD} characters")));
    }
    let given = match (value, value.as_integer()) {
        (_, Some(number)) => number.into(),
        (Live::Scalar(Value::Float(number)), _) => (*number).into(),
        (Live::Scalar(Value::Text(text)), _) => text.as_str().into(),
        _ => return Err(value.is_not(&format!("text or a number for `{layout}`"))),
    };
    formatting::format(style, layout, &[given])
        .map_err(|_| Fault::new(format!("cannot format {} with `{layout}`", value.kind())))
}
