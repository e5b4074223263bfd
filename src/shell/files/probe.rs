//! Runs `probe.sh` and parses its output.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;

use super::node::{STAT_FIELD_COUNT, STAT_FORMAT};
use super::stored::path_from_bytes;
use super::{FileContent, FileKind, FileNode, PathState, StatEntry, StatRequest, StatResults, UserOrGroup};
use crate::shell::{Script, Shell};
use crate::value::{Error, Result};

/// The longest chain of links that is followed, as in Linux.
pub(super) const MAX_LINK_HOPS: usize = 40;
/// The most paths that share one `stat` or `sha1sum` process.
const MAX_BATCH_SIZE: usize = 64;
/// The fewest paths for which sharing a process is worthwhile.
const MIN_BATCH_SIZE: usize = 3;
/// How `stat -f` starts the names of the file systems whose files all have the label of their mount.
const FILE_SYSTEMS_WITH_ONE_LABEL: [&str; 6] = ["fuse", "nfs", "vboxsf", "ramfs", "v9fs", "msdos"];

pub(super) async fn stat(
    shell: &Shell,
    requests: &[StatRequest],
    user: Option<&str>,
    group: Option<&str>,
) -> Result<StatResults> {
    Ok(stat_and_run(shell, requests, user, group, None).await?.0)
}

/// Also runs `extra` and returns its output, which must not contain a NUL.
pub(super) async fn stat_and_run(
    shell: &Shell,
    requests: &[StatRequest],
    user: Option<&str>,
    group: Option<&str>,
    extra: Option<Script>,
) -> Result<(StatResults, String)> {
    let name_to_look_up =
        |given: Option<&str>| given.filter(|name| name.parse::<u32>().is_err()).unwrap_or_default().to_owned();
    let mut paths = Vec::with_capacity(requests.len());
    for request in requests {
        let mut path = PathBuf::from(shell.expand(&request.unexpanded_prefix).await?);
        path.extend(&request.literal_suffix);
        paths.push(path);
    }
    let may_change_directory = extra.is_none() && paths.iter().all(|path| path.is_absolute());
    let mut script = Script::new(include_str!("probe.sh"))
        .with_var("format", STAT_FORMAT)
        .with_var("labels", if requests.iter().any(|request| request.wants_label) { "yes" } else { "" })
        .with_var("roams", if may_change_directory { "yes" } else { "" })
        .with_var("user", name_to_look_up(user))
        .with_var("group", name_to_look_up(group));
    for (index, (request, path)) in requests.iter().zip(&paths).enumerate() {
        if index % MAX_BATCH_SIZE == 0 {
            script =
                batch_scripts(requests.iter().zip(&paths).skip(index).take(MAX_BATCH_SIZE)).fold(script, Script::then);
        }
        let arguments = [
            if request.wants_sha1 { "yes" } else { "" },
            &request.read_limit.map(|limit| limit.to_string()).unwrap_or_default(),
            &request.known_sha1,
            &request.depth.to_string(),
            if request.follows_listed_links { "-L" } else { "" },
            &if request.stops_at_link { 0 } else { MAX_LINK_HOPS }.to_string(),
            if request.is_search { "search" } else { "list" },
        ];
        // An empty path refers to nothing, and must not be taken for the working directory.
        let code = if path.as_os_str().is_empty() {
            "look_nowhere"
        } else if request.is_in_home {
            r#"look_in_home "$@""#
        } else {
            r#"look "$@""#
        };
        script = script.then(Script::new(code).paths([path.as_path()].into_iter().chain(arguments.map(Path::new))));
    }
    let stdout = shell.run_read_only(&extra.into_iter().fold(script, Script::then)).await?.into_stdout()?;
    let extra_output =
        String::from_utf8_lossy(stdout.rsplit(|byte| *byte == 0).next().unwrap_or_default()).into_owned();
    let records = stdout.split(|byte| *byte == 0).tuples().collect_vec();
    let parse_error =
        || Error::new("cannot parse the host's description of its files").hint("it needs GNU's or BusyBox's `stat`");
    let mut sections = records.split(|(tag, _)| *tag == b"look");
    let mut results = sections.next().and_then(parse_header).ok_or_else(parse_error)?;
    for (request, path) in requests.iter().zip(paths) {
        let section = sections.next().ok_or_else(parse_error)?;
        let mut entry = parse_entry(section).ok_or_else(parse_error)?;
        entry.unresolved.path =
            if request.is_in_home { path_from_bytes(record_value(section, "asked").unwrap_or_default()) } else { path };
        results.now = record_text(section, "now").and_then(|now| now.parse().ok()).unwrap_or(results.now);
        if entry.unresolved.existing_ancestor.as_os_str().is_empty() && !request.ignores_denied {
            return Err(entry.unresolved.error("is in a directory that this user may not enter: Permission denied"));
        }
        results.entries.push(entry);
    }
    Ok((results, extra_output))
}

