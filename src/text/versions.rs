//! Ranges of semantic versions.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use semver::{Version, VersionReq};

use crate::value::{Error, Result};

/// A range as Helm, Argo CD and npm write it. To Cargo, a bare version means `^`, and only commas separate.
pub fn version_range(range: &str) -> Result<VersionReq> {
    static COMPARISON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([<>=~^!]*)\s*v?([^\s,]+)").expect("the pattern is valid"));
    let spelled = range.split_once(" - ").map_or(range.to_owned(), |(from, to)| format!(">={from} <={to}"));
    let mut comparisons = COMPARISON.captures_iter(&spelled).map(|found| {
        let is_exact = found[1].is_empty() && found[2].starts_with(|c: char| c.is_ascii_digit());
        format!("{}{}", if is_exact { "=" } else { &found[1] }, &found[2])
    });
    VersionReq::parse(&comparisons.join(", "))
        .map_err(|cause| Error::new(format!("`{}` is not a range of versions: {cause}", range.trim())))
}

/// False if either cannot be read.
pub fn is_in_range(version: &str, ranges: &str) -> bool {
    let Ok(version) = Version::parse(version.trim_start_matches('v')) else { return false };
    ranges.split("||").any(|range| range.trim().is_empty() || version_range(range).is_ok_and(|it| it.matches(&version)))
}
