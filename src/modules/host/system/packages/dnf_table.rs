//! Parses the table in which dnf shows a transaction.

use std::cmp::Ordering;

use super::transaction::VersionChange;

/// The repository that dnf names for a package from a file or a URL.
const FILE_REPOSITORY: &str = "@commandline";

/// One version of a package.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rpm {
    pub name: String,
    pub architecture: String,
    /// The version and the release, after the epoch unless that is 0.
    pub version: String,
}

impl Rpm {
    fn new(name: &str, architecture: &str, version: &str) -> Self {
        let version = version.strip_prefix("0:").unwrap_or(version);
        Self { name: name.into(), architecture: architecture.into(), version: version.into() }
    }

    /// Parses a line with the name, the architecture and the version.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        Some(Self::new(words.next()?, words.next()?, words.next()?))
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}-{}.{}", self.name, self.version, self.architecture)
    }

    /// The epoch, the version and the release.
    pub(super) fn version_parts(&self) -> [&str; 3] {
        let (epoch, rest) = self.version.split_once(':').unwrap_or(("0", &self.version));
        let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
        [epoch, version, release]
    }

    pub(super) fn compare_version(&self, other: &Self) -> Ordering {
        self.version_parts().map(segments).cmp(&other.version_parts().map(segments))
    }
}

/// A piece of a version. The variants are in rpm's order, so `1~rc1` is before `1`, and `1^git` between `1` and `1.a`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Tilde,
    End,
    Caret,
    Letters(String),
    /// The number of digits comes first, because a number may be of any length.
    Number(usize, String),
}

fn segments(version: &str) -> Vec<Segment> {
    let runs = version.as_bytes().chunk_by(|one, next| {
        one.is_ascii_digit() && next.is_ascii_digit() || one.is_ascii_alphabetic() && next.is_ascii_alphabetic()
    });
    let segment = |run: &[u8]| {
        let text = String::from_utf8_lossy(run);
        let digits = text.trim_start_matches('0');
        match run.first()? {
            b'~' => Some(Segment::Tilde),
            b'^' => Some(Segment::Caret),
            b'0'..=b'9' => Some(Segment::Number(digits.len(), digits.into())),
            first => first.is_ascii_alphabetic().then(|| Segment::Letters(text.to_string())),
        }
    };
    runs.filter_map(segment).chain([Segment::End]).collect()
}

/// A version that a transaction installs or removes, or one that it puts in the place of another.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RpmChange {
    pub old: Option<Rpm>,
    pub new: Option<Rpm>,
    /// Whether a newer version is installed. An older kernel does not replace it, but is installed beside it.
    pub is_downgrade: bool,
    pub is_from_file: bool,
}

impl RpmChange {
    pub(super) fn versions(&self) -> VersionChange {
        let [from, to] = [&self.old, &self.new].map(|rpm| rpm.as_ref().map_or("", |rpm| &rpm.version));
        VersionChange::new(self.new.as_ref().or(self.old.as_ref()).map_or("", |rpm| &rpm.name), from, to)
    }
}

/// The changes in dnf's output. The table of dnf 4 lacks the old version of an upgrade, which `installed` supplies.
pub(super) fn parse_changes(stdout: &str, installed: &[Rpm]) -> Vec<RpmChange> {
    let mut changes = Vec::new();
    let mut obsoleted = Vec::new();
    for (heading, row) in rows(stdout) {
        let (rpm, repository) = match row[..] {
            // dnf 4 joins the name and the architecture here, and dnf 5 keeps its columns.
            ["replacing", package, version] => {
                obsoleted.extend(package.rsplit_once('.').map(|(name, arch)| Rpm::new(name, arch, version)));
                continue;
            }
            ["replacing", name, architecture, version, ..] => {
                obsoleted.push(Rpm::new(name, architecture, version));
                continue;
            }
            [name, architecture, version, repository, ..] => (Rpm::new(name, architecture, version), repository),
            _ => continue,
        };
        let versions = installed.iter().filter(|old| old.name == rpm.name);
        let is_newer = |old: &Rpm| old.architecture == rpm.architecture && old.compare_version(&rpm).is_gt();
        let is_downgrade = heading == "Downgrading" || versions.clone().any(is_newer);
        let (old, new) = match heading {
            "Installing" => (None, Some(rpm)),
            "Upgrading" | "Updating" | "Downgrading" => {
                (versions.max_by_key(|old| old.architecture == rpm.architecture).cloned(), Some(rpm))
            }
            "Removing" => (Some(rpm), None),
            _ => continue,
        };
        let is_from_file = repository == FILE_REPOSITORY;
        changes.push(RpmChange { old, new, is_downgrade, is_from_file });
    }
    for rpm in obsoleted {
        if changes.iter().all(|change| change.old.as_ref() != Some(&rpm)) {
            changes.push(RpmChange { old: Some(rpm), ..RpmChange::default() });
        }
    }
    changes
}

/// The words of each row, with the first word of its heading.
fn rows(stdout: &str) -> Vec<(&str, Vec<&str>)> {
    let mut rows: Vec<(_, Vec<_>)> = Vec::new();
    let mut heading = "";
    for line in stdout.lines().take_while(|line| !line.starts_with("Transaction Summary")) {
        if !line.starts_with(' ') {
            // The rows under a heading such as "Installing Groups:" are not packages.
            let mut words = line.trim_end().strip_suffix(':').unwrap_or_default().split(' ');
            let first = words.next().unwrap_or_default();
            heading =
                if words.any(|word| word.eq_ignore_ascii_case("groups") || word == "profiles") { "" } else { first };
            continue;
        }
        // A long name or version pushes the rest of its row onto the next line.
        let is_continuation = line.starts_with("  ") && !line.trim_start().starts_with("replacing ");
        match rows.last_mut() {
            Some((_, row)) if is_continuation => row.extend(line.split_whitespace()),
            _ => rows.push((heading, line.split_whitespace().collect())),
        }
    }
    rows
}