/// Scripts that read many paths with one `stat` and one `sha1sum`, because starting a program is most of a request's
/// cost. Only paths that every `sha1sum` prints without escaping are included.
fn batch_scripts<'a>(requests: impl Iterator<Item = (&'a StatRequest, &'a PathBuf)>) -> impl Iterator<Item = Script> {
    let is_plain = |path: &str| {
        let is_odd = |letter: char| letter.is_control() || letter == '\\';
        path.starts_with('/') && !path.ends_with('/') && !path.contains("//") && !path.contains(is_odd)
    };
    let plain =
        requests.filter(|(request, path)| !request.is_in_home && path.to_str().is_some_and(is_plain)).collect_vec();
    let paths = |only_summed: bool| {
        plain.iter().filter(move |(request, _)| request.wants_sha1 || !only_summed).map(|(_, path)| path.as_path())
    };
    let scripts = [(r#"stat_together "$@""#, false), (r#"sum_together "$@""#, true)]
        .into_iter()
        .filter(|(_, only_summed)| paths(*only_summed).count() >= MIN_BATCH_SIZE)
        .map(|(code, only_summed)| Script::new(code).paths(paths(only_summed)));
    scripts.collect_vec().into_iter()
}

/// A tag and its value, as the scripts print them.
pub(super) type OutputRecord<'a> = (&'a [u8], &'a [u8]);

pub(super) fn record_text(records: &[OutputRecord], tag: &str) -> Option<String> {
    Some(String::from_utf8_lossy(record_value(records, tag)?).trim_end().to_owned())
}

pub(super) fn record_value<'a>(records: &[OutputRecord<'a>], tag: &str) -> Option<&'a [u8]> {
    records.iter().find(|record| record.0 == tag.as_bytes()).map(|record| record.1)
}

/// Parses the records that come before the first request: the umask, the current user, and the accounts that were
/// looked up.
fn parse_header(records: &[OutputRecord]) -> Option<StatResults> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^uid=(\d+)(?:\((.*?)\))? gid=(\d+)(?:\((.*?)\))?").expect("the pattern is valid")
    });
    let id = record_text(records, "id")?;
    let found = ID.captures(&id)?;
    let account =
        |index: usize| UserOrGroup::parse(&found[index], found.get(index + 1).map_or("", |name| name.as_str()));
    let number = |tag, index| record_text(records, tag)?.split(':').nth(index)?.parse().ok();
    let groups = id.split_once(" groups=").map_or("", |(_, groups)| groups).split(',');
    Some(StatResults {
        supplementary_groups: groups.filter_map(|group| group.split(['(', ' ']).next()?.parse().ok()).collect(),
        umask: u32::from_str_radix(&record_text(records, "umask")?, 8).ok()?,
        current_user: account(1)?,
        current_group: account(3)?,
        requested_uid: number("account", 2).or_else(|| number("user", 0)),
        unsafe_writes: record_text(records, "unsafe").unwrap_or_default(),
        primary_gid: number("account", 3),
        requested_gid: number("group", 2),
        ..StatResults::default()
    })
}

