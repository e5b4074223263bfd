//! Python's `date`, `datetime` and `timedelta`.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, ZonedDateTime};

use super::operators::division_by_zero;
use super::{CallArguments, JinjaValue};
use crate::template::error::{TemplateError, TemplateResult};
use crate::value::{Timestamp, Value};

const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;
const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];

/// The global function `now()`. Its result has no time zone.
pub(crate) fn now(arguments: CallArguments) -> TemplateResult {
    let [utc, format] = arguments.bind("now", ["utc", "fmt"])?;
    let zone = if utc.map_or(Ok(false), |utc| utc.is_true())? { TimeZone::UTC } else { TimeZone::system() };
    let now = to_timestamp(jiff::Timestamp::now().to_zoned_datetime(zone).datetime(), None);
    match format {
        Some(format) if format.is_true()? => strftime(&now, format.require_text()?).map(JinjaValue::from),
        _ => Ok(now.into()),
    }
}

fn to_timestamp(moment: DateTime, offset: Option<Offset>) -> Timestamp {
    let time = moment.time().with().nanosecond(0).build().unwrap_or(moment.time());
    Timestamp { date: moment.date(), time: Some(time), offset }
}

fn civil(timestamp: &Timestamp) -> DateTime {
    timestamp.date.to_datetime(timestamp.time.unwrap_or(Time::midnight()))
}

/// A timestamp without an offset is taken to be in the controller's time zone.
fn zoned(timestamp: &Timestamp) -> TemplateResult<ZonedDateTime> {
    civil(timestamp)
        .to_zoned_datetime(timestamp.offset.map_or_else(TimeZone::system, TimeZone::fixed))
        .map_err(invalid_date_error)
}

fn invalid_date_error(cause: jiff::Error) -> TemplateError {
    TemplateError::new(format!("invalid date or time: {cause}"))
}

fn fields(timestamp: &Timestamp) -> [i32; 7] {
    let moment = civil(timestamp);
    let [month, day, hour, minute, second] =
        [moment.month(), moment.day(), moment.hour(), moment.minute(), moment.second()].map(i32::from);
    [moment.year().into(), month, day, hour, minute, second, moment.subsec_nanosecond() / 1000]
}

pub(super) fn field(timestamp: &Timestamp, name: &str) -> Option<JinjaValue> {
    if name == "tzinfo" && timestamp.time.is_some() {
        return Some(zone_name(timestamp).map_or(JinjaValue::NONE, JinjaValue::from));
    }
    let known = if timestamp.time.is_some() { &FIELDS[..] } else { &FIELDS[..3] };
    known.iter().position(|field| *field == name).map(|index| i128::from(fields(timestamp)[index]).into())
}

fn zone_name(timestamp: &Timestamp) -> Option<String> {
    let iso = timestamp.to_iso('T');
    timestamp.offset.map(|offset| format!("UTC{}", if offset == Offset::UTC { "" } else { &iso[iso.len() - 6..] }))
}

pub(super) fn methods(timestamp: &Timestamp) -> &'static [&'static str] {
    #[rustfmt::skip]
    const ALL: &[&str] = &[
        "ctime", "isocalendar", "isoformat", "isoweekday", "replace", "strftime", "toordinal", "weekday",
        "astimezone", "date", "fromtimestamp", "time", "timestamp", "utcfromtimestamp", "utcoffset",
    ];
    // A `date` has only the first eight methods.
    if timestamp.time.is_some() { ALL } else { &ALL[..8] }
}

pub(super) fn call(timestamp: &Timestamp, name: &str, arguments: CallArguments) -> TemplateResult {
    match name {
        "strftime" => {
            strftime(timestamp, arguments.bind_required(name, ["format"])?[0].require_text()?).map(JinjaValue::from)
        }
        "isoformat" => iso_format(timestamp, arguments),
        "replace" => replace(timestamp, arguments),
        "fromtimestamp" | "utcfromtimestamp" => {
            let [seconds] = arguments.bind_required(name, ["timestamp"])?;
            let seconds = seconds.as_float().ok_or_else(|| seconds.type_error("a number"))?;
            let moment =
                jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(invalid_date_error)?;
            let zone = if name == "fromtimestamp" { TimeZone::system() } else { TimeZone::UTC };
            Ok(to_timestamp(moment.to_zoned_datetime(zone).datetime(), None).into())
        }
        _ => arguments.bind(name, []).and_then(|_| call_without_arguments(timestamp, name)),
    }
}

