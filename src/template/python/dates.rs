//! Python's `date`, `datetime` and `timedelta`.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, ZonedDateTime};

use super::operators::division_by_zero;
use super::{Arguments, Live};
use crate::template::fault::{Fault, Outcome};
use crate::value::{Timestamp, Value};

const MICROSECONDS_A_DAY: i128 = 86_400_000_000;
const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];

/// The `now()` of templates, which has no zone.
pub fn now(arguments: Arguments) -> Outcome {
    let [utc, format] = arguments.bind("now", ["utc", "fmt"])?;
    let zone = if utc.map_or(Ok(false), |utc| utc.is_true())? { TimeZone::UTC } else { TimeZone::system() };
    let now = at(jiff::Timestamp::now().to_zoned_datetime(zone).datetime(), None);
    match format {
        Some(format) if format.is_true()? => strftime(&now, format.text()?).map(Live::from),
        _ => Ok(now.into()),
    }
}

fn at(moment: DateTime, offset: Option<Offset>) -> Timestamp {
    let time = moment.time().with().nanosecond(0).build().unwrap_or(moment.time());
    Timestamp { date: moment.date(), time: Some(time), offset }
}

fn civil(timestamp: &Timestamp) -> DateTime {
    timestamp.date.to_datetime(timestamp.time.unwrap_or(Time::midnight()))
}

/// Without an offset of its own, it is in the controller's zone.
fn zoned(timestamp: &Timestamp) -> Outcome<ZonedDateTime> {
    civil(timestamp).to_zoned_datetime(timestamp.offset.map_or_else(TimeZone::system, TimeZone::fixed)).map_err(invalid)
}

fn invalid(cause: jiff::Error) -> Fault {
    Fault::new(format!("invalid date or time: {cause}"))
}

fn fields(timestamp: &Timestamp) -> [i32; 7] {
    let moment = civil(timestamp);
    let [month, day, hour, minute, second] =
        [moment.month(), moment.day(), moment.hour(), moment.minute(), moment.second()].map(i32::from);
    [moment.year().into(), month, day, hour, minute, second, moment.subsec_nanosecond() / 1000]
}

pub(super) fn field(timestamp: &Timestamp, name: &str) -> Option<Live> {
    if name == "tzinfo" && timestamp.time.is_some() {
        return Some(zone_name(timestamp).map_or(Live::NONE, Live::from));
    }
    let known = if timestamp.time.is_some() { &FIELDS[..] } else { &FIELDS[..3] };
    known.iter().position(|field| *field == name).map(|at| i128::from(fields(timestamp)[at]).into())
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
    if timestamp.time.is_some() { ALL } else { &ALL[..8] }
}

pub(super) fn call(timestamp: &Timestamp, name: &str, arguments: Arguments) -> Outcome {
    match name {
        "strftime" => strftime(timestamp, arguments.require(name, ["format"])?[0].text()?).map(Live::from),
        "isoformat" => iso_format(timestamp, arguments),
        "replace" => replace(timestamp, arguments),
        "fromtimestamp" | "utcfromtimestamp" => {
            let [seconds] = arguments.require(name, ["timestamp"])?;
            let seconds = seconds.as_float().ok_or_else(|| seconds.is_not("a number"))?;
            let moment = jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(invalid)?;
            let zone = if name == "fromtimestamp" { TimeZone::system() } else { TimeZone::UTC };
            Ok(at(moment.to_zoned_datetime(zone).datetime(), None).into())
        }
        _ => arguments.bind(name, []).and_then(|_| describe(timestamp, name)),
    }
}

