//! Running `probe.sh`, and reading what it prints.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;

use super::node::{FIELDS, FORMAT};
use super::stored::path_of;
use super::{Account, Content, Entry, Kind, Look, Node, Spot, Survey};
use crate::shell::{Script, Shell};
use crate::value::{Error, Result};

/// The most links in a row that are followed, as in Linux.
pub(super) const MOST_HOPS: usize = 40;
/// How many paths share a `stat`, and the fewest for which that pays.
const READ_TOGETHER: usize = 64;
const WORTH_SHARING: usize = 3;

pub(super) async fn survey(shell: &Shell, looks: &[Look], user: Option<&str>, group: Option<&str>) -> Result<Survey> {
    Ok(survey_and_run(shell, looks, user, group, None).await?.0)
}

/// Also gives what `extra` prints, which must not hold a NUL.
pub(super) async fn survey_and_run(
    shell: &Shell,
    looks: &[Look],
    user: Option<&str>,
    group: Option<&str>,
    extra: Option<Script>,
) -> Result<(Survey, String)> {
    let name = |given: Option<&str>| given.filter(|name| name.parse::<u32>().is_err()).unwrap_or_default().to_owned();
    let mut paths = Vec::with_capacity(looks.len());
    for look in looks {
        let mut path = PathBuf::from(shell.expand(&look.written).await?);
        path.extend(&look.rest);
        paths.push(path);
    }
    let roams = extra.is_none() && paths.iter().all(|path| path.is_absolute());
    let mut script = Script::new(include_str!("probe.sh"))
        .with("format", FORMAT)
        .with("roams", if roams { "yes" } else { "" })
        .with("user", name(user))
        .with("group", name(group));
    for (at, (look, path)) in looks.iter().zip(&paths).enumerate() {
        if at % READ_TOGETHER == 0 {
            script = read_together(looks.iter().zip(&paths).skip(at).take(READ_TOGETHER)).fold(script, Script::then);
        }
        let arguments = [
            if look.sums { "yes" } else { "" },
            &look.read_limit.map(|limit| limit.to_string()).unwrap_or_default(),
            &look.known_sha1,
            &look.depth.to_string(),
            if look.lists_through_links { "-L" } else { "" },
            &if look.stays_at_link { 0 } else { MOST_HOPS }.to_string(),
            if look.is_search { "search" } else { "list" },
        ];
        // An empty path names nothing, and must not come to mean the working folder.
        let code = match path.as_os_str().is_empty() {
            true => "look_nowhere",
            false if look.is_in_home => r#"look_in_home "$@""#,
            false => r#"look "$@""#,
        };
        script = script.then(Script::new(code).paths([path.as_path()].into_iter().chain(arguments.map(Path::new))));
    }
    let printed = shell.look(&extra.into_iter().fold(script, Script::then)).await?.success()?;
    let tail = String::from_utf8_lossy(printed.rsplit(|byte| *byte == 0).next().unwrap_or_default()).into_owned();
    let records = printed.split(|byte| *byte == 0).tuples().collect_vec();
    let garbled =
        || Error::new("cannot read what the host says of its files").hint("it needs GNU's or BusyBox's `stat`");
    let mut sections = records.split(|(tag, _)| *tag == b"look");
    let mut survey = sections.next().and_then(identity).ok_or_else(garbled)?;
    for (look, path) in looks.iter().zip(paths) {
        let section = sections.next().ok_or_else(garbled)?;
        let mut entry = entry(section).ok_or_else(garbled)?;
        entry.start.path = if look.is_in_home { path_of(value(section, "asked").unwrap_or_default()) } else { path };
        survey.now = text(section, "now").and_then(|now| now.parse().ok()).unwrap_or(survey.now);
        if entry.start.anchor.as_os_str().is_empty() && !look.may_be_denied {
            return Err(entry.start.fault("is in a folder that this user may not enter: permission denied"));
        }
        survey.entries.push(entry);
    }
    Ok((survey, tail))
}

/// Starting a program is most of what a look costs. It takes only the paths that every `sha1sum` prints as they are.
fn read_together<'a>(looks: impl Iterator<Item = (&'a Look, &'a PathBuf)>) -> impl Iterator<Item = Script> {
    let is_plain = |path: &str| {
        let is_odd = |letter: char| letter.is_control() || letter == '\\';
        path.starts_with('/') && !path.ends_with('/') && !path.contains("//") && !path.contains(is_odd)
    };
    let plain = looks.filter(|(look, path)| !look.is_in_home && path.to_str().is_some_and(is_plain)).collect_vec();
    let paths =
        |only_summed: bool| plain.iter().filter(move |(look, _)| look.sums || !only_summed).map(|it| it.1.as_path());
    let scripts = [(r#"stat_together "$@""#, false), (r#"sum_together "$@""#, true)]
        .into_iter()
        .filter(|(_, only_summed)| paths(*only_summed).count() >= WORTH_SHARING)
        .map(|(code, only_summed)| Script::new(code).paths(paths(only_summed)));
    scripts.collect_vec().into_iter()
}

pub(super) type Record<'a> = (&'a [u8], &'a [u8]);

pub(super) fn text(records: &[Record], tag: &str) -> Option<String> {
    Some(String::from_utf8_lossy(value(records, tag)?).trim_end().to_owned())
}

pub(super) fn value<'a>(records: &[Record<'a>], tag: &str) -> Option<&'a [u8]> {
    records.iter().find(|record| record.0 == tag.as_bytes()).map(|record| record.1)
}

