//! Ranges of semantic versions.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use semver::{Comparator, Op, Version, VersionReq};

use crate::value::{Error, Result};

/// Parses a range as Helm, Argo CD and npm write it. The range is first rewritten to the Cargo syntax of the `semver`
/// crate, in which a bare version means `^` and only commas separate comparisons.
pub(crate) fn parse_version_range(range: &str) -> Result<VersionReq> {
    let mut comparisons = comparisons(range).into_iter().map(|(operator, version)| operator + &version);
    VersionReq::parse(&comparisons.join(", ")).map_err(|cause| not_a_range(range, &cause))
}

fn not_a_range(range: &str, cause: &semver::Error) -> Error {
    Error::new(format!("`{}` is not a range of versions: {cause}", range.trim()))
}

/// Each operator, with its version.
fn comparisons(range: &str) -> Vec<(String, String)> {
    static COMPARISON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([<>=~^!]*)\s*v?([^\s,]+)").expect("the pattern is valid"));
    let expanded = range.split_once(" - ").map_or(range.to_owned(), |(from, to)| format!(">={from} <={to}"));
    let found = COMPARISON.captures_iter(&expanded).map(|found| {
        let operator = match &found[1] {
            "" if found[2].starts_with(|c: char| c.is_ascii_digit()) => "=",
            "=>" => ">=",
            "=<" => "<=",
            "~>" => "~",
            other => other,
        };
        (operator.to_owned(), found[2].to_owned())
    });
    found.collect()
}

/// Reads a version as Helm does, which takes a leading `v`, leading zeros, and a version that lacks its last numbers.
pub(crate) fn parse_loose_version(text: &str) -> Option<Version> {
    let (numbers, rest) = split_numbers(text.trim_start_matches('v'));
    let numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    Version::parse(&format!("{}{rest}", numbers.into_iter().pad_using(3, |_| 0).join("."))).ok()
}

/// Like [`parse_loose_version`], but all three numbers must be there.
pub(crate) fn parse_whole_version(text: &str) -> Option<Version> {
    parse_loose_version(text).filter(|_| split_numbers(text).0.split('.').count() == 3)
}

/// The numbers of a version, and its prerelease and build metadata.
fn split_numbers(version: &str) -> (&str, &str) {
    version.split_at(version.find(['-', '+']).unwrap_or(version.len()))
}

/// Ranges that are separated by `||`, with Flux's rule for prereleases: a range that names one admits all.
pub(crate) struct VersionRanges(Vec<Vec<Comparison>>);

struct Comparison {
    requirement: VersionReq,
    is_negated: bool,
    names_prerelease: bool,
}

impl VersionRanges {
    pub(crate) fn parse(ranges: &str) -> Result<Self> {
        let parse_range = |range: &str| {
            let found = comparisons(if range.trim().is_empty() { "*" } else { range });
            let parsed = found.iter().map(|(operator, version)| Comparison::parse(operator, version));
            parsed.collect::<Result<_, _>>().map_err(|cause| not_a_range(range, &cause))
        };
        ranges.split("||").map(parse_range).collect::<Result<_>>().map(Self)
    }

    fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|range| {
            (version.pre.is_empty() || range.iter().any(|comparison| comparison.names_prerelease))
                && range.iter().all(|comparison| comparison.matches(version))
        })
    }

    /// The candidate with the highest version in the ranges. One whose text is not a version is passed over.
    pub(crate) fn highest<T>(&self, candidates: impl IntoIterator<Item = (impl AsRef<str>, T)>) -> Option<T> {
        let versions =
            candidates.into_iter().filter_map(|(text, item)| Some((parse_whole_version(text.as_ref())?, item)));
        let fitting = versions.filter(|(version, _)| self.matches(version));
        fitting.max_by(|(one, _), (other, _)| one.cmp_precedence(other)).map(|(_, item)| item)
    }
}

impl Comparison {
    fn parse(operator: &str, version: &str) -> Result<Self, semver::Error> {
        let (numbers, rest) = split_numbers(version);
        let given = numbers.split('.').take_while(|number| !matches!(*number, "x" | "X" | "*"));
        let given = given.map(|number| number.parse::<u64>().map_or(number.into(), |n| n.to_string())).collect_vec();
        let is_negated = operator == "!=";
        let operator = if is_negated { "=" } else { operator };
        let requirement = match given.len() {
            0 => VersionReq::STAR,
            1 | 2 => VersionReq::parse(&format!("{operator}{}", given.join(".")))?,
            _ => VersionReq::parse(&format!("{operator}{}{rest}", given.join(".")))?,
        };
        Ok(Self { requirement, is_negated, names_prerelease: rest.starts_with('-') })
    }

    fn matches(&self, version: &Version) -> bool {
        let Version { major, minor, patch, .. } = *version;
        let is_met = match self.requirement.comparators.first() {
            // The crate compares a prerelease only if the requirement also names that very one.
            Some(whole) if whole.patch.is_some() => {
                let same = Comparator {
                    op: Op::Exact,
                    major,
                    minor: Some(minor),
                    patch: Some(patch),
                    pre: version.pre.clone(),
                };
                VersionReq::from_iter([whole.clone(), same]).matches(version)
            }
            _ => self.requirement.matches(&Version::new(major, minor, patch)),
        };
        is_met != self.is_negated
    }
}

/// Whether `version` is in one of the `ranges`, which are separated by `||`. A version or range that does not parse
/// matches nothing.
pub(crate) fn is_in_range(version: &str, ranges: &str) -> bool {
    let Ok(version) = Version::parse(version.trim_start_matches('v')) else { return false };
    ranges
        .split("||")
        .any(|range| range.trim().is_empty() || parse_version_range(range).is_ok_and(|parsed| parsed.matches(&version)))
}
