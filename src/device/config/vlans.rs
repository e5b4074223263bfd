//! Lists of VLANs, which a device merges, sorts and wraps over several lines.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::grammar::{Grammar, Meaning};
use super::mode::Mode;

const EVERY: RangeInclusive<u16> = 1..=4094;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vlans(pub BTreeSet<u16>);

impl Vlans {
    pub fn all() -> Self {
        Self(EVERY.collect())
    }

    /// `10,20-22`, `all` or `none`.
    pub fn parse(list: &str) -> Option<Self> {
        let span = |span: &str| {
            let (low, high) = span.split_once('-').unwrap_or((span, span));
            let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (EVERY.contains(&low) && EVERY.contains(&high) && low <= high).then_some(low..=high)
        };
        match list {
            "all" => Some(Self::all()),
            "none" => Some(Self::default()),
            _ => Some(Self(list.split(',').map(span).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())),
        }
    }

    /// Each run of consecutive numbers, as `7` or `10-12`.
    pub fn spans(&self) -> Vec<String> {
        let span = |run: &[u16]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run.iter().join(""),
        };
        self.0.iter().copied().collect_vec().chunk_by(|a, b| a + 1 == *b).map(span).collect()
    }
}

impl fmt::Display for Vlans {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        match self.0.len() {
            0 => to.write_str("none"),
            size if size == EVERY.len() => to.write_str("all"),
            _ => to.write_str(&self.spans().join(",")),
        }
    }
}

/// A line that sets or changes a port's list.
pub(super) struct ListEdit<'a> {
    /// The words before the verb and the list.
    pub setting: &'a str,
    verb: &'a str,
    vlans: Vlans,
}

impl<'a> ListEdit<'a> {
    pub fn read(settings: &[String], text: &'a str) -> Option<Self> {
        let (setting, rest) = text.split_at(settings.iter().find(|it| text.starts_with(*it))?.len());
        let (verb, list) = rest.strip_prefix(' ')?.split_once(' ').unwrap_or(("", &rest[1..]));
        ["", "add", "remove", "except"].contains(&verb).then_some(Self { setting, verb, vlans: Vlans::parse(list)? })
    }

    /// Whether the result depends on what the list was.
    pub fn is_relative(&self) -> bool {
        matches!(self.verb, "add" | "remove")
    }

    pub fn applied_to(&self, list: &Vlans) -> Vlans {
        Vlans(match self.verb {
            "add" => &list.0 | &self.vlans.0,
            "remove" => &list.0 - &self.vlans.0,
            "except" => &Vlans::all().0 - &self.vlans.0,
            _ => self.vlans.0.clone(),
        })
    }

    /// The line that sets the resulting list outright.
    pub fn line_after(&self, earlier: Option<&Self>) -> String {
        let start = |edit: &Self| if edit.is_relative() { Vlans::all() } else { Vlans::default() };
        let list = earlier.map_or_else(|| start(self), |earlier| earlier.applied_to(&start(earlier)));
        format!("{} {}", self.setting, self.applied_to(&list))
    }
}

impl Grammar {
    /// The one line that says as much as both, if the first sets a list and the second goes on with it.
    pub(super) fn continued(&self, mode: &'static Mode, first: &Meaning, second: &Meaning) -> Option<Meaning> {
        // A list is slow to read, and few lines go on with one.
        if first.negated || second.negated || !self.vlan_lists.iter().any(|it| first.text.starts_with(it)) {
            return None;
        }
        let edit = ListEdit::read(&self.vlan_lists, &second.text).filter(ListEdit::is_relative)?;
        let list = ListEdit::read(&self.vlan_lists, &first.text)?;
        let goes_on = edit.setting == list.setting && !list.is_relative();
        goes_on.then(|| self.read(mode, &edit.line_after(Some(&list))))
    }
}
