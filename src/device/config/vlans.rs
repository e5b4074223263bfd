//! Lists of VLANs, which a device merges, sorts and wraps over several lines.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::grammar::{Grammar, ParsedLine};
use super::mode::ConfigMode;

const VALID_IDS: RangeInclusive<u16> = 1..=4094;

/// A set of VLAN IDs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VlanSet(pub BTreeSet<u16>);

impl VlanSet {
    pub fn all() -> Self {
        Self(VALID_IDS.collect())
    }

    /// Parses a list such as `10,20-22`, or `all` or `none`.
    pub fn parse(list: &str) -> Option<Self> {
        let span = |span: &str| {
            let (low, high) = span.split_once('-').unwrap_or((span, span));
            let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (VALID_IDS.contains(&low) && VALID_IDS.contains(&high) && low <= high).then_some(low..=high)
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

impl fmt::Display for VlanSet {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        match self.0.len() {
            0 => to.write_str("none"),
            size if size == VALID_IDS.len() => to.write_str("all"),
            _ => to.write_str(&self.spans().join(",")),
        }
    }
}

/// A line that sets or changes an interface's VLAN list.
pub(super) struct VlanListEdit<'a> {
    /// The words before the verb and the list.
    pub setting: &'a str,
    verb: &'a str,
    vlans: VlanSet,
}

impl<'a> VlanListEdit<'a> {
    pub(super) fn parse(settings: &[String], text: &'a str) -> Option<Self> {
        let (setting, rest) = text.split_at(settings.iter().find(|setting| text.starts_with(*setting))?.len());
        let (verb, list) = rest.strip_prefix(' ')?.split_once(' ').unwrap_or(("", &rest[1..]));
        ["", "add", "remove", "except"].contains(&verb).then_some(Self { setting, verb, vlans: VlanSet::parse(list)? })
    }

    /// Whether the result depends on the earlier list.
    pub(super) fn is_relative(&self) -> bool {
        matches!(self.verb, "add" | "remove")
    }

    pub(super) fn applied_to(&self, list: &VlanSet) -> VlanSet {
        VlanSet(match self.verb {
            "add" => &list.0 | &self.vlans.0,
            "remove" => &list.0 - &self.vlans.0,
            "except" => &VlanSet::all().0 - &self.vlans.0,
            _ => self.vlans.0.clone(),
        })
    }

    /// The line that sets the resulting list outright, when this edit follows `earlier`.
    pub(super) fn line_after(&self, earlier: Option<&Self>) -> String {
        let start = |edit: &Self| if edit.is_relative() { VlanSet::all() } else { VlanSet::default() };
        let list = earlier.map_or_else(|| start(self), |earlier| earlier.applied_to(&start(earlier)));
        format!("{} {}", self.setting, self.applied_to(&list))
    }
}

impl Grammar {
    /// Combines two lines into one, if `first` sets a VLAN list and `second` adds to it or removes from it.
    pub(super) fn join_vlan_lines(
        &self,
        mode: &'static ConfigMode,
        first: &ParsedLine,
        second: &ParsedLine,
    ) -> Option<ParsedLine> {
        // This cheap test comes first, because parsing a list is slow and few lines continue one.
        if first.negated || second.negated || !self.vlan_lists.iter().any(|setting| first.text.starts_with(setting)) {
            return None;
        }
        let edit = VlanListEdit::parse(&self.vlan_lists, &second.text).filter(VlanListEdit::is_relative)?;
        let list = VlanListEdit::parse(&self.vlan_lists, &first.text)?;
        let is_continuation = edit.setting == list.setting && !list.is_relative();
        is_continuation.then(|| self.parse_line(mode, &edit.line_after(Some(&list))))
    }
}
