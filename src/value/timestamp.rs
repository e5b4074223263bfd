//! Dates and times, as YAML 1.1 and Python represent them.

use std::fmt;

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

/// Python's `date` if `time` is `None`, and otherwise Python's `datetime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timestamp {
    pub date: Date,
    pub time: Option<Time>,
    pub offset: Option<Offset>,
}

impl Timestamp {
    /// Formats the timestamp as ISO 8601, with `separator` between the date and the time.
    pub fn to_iso(self, separator: char) -> String {
        let Some(time) = self.time else { return self.date.to_string() };
        let mut text = format!("{}{separator}{}", self.date, time.strftime("%H:%M:%S"));
        if time.subsec_nanosecond() >= 1000 {
            text += &format!(".{:06}", time.subsec_nanosecond() / 1000);
        }
        if let Some(offset) = self.offset {
            let minutes = offset.seconds().abs() / 60;
            text += &format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60);
        }
        text
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_iso(' '))
    }
}
