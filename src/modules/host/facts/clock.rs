//! Facts about the host's date and time.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::Map;

pub(super) const DATE_TIME: FactCollector =
    FactCollector::minimal("date_time", "part date; date '+%s %z %Z %N'", |sections| {
        date_time(sections).unwrap_or_default()
    });

/// The facts that are in the host's time zone, each with its `strftime` format.
const LOCAL_TIME_FORMATS: [(&str, &str); 13] = [
    ("year", "%Y"),
    ("month", "%m"),
    ("day", "%d"),
    ("hour", "%H"),
    ("minute", "%M"),
    ("second", "%S"),
    ("date", "%F"),
    ("time", "%T"),
    ("weekday", "%A"),
    ("weekday_number", "%w"),
    ("weeknumber", "%W"),
    ("iso8601_basic", "%Y%m%dT%H%M%S%6f"),
    ("iso8601_basic_short", "%Y%m%dT%H%M%S"),
];

fn date_time(sections: &FactSections) -> Option<Map> {
    let mut words = sections.text("date").split(' ');
    let (epoch, offset, zone) = (words.next()?, words.next()?, words.next()?);
    // Not every `date` supports `%N`.
    let nanoseconds = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
    let now = Timestamp::new(epoch.parse().ok()?, nanoseconds).ok()?;
    let hours_and_minutes: i32 = offset.parse().ok()?;
    let utc_offset = Offset::from_seconds(hours_and_minutes / 100 * 3600 + hours_and_minutes % 100 * 60).ok()?;
    let local = now.to_zoned_datetime(TimeZone::fixed(utc_offset));
    let mut fields: Map =
        LOCAL_TIME_FORMATS.iter().map(|(name, format)| (*name, local.strftime(format).to_string())).collect();
    fields.overlay(&map! {
        "epoch" => epoch,
        "epoch_int" => epoch,
        "iso8601" => now.strftime("%FT%TZ").to_string(),
        "iso8601_micro" => now.strftime("%FT%T.%6fZ").to_string(),
        "tz" => zone,
        "tz_offset" => offset,
    });
    Some(map! { "date_time" => fields })
}
