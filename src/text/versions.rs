//! Ranges of semantic versions.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use semver::{Version, VersionReq};

use crate::value::{Error, Result};

/// Parses a range as Helm, Argo CD and npm write it. The range is first rewritten to the Cargo syntax of the `semver`
/// crate, in which a bare version means `^` and only commas separate comparisons.
pub(crate) fn parse_version_range(range: &str) -> Result<VersionReq> {
    static COMPARISON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([<>=~^!]*)\s*v?([^\s,]+)").expect("the pattern is valid"));
    let expanded = range.split_once(" - ").map_or(range.to_owned(), |(from, to)| format!(">={from} <={to}"));
    let mut comparisons = COMPARISON.captures_iter(&expanded).map(|found| {
        let is_exact = found[1].is_empty() && found[2].starts_with(|c: char| c.is_ascii_digit());
        format!("{}{}", if is_exact { "=" } else { &found[1] }, &found[2])
    });
    VersionReq::parse(&comparisons.join(", "))
        .map_err(|cause| Error::new(format!("`{}` is not a range of versions: {cause}", range.trim())))
}

/// Whether `version` is in one of the `ranges`, which are separated by `||`. A version or range that does not parse
/// matches nothing.
pub(crate) fn is_in_range(version: &str, ranges: &str) -> bool {
    let Ok(version) = Version::parse(version.trim_start_matches('v')) else { return false };
    ranges
        .split("||")
        .any(|range| range.trim().is_empty() || parse_version_range(range).is_ok_and(|parsed| parsed.matches(&version)))
}