fn call_without_arguments(timestamp: &Timestamp, name: &str) -> TemplateResult {
    let date = timestamp.date;
    Ok(match name {
        "ctime" => strftime(timestamp, "%c")?.into(),
        "weekday" => i128::from(date.weekday().to_monday_zero_offset()).into(),
        "isoweekday" => i128::from(date.weekday().to_monday_one_offset()).into(),
        "isocalendar" => {
            let week = date.iso_week_date();
            JinjaValue::tuple(
                [week.year().into(), week.week().into(), date.weekday().to_monday_one_offset().into()]
                    .map(<JinjaValue as From<i128>>::from),
            )
        }
        "toordinal" => i128::from(date.duration_since(jiff::civil::date(1, 1, 1)).as_hours() / 24 + 1).into(),
        "date" => Timestamp { date, time: None, offset: None }.into(),
        "time" => {
            Timestamp { offset: None, ..*timestamp }.to_iso('T').split_once('T').map_or("", |(_, time)| time).into()
        }
        "timestamp" => (zoned(timestamp)?.timestamp().as_microsecond() as f64 / 1e6).into(),
        "astimezone" => {
            let local = zoned(timestamp)?.with_time_zone(TimeZone::system());
            to_timestamp(local.datetime(), Some(local.offset())).into()
        }
        _ => {
            timestamp.offset.map_or(JinjaValue::NONE, |offset| JinjaValue::Duration(offset.duration_since(Offset::UTC)))
        }
    })
}

fn iso_format(timestamp: &Timestamp, arguments: CallArguments) -> TemplateResult {
    let [separator, precision] = arguments.bind("isoformat", ["sep", "timespec"])?;
    let separator = separator
        .map_or(Ok(None), |separator| separator.require_text().map(|text| text.chars().next()))?
        .unwrap_or('T');
    let time = match precision.as_ref().map(JinjaValue::require_text).transpose()?.map(|precision| precision.as_str()) {
        None | Some("auto") => return Ok(timestamp.to_iso(separator).into()),
        Some("hours") => "%H",
        Some("minutes") => "%H:%M",
        Some("seconds") => "%T",
        Some("milliseconds") => "%T.%3f",
        Some("microseconds") => "%T.%6f",
        Some(other) => return Err(TemplateError::new(format!("`{other}` is not a `timespec`"))),
    };
    let offset = if timestamp.offset.is_some() { "%:z" } else { "" };
    Ok(format!("{}{separator}{}", timestamp.date, strftime(timestamp, &format!("{time}{offset}"))?).into())
}

fn replace(timestamp: &Timestamp, mut arguments: CallArguments) -> TemplateResult {
    let offset = match arguments.take_keyword("tzinfo") {
        Some(zone) if !zone.is_none() => return Err(zone.type_error("`None` for `tzinfo`")),
        zone => timestamp.offset.filter(|_| zone.is_none()),
    };
    let mut fields = fields(timestamp);
    for (field, given) in fields.iter_mut().zip(arguments.bind("replace", FIELDS)?) {
        if let Some(given) = given {
            *field = given.require_integer()?.try_into().unwrap_or(i32::MAX);
        }
    }
    let [month, day, hour, minute, second] = [1, 2, 3, 4, 5].map(|index| fields[index].try_into().unwrap_or(i8::MAX));
    let (year, nanosecond) = (fields[0].try_into().unwrap_or(i16::MAX), fields[6].saturating_mul(1000));
    let moment = DateTime::new(year, month, day, hour, minute, second, nanosecond).map_err(invalid_date_error)?;
    Ok(Timestamp { date: moment.date(), time: timestamp.time.and(Some(moment.time())), offset }.into())
}

pub(super) fn strftime(timestamp: &Timestamp, format: &str) -> TemplateResult<String> {
    let zone = zone_name(timestamp).unwrap_or_default();
    let to_jiff_format = |piece: &str| {
        piece.replace("%f", "%6f").replace("%Z", &zone).replace("%z", if zone.is_empty() { "" } else { "%z" })
    };
    let format = format.split("%%").map(to_jiff_format).collect::<Vec<_>>().join("%%");
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    BrokenDownTime::from(&zoned(timestamp)?).to_string_with_config(&config, format).map_err(invalid_date_error)
}

