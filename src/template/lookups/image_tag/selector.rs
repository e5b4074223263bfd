//! Selects the newest of a repository's tags.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use semver::{Version, VersionReq};

use crate::template::PluginCall;
use crate::text::parse_version_range;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result};

/// The lookup's options that select a tag.
pub(super) const SELECTOR_OPTIONS: [&str; 4] = ["semver", "pattern", "exclude", "order"];

/// The rules by which tags are filtered and ordered.
pub(super) struct TagSelector {
    /// A version must be in at least one of these ranges.
    ranges: Vec<VersionReq>,
    pattern: Option<Arc<PythonRegex>>,
    exclude: Option<Arc<PythonRegex>>,
    order: &'static str,
}

/// A tag, and the part of it that is compared.
type TagCandidate<'a> = (&'a str, &'a str);

impl TagSelector {
    pub(super) fn new(call: &PluginCall) -> Result<Self> {
        let pattern = |name| call.text(name)?.map(|source| PythonRegex::new(source, RegexFlags::default())).transpose();
        let range = call.text("semver")?;
        let exclude = pattern("exclude")?;
        let pattern = pattern("pattern")?;
        let order = match call.choice("order", &["semver", "natural", "name"])? {
            _ if call.get("order").is_none() && range.is_none() && pattern.is_some() => "natural",
            order if order != "semver" && range.is_some() => {
                return Err(Error::new(format!("`semver` and `order='{order}'` exclude each other")));
            }
            order => order,
        };
        let ranges = range.unwrap_or("*").split("||").map(parse_version_range).collect::<Result<_>>()?;
        Ok(Self { ranges, pattern, exclude, order })
    }

    pub(super) fn newest(&self, tags: &[String]) -> Result<String> {
        let candidates = tags.iter().filter_map(|tag| self.candidate(tag).transpose()).collect::<Result<Vec<_>>>()?;
        let newest = match self.order {
            "semver" => self.highest_version(&candidates),
            "natural" => {
                candidates.into_iter().max_by_key(|(tag, key)| (natural_sort_key(key), *tag)).map(|(tag, _)| tag)
            }
            _ => candidates.into_iter().max_by_key(|(tag, key)| (*key, *tag)).map(|(tag, _)| tag),
        };
        newest.map(str::to_owned).ok_or_else(|| {
            let last = tags.iter().sorted_by_key(|tag| natural_sort_key(tag)).rev().take(8).join(", ");
            match tags.len() {
                0 => Error::new("the repository has no tags"),
                count => Error::new(format!("none of the {count} tags fits")).hint(format!("among them are {last}")),
            }
        })
    }

    fn candidate<'a>(&self, tag: &'a str) -> Result<Option<TagCandidate<'a>>> {
        if self.exclude.as_ref().map_or(Ok(false), |exclude| exclude.is_found_in(tag))? {
            return Ok(None);
        }
        let Some(pattern) = &self.pattern else { return Ok(Some((tag, tag))) };
        let group = pattern.named_groups().find(|(name, _)| *name == "version").map(|(_, number)| number);
        let Some(found) = pattern.search(tag)? else { return Ok(None) };
        Ok(Some((tag, group.and_then(|number| found.get(number)).map_or(tag, |part| part.as_str()))))
    }

    /// The tag with the highest semantic version. If a tag such as `1.2.9` exists, then `1.2` is a moving tag, and must
    /// not be taken for `1.2.0`.
    fn highest_version<'a>(&self, candidates: &[TagCandidate<'a>]) -> Option<&'a str> {
        let versions = candidates.iter().filter_map(|(tag, key)| Some((parse_version(key)?, *tag))).collect_vec();
        let releases = versions.iter().filter(|((version, has_patch), _)| *has_patch && version.pre.is_empty());
        let patched: HashSet<_> = releases.map(|((version, _), _)| (version.major, version.minor)).collect();
        let fits = |(version, has_patch): &(Version, bool)| {
            (*has_patch || !patched.contains(&(version.major, version.minor)))
                && self.ranges.iter().any(|range| range.matches(version))
        };
        versions.iter().filter(|(version, _)| fits(version)).max().map(|(_, tag)| *tag)
    }
}

/// Parses a tag as a version, and also returns whether it has all three numbers. A single number is rejected, because
/// it is more often a date or a commit.
fn parse_version(tag: &str) -> Option<(Version, bool)> {
    // A tag cannot contain `+`, so Helm writes `_` instead.
    let text = tag.strip_prefix('v').unwrap_or(tag).replacen('_', "+", 1);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let has_patch = numbers.matches('.').count() != 1;
    Some((Version::parse(&format!("{numbers}{}{rest}", if has_patch { "" } else { ".0" })).ok()?, has_patch))
}

/// A sort key that orders runs of digits by their value, however long they are.
fn natural_sort_key(text: &str) -> Vec<(usize, &[u8])> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let keys = runs.map(|run| {
        let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
        if run[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, run) }
    });
    keys.collect()
}