fn parse_entry(records: &[OutputRecord]) -> Option<StatEntry> {
    let mut parts = records.split_inclusive(|(tag, _)| *tag == b"listing");
    let chain =
        parts.next()?.split(|(tag, _)| *tag == b"spot").skip(1).map(parse_path_state).collect::<Option<Vec<_>>>()?;
    let mut chain = chain.into_iter();
    let mut entry = StatEntry {
        unresolved: chain.next()?,
        link_hops: chain.collect(),
        descendants: Vec::new(),
        unreadable: Vec::new(),
    };
    if let Some(listing) = record_value(records, "listing") {
        entry.descendants = parse_listing(&entry.resolved().real_path, listing)?;
    }
    let (closed, details): (Vec<OutputRecord>, Vec<_>) = parts.flatten().partition(|(tag, _)| *tag == b"closed");
    entry.unreadable = closed
        .iter()
        .map(|(_, name)| normalize_path(&entry.resolved().real_path.join(path_from_bytes(name))))
        .collect();
    for details in details.chunk_by(|_, next| next.0 != b"inside") {
        let real_path =
            normalize_path(&entry.resolved().real_path.join(path_from_bytes(record_value(details, "inside")?)));
        // A path that appeared after the listing was made is ignored.
        if let Ok(index) = entry.descendants.binary_search_by(|state| state.real_path.cmp(&real_path)) {
            add_details(entry.descendants[index].node.as_mut()?, details)?;
        }
    }
    Some(entry)
}

fn parse_path_state(records: &[OutputRecord]) -> Option<PathState> {
    let [existing_ancestor, rest] =
        ["anchor", "rest"].map(|tag| path_from_bytes(record_value(records, tag).unwrap_or_default()));
    let real_path = normalize_path(&existing_ancestor.join(rest));
    let node = match record_text(records, "stat") {
        Some(line) => {
            let mut node = FileNode::parse(&line)?;
            add_details(&mut node, records)?;
            Some(node)
        }
        None => None,
    };
    let inherited_group = record_text(records, "inherited").and_then(|line| {
        let (id, name) = line.split_once('/')?;
        UserOrGroup::parse(id, name)
    });
    let is_blocked = record_value(records, "blocked").is_some();
    let has_labels = record_text(records, "filesystem")
        .is_some_and(|name| !FILE_SYSTEMS_WITH_ONE_LABEL.iter().any(|known| name.starts_with(known)));
    Some(PathState {
        path: real_path.clone(),
        real_path,
        node,
        is_blocked,
        has_labels,
        existing_ancestor,
        inherited_group,
    })
}

/// Adds a link's target, or a file's checksum and content, from the records.
fn add_details(node: &mut FileNode, records: &[OutputRecord]) -> Option<()> {
    if let Some(target) = record_value(records, "link") {
        node.kind = FileKind::Link(path_from_bytes(target.strip_suffix(b"\n")?).as_path().into());
    }
    node.sha1 = record_text(records, "sha1").and_then(|line| line.get(..40).map(str::to_owned));
    if let Some(encoded) = record_text(records, "data") {
        let content = FileContent::from(BASE64_STANDARD.decode(encoded.replace('\n', "")).ok()?);
        node.bytes = content.bytes().map(Into::into);
        node.sha1 = Some(content.sha1);
    }
    Some(())
}

/// Parses a directory listing. Each line ends in two slashes, which cannot occur in a path that `find` prints.
pub(super) fn parse_listing(directory: &Path, listing: &[u8]) -> Option<Vec<PathState>> {
    static LINE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let line = format!(r"(?s-u)((?:[^/]*/){{{STAT_FIELD_COUNT}}})\./(.*?)//\n");
        regex::bytes::Regex::new(&line).expect("the pattern is valid")
    });
    let parse_line = |found: regex::bytes::Captures| {
        let node = FileNode::parse(String::from_utf8_lossy(&found[1]).strip_suffix('/')?)?;
        Some(PathState::existing(directory.join(path_from_bytes(&found[2])), node))
    };
    let mut states = LINE.captures_iter(listing).map(parse_line).collect::<Option<Vec<_>>>()?;
    states.sort_by(|one, other| one.real_path.cmp(&other.real_path));
    Some(states)
}

/// Removes `.` and `..` components without reading the file system, which is safe if the path passes through no link.
pub(super) fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized
}