/// Evaluates `later - earlier`.
pub(super) fn difference(later: &Timestamp, earlier: &Timestamp) -> TemplateResult<SignedDuration> {
    let shift = match (later.offset, earlier.offset) {
        _ if later.time.is_some() != earlier.time.is_some() => {
            return Err(TemplateError::new("only one of the dates has a time"));
        }
        (Some(later_offset), Some(earlier_offset)) => later_offset.duration_since(earlier_offset),
        (None, None) => SignedDuration::ZERO,
        _ => return Err(TemplateError::new("only one of the times has a zone")),
    };
    Ok(civil(later).duration_since(civil(earlier)) - shift)
}

/// Returns `None` if the operator does not apply to these operands.
pub(super) fn arithmetic(left: &JinjaValue, symbol: &str, right: &JinjaValue) -> Option<TemplateResult> {
    let seconds = |seconds: f64| {
        let microseconds = Some((seconds * 1e6).round()).filter(|microseconds| microseconds.abs() < i64::MAX as f64);
        let duration = microseconds.map(|microseconds| SignedDuration::from_micros(microseconds as i64));
        duration.map(JinjaValue::Duration).ok_or_else(|| TemplateError::new("the length of time is out of range"))
    };
    let shifted = |timestamp: &Timestamp, duration: SignedDuration| {
        let moment = civil(timestamp).checked_add(duration).map_err(invalid_date_error)?;
        Ok(Timestamp { date: moment.date(), time: timestamp.time.and(Some(moment.time())), ..*timestamp }.into())
    };
    Some(match (left, symbol, right) {
        (JinjaValue::Scalar(Value::Timestamp(a)), "-", JinjaValue::Scalar(Value::Timestamp(b))) => {
            difference(a, b).map(JinjaValue::Duration)
        }
        (JinjaValue::Scalar(Value::Timestamp(a)), "+", JinjaValue::Duration(b))
        | (JinjaValue::Duration(b), "+", JinjaValue::Scalar(Value::Timestamp(a))) => shifted(a, *b),
        (JinjaValue::Scalar(Value::Timestamp(a)), "-", JinjaValue::Duration(b)) => shifted(a, -*b),
        (JinjaValue::Duration(a), "+", JinjaValue::Duration(b)) => seconds(a.as_secs_f64() + b.as_secs_f64()),
        (JinjaValue::Duration(a), "-", JinjaValue::Duration(b)) => seconds(a.as_secs_f64() - b.as_secs_f64()),
        (JinjaValue::Duration(_), "/", divisor) if !divisor.is_true().ok()? => Err(division_by_zero()),
        (JinjaValue::Duration(a), "/", JinjaValue::Duration(b)) => Ok(a.div_duration_f64(*b).into()),
        (JinjaValue::Duration(a), "/", divisor) => seconds(a.as_secs_f64() / divisor.as_float()?),
        (JinjaValue::Duration(a), "*", factor) | (factor, "*", JinjaValue::Duration(a)) => {
            seconds(a.as_secs_f64() * factor.as_float()?)
        }
        _ => return None,
    })
}

/// Splits a duration into days, seconds and microseconds. As in Python, only the days may be negative.
fn duration_parts(duration: SignedDuration) -> [i128; 3] {
    let within_day = duration.as_micros().rem_euclid(MICROSECONDS_PER_DAY);
    [duration.as_micros().div_euclid(MICROSECONDS_PER_DAY), within_day / 1_000_000, within_day % 1_000_000]
}

pub(super) fn duration_field(duration: SignedDuration, name: &str) -> Option<JinjaValue> {
    ["days", "seconds", "microseconds"]
        .iter()
        .position(|field| *field == name)
        .map(|index| duration_parts(duration)[index].into())
}

pub(super) fn duration_text(duration: SignedDuration) -> String {
    let [days, seconds, microseconds] = duration_parts(duration);
    let days = match days {
        0 => String::new(),
        -1 | 1 => format!("{days} day, "),
        _ => format!("{days} days, "),
    };
    let fraction = if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") };
    format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