fn identity(records: &[Record]) -> Option<Survey> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^uid=(\d+)(?:\((.*?)\))? gid=(\d+)(?:\((.*?)\))?").expect("the pattern is valid")
    });
    let id = text(records, "id")?;
    let found = ID.captures(&id)?;
    let account = |at: usize| Account::parse(&found[at], found.get(at + 1).map_or("", |name| name.as_str()));
    let number = |tag, at| text(records, tag)?.split(':').nth(at)?.parse().ok();
    Some(Survey {
        umask: u32::from_str_radix(&text(records, "umask")?, 8).ok()?,
        own_user: account(1)?,
        own_group: account(3)?,
        named_user: number("account", 2).or_else(|| number("user", 0)),
        login_group: number("account", 3),
        named_group: number("group", 2),
        ..Survey::default()
    })
}

fn entry(records: &[Record]) -> Option<Entry> {
    let mut parts = records.split_inclusive(|(tag, _)| *tag == b"listing");
    let chain = parts.next()?.split(|(tag, _)| *tag == b"spot").skip(1).map(spot).collect::<Option<Vec<_>>>()?;
    let mut chain = chain.into_iter();
    let mut entry = Entry { start: chain.next()?, hops: chain.collect(), inside: Vec::new(), closed: Vec::new() };
    if let Some(listing) = value(records, "listing") {
        entry.inside = listed(&entry.end().location, listing)?;
    }
    let (closed, details): (Vec<Record>, Vec<_>) = parts.flatten().partition(|(tag, _)| *tag == b"closed");
    entry.closed = closed.iter().map(|(_, name)| clean(&entry.end().location.join(path_of(name)))).collect();
    for details in details.chunk_by(|_, next| next.0 != b"inside") {
        let location = clean(&entry.end().location.join(path_of(value(details, "inside")?)));
        // What appeared after the listing is left out.
        if let Ok(at) = entry.inside.binary_search_by(|spot| spot.location.cmp(&location)) {
            add_details(entry.inside[at].node.as_mut()?, details)?;
        }
    }
    Some(entry)
}

fn spot(records: &[Record]) -> Option<Spot> {
    let [anchor, rest] = ["anchor", "rest"].map(|tag| path_of(value(records, tag).unwrap_or_default()));
    let location = clean(&anchor.join(rest));
    let node = match text(records, "stat") {
        Some(line) => {
            let mut node = Node::parse(&line)?;
            add_details(&mut node, records)?;
            Some(node)
        }
        None => None,
    };
    let inherited_group = text(records, "inherited").and_then(|line| {
        let (id, name) = line.split_once('/')?;
        Account::parse(id, name)
    });
    let is_blocked = value(records, "blocked").is_some();
    Some(Spot { path: location.clone(), location, node, is_blocked, anchor, inherited_group })
}

fn add_details(node: &mut Node, records: &[Record]) -> Option<()> {
    if let Some(target) = value(records, "link") {
        node.kind = Kind::Link(path_of(target.strip_suffix(b"\n")?).as_path().into());
    }
    node.sha1 = text(records, "sha1").and_then(|line| line.get(..40).map(str::to_owned));
    if let Some(encoded) = text(records, "data") {
        let content = Content::from(BASE64_STANDARD.decode(encoded.replace('\n', "")).ok()?);
        (node.bytes, node.sha1) = (content.bytes().map(Into::into), Some(content.sha1));
    }
    Some(())
}

/// Each line ends in two slashes, which no name that `find` gives can hold.
pub(super) fn listed(folder: &Path, listing: &[u8]) -> Option<Vec<Spot>> {
    static LINE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let line = format!(r"(?s-u)((?:[^/]*/){{{FIELDS}}})\./(.*?)//\n");
        regex::bytes::Regex::new(&line).expect("the pattern is valid")
    });
    let spot = |found: regex::bytes::Captures| {
        let node = Node::parse(String::from_utf8_lossy(&found[1]).strip_suffix('/')?)?;
        Some(Spot::found(folder.join(path_of(&found[2])), node))
    };
    let mut spots = LINE.captures_iter(listing).map(spot).collect::<Option<Vec<_>>>()?;
    spots.sort_by(|one, other| one.location.cmp(&other.location));
    Some(spots)
}

/// Without `.` and `..`, which is safe in a path that goes through no link.
pub(super) fn clean(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}