/// The methods without arguments.
fn describe(timestamp: &Timestamp, name: &str) -> Outcome {
    let date = timestamp.date;
    Ok(match name {
        "ctime" => strftime(timestamp, "%c")?.into(),
        "weekday" => i128::from(date.weekday().to_monday_zero_offset()).into(),
        "isoweekday" => i128::from(date.weekday().to_monday_one_offset()).into(),
        "isocalendar" => {
            let week = date.iso_week_date();
            Live::tuple(
                [week.year().into(), week.week().into(), date.weekday().to_monday_one_offset().into()]
                    .map(<Live as From<i128>>::from),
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
            at(local.datetime(), Some(local.offset())).into()
        }
        _ => timestamp.offset.map_or(Live::NONE, |offset| Live::Duration(offset.duration_since(Offset::UTC))),
    })
}

fn iso_format(timestamp: &Timestamp, arguments: Arguments) -> Outcome {
    let [separator, precision] = arguments.bind("isoformat", ["sep", "timespec"])?;
    let separator =
        separator.map_or(Ok(None), |separator| separator.text().map(|text| text.chars().next()))?.unwrap_or('T');
    let time = match precision.as_ref().map(Live::text).transpose()?.map(|precision| precision.as_str()) {
        None | Some("auto") => return Ok(timestamp.to_iso(separator).into()),
        Some("hours") => "%H",
        Some("minutes") => "%H:%M",
        Some("seconds") => "%T",
        Some("milliseconds") => "%T.%3f",
        Some("microseconds") => "%T.%6f",
        Some(other) => return Err(Fault::new(format!("`{other}` is not a `timespec`"))),
    };
    let offset = if timestamp.offset.is_some() { "%:z" } else { "" };
    Ok(format!("{}{separator}{}", timestamp.date, strftime(timestamp, &format!("{time}{offset}"))?).into())
}

fn replace(timestamp: &Timestamp, mut arguments: Arguments) -> Outcome {
    let offset = match arguments.take_keyword("tzinfo") {
        Some(zone) if !zone.is_none() => return Err(zone.is_not("`None` for `tzinfo`")),
        zone => timestamp.offset.filter(|_| zone.is_none()),
    };
    let mut fields = fields(timestamp);
    for (field, given) in fields.iter_mut().zip(arguments.bind("replace", FIELDS)?) {
        if let Some(given) = given {
            *field = given.integer()?.try_into().unwrap_or(i32::MAX);
        }
    }
    let [month, day, hour, minute, second] = [1, 2, 3, 4, 5].map(|at| fields[at].try_into().unwrap_or(i8::MAX));
    let (year, nanosecond) = (fields[0].try_into().unwrap_or(i16::MAX), fields[6].saturating_mul(1000));
    let moment = DateTime::new(year, month, day, hour, minute, second, nanosecond).map_err(invalid)?;
    Ok(Timestamp { date: moment.date(), time: timestamp.time.and(Some(moment.time())), offset }.into())
}

pub(super) fn strftime(timestamp: &Timestamp, format: &str) -> Outcome<String> {
    let zone = zone_name(timestamp).unwrap_or_default();
    let respell = |piece: &str| {
        piece.replace("%f", "%6f").replace("%Z", &zone).replace("%z", if zone.is_empty() { "" } else { "%z" })
    };
    let format = format.split("%%").map(respell).collect::<Vec<_>>().join("%%");
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    BrokenDownTime::from(&zoned(timestamp)?).to_string_with_config(&config, format).map_err(invalid)
}

/// `later - earlier`.
pub(super) fn between(later: &Timestamp, earlier: &Timestamp) -> Outcome<SignedDuration> {
    let shift = match (later.offset, earlier.offset) {
        _ if later.time.is_some() != earlier.time.is_some() => {
            return Err(Fault::new("only one of the dates has a time"));
        }
        (Some(ours), Some(theirs)) => ours.duration_since(theirs),
        (None, None) => SignedDuration::ZERO,
        _ => return Err(Fault::new("only one of the times has a zone")),
    };
    Ok(civil(later).duration_since(civil(earlier)) - shift)
}

/// `None` if the operator does not apply to these operands.
pub(super) fn arithmetic(left: &Live, symbol: &str, right: &Live) -> Option<Outcome> {
    let seconds = |seconds: f64| {
        let microseconds = Some((seconds * 1e6).round()).filter(|microseconds| microseconds.abs() < i64::MAX as f64);
        let duration = microseconds.map(|microseconds| SignedDuration::from_micros(microseconds as i64));
        duration.map(Live::Duration).ok_or_else(|| Fault::new("the length of time is out of range"))
    };
    let shifted = |timestamp: &Timestamp, duration: SignedDuration| {
        let moment = civil(timestamp).checked_add(duration).map_err(invalid)?;
        Ok(Timestamp { date: moment.date(), time: timestamp.time.and(Some(moment.time())), ..*timestamp }.into())
    };
    Some(match (left, symbol, right) {
        (Live::Scalar(Value::Timestamp(a)), "-", Live::Scalar(Value::Timestamp(b))) => {
            between(a, b).map(Live::Duration)
        }
        (Live::Scalar(Value::Timestamp(a)), "+", Live::Duration(b))
        | (Live::Duration(b), "+", Live::Scalar(Value::Timestamp(a))) => shifted(a, *b),
        (Live::Scalar(Value::Timestamp(a)), "-", Live::Duration(b)) => shifted(a, -*b),
        (Live::Duration(a), "+", Live::Duration(b)) => seconds(a.as_secs_f64() + b.as_secs_f64()),
        (Live::Duration(a), "-", Live::Duration(b)) => seconds(a.as_secs_f64() - b.as_secs_f64()),
        (Live::Duration(_), "/", divisor) if !divisor.is_true().ok()? => Err(division_by_zero()),
        (Live::Duration(a), "/", Live::Duration(b)) => Ok(a.div_duration_f64(*b).into()),
        (Live::Duration(a), "/", divisor) => seconds(a.as_secs_f64() / divisor.as_float()?),
        (Live::Duration(a), "*", factor) | (factor, "*", Live::Duration(a)) => {
            seconds(a.as_secs_f64() * factor.as_float()?)
        }
        _ => return None,
    })
}

/// Days, seconds and microseconds. Only the days may be negative.
fn parts(duration: SignedDuration) -> [i128; 3] {
    let within_day = duration.as_micros().rem_euclid(MICROSECONDS_A_DAY);
    [duration.as_micros().div_euclid(MICROSECONDS_A_DAY), within_day / 1_000_000, within_day % 1_000_000]
}

pub(super) fn duration_field(duration: SignedDuration, name: &str) -> Option<Live> {
    ["days", "seconds", "microseconds"].iter().position(|field| *field == name).map(|at| parts(duration)[at].into())
}

pub(super) fn duration_text(duration: SignedDuration) -> String {
    let [days, seconds, microseconds] = parts(duration);
    let days = match days {
        0 => String::new(),
        -1 | 1 => format!("{days} day, "),
        _ => format!("{days} days, "),
    };
    let fraction = if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") };
    format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
