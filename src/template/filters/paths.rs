//! Filters over paths, with the results of Python's `os.path`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::input::{self, text};
use super::{Filter, PluginCall};
use crate::controller::Controller;
use crate::controller::users;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.basename"], &[], |path, _| Ok(split(text(path)?, &['/']).1.into())),
    Filter::new(&["ansible.builtin.dirname"], &[], |path, _| Ok(split(text(path)?, &['/']).0.into())),
    Filter::new(&["ansible.builtin.splitext"], &[], splitext),
    Filter::new(&["ansible.builtin.normpath"], &[], |path, _| Ok(normalize(text(path)?).into())),
    Filter::new(&["ansible.builtin.path_join"], &[], path_join),
    Filter::new(&["ansible.builtin.commonpath"], &[], commonpath),
    Filter::new(&["ansible.builtin.relpath"], &["start"], relpath),
    Filter::new(&["ansible.builtin.realpath"], &[], realpath),
    Filter::new(&["ansible.builtin.expanduser"], &[], expanduser),
    Filter::new(&["ansible.builtin.expandvars"], &[], expandvars),
    Filter::new(&["ansible.builtin.fileglob"], &[], fileglob),
    Filter::new(&["ansible.builtin.win_basename"], &[], |path, _| {
        Ok(split(split_drive(text(path)?).1, WINDOWS_SEPARATORS).1.into())
    }),
    Filter::new(&["ansible.builtin.win_dirname"], &[], win_dirname),
    Filter::new(&["ansible.builtin.win_splitdrive"], &[], |path, _| Ok(pair(split_drive(text(path)?)))),
];

const WINDOWS_SEPARATORS: &[char] = &['\\', '/'];

fn pair((first, second): (&str, &str)) -> Value {
    vec![first, second].into()
}

/// Splits a path into its directory and its last component.
pub(crate) fn split<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (directory, name) = path.split_at(path.rfind(separators).map_or(0, |index| index + 1));
    (Some(directory.trim_end_matches(separators)).filter(|trimmed| !trimmed.is_empty()).unwrap_or(directory), name)
}

fn splitext(path: &Value, _: &PluginCall) -> Result<Value> {
    let path = text(path)?;
    let name = split(path, &['/']).1.trim_start_matches('.');
    Ok(pair(path.split_at(path.len() - name.rfind('.').map_or(0, |index| name.len() - index))))
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn normalize(path: &str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut kept = Vec::new();
    for part in components(path) {
        if part != ".." || (kept.pop_if(|last| *last != "..").is_none() && root.is_empty()) {
            kept.push(part);
        }
    }
    if root.is_empty() && kept.is_empty() { ".".to_owned() } else { root.to_owned() + &kept.join("/") }
}

fn path_list(list: &Value) -> Result<Vec<&str>> {
    match input::list(list)? {
        [] => Err(Error::new("the list of paths is empty")),
        paths => paths.iter().map(text).collect(),
    }
}

fn path_join(value: &Value, _: &PluginCall) -> Result<Value> {
    if value.as_str().is_some() {
        return Ok(value.clone());
    }
    Ok(PathBuf::from_iter(path_list(value)?).as_path().into())
}

fn common_prefix_length(a: &str, b: &str) -> usize {
    components(a).zip(components(b)).take_while(|(a, b)| a == b).count()
}

fn commonpath(value: &Value, _: &PluginCall) -> Result<Value> {
    let paths = path_list(value)?;
    let Ok(is_absolute) = paths.iter().map(|path| path.starts_with('/')).all_equal_value() else {
        return Err(Error::new("absolute and relative paths have nothing in common"));
    };
    let shared = paths.iter().map(|path| common_prefix_length(paths[0], path)).min().unwrap_or(0);
    Ok([if is_absolute { "/" } else { "" }, &components(paths[0]).take(shared).join("/")].concat().into())
}

fn relpath(path: &Value, call: &PluginCall) -> Result<Value> {
    let absolute = |path| normalize(&call.scope.controller().working_directory.join::<&str>(path).to_string_lossy());
    let path = absolute(text(path)?);
    let start = absolute(call.text_or("start", ".")?);
    let shared = common_prefix_length(&path, &start);
    Ok(normalize(&components(&start).skip(shared).map(|_| "..").chain(components(&path).skip(shared)).join("/")).into())
}

/// Resolves symbolic links for as much of the path as exists.
fn realpath(path: &Value, call: &PluginCall) -> Result<Value> {
    const MAX_LINKS: usize = 40;
    let full = call.scope.controller().working_directory.join(text(path)?);
    let reversed = |path: &Path| path.iter().rev().map(ToOwned::to_owned).collect_vec();
    let mut real = PathBuf::new();
    let mut pending = reversed(&full);
    let mut links = 0;
    while let Some(part) = pending.pop() {
        match real.join(&part).read_link() {
            _ if part == ".." => _ = real.pop(),
            _ if part == "." => {}
            Ok(target) if links < MAX_LINKS => {
                links += 1;
                pending.extend(reversed(&target));
            }
            _ => real.push(part),
        }
    }
    Ok(real.as_path().into())
}

fn expanduser(value: &Value, call: &PluginCall) -> Result<Value> {
    let Some(path) = text(value)?.strip_prefix('~') else { return Ok(value.clone()) };
    let (user, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let home = if user.is_empty() { call.scope.controller().env("HOME").map(str::to_owned) } else { home_of(user) };
    Ok(match home {
        Some(home) if rest.is_empty() && home == "/" => home.into(),
        Some(home) => [home.trim_end_matches('/'), rest].concat().into(),
        None => value.clone(),
    })
}

fn home_of(user: &str) -> Option<String> {
    Some(users::home_of(user)?.display().to_string())
}

fn expandvars(value: &Value, call: &PluginCall) -> Result<Value> {
    let path = text(value)?;
    let mut expanded = String::new();
    let mut done = 0;
    let references = PythonRegex::new(r"(?a)\$(?:\w+|\{[^}]*\})", RegexFlags::default())?.find_all(path)?;
    for reference in references.iter().filter_map(|found| found.get(0)) {
        if let Some(content) = call.scope.controller().environment.get(reference.as_str().trim_matches(['$', '{', '}']))
        {
            expanded.extend([&path[done..reference.start()], content]);
            done = reference.end();
        }
    }
    Ok((expanded + &path[done..]).into())
}

/// The files, but not the directories, that a glob pattern matches in the directory, sorted by name.
pub(crate) fn matching_files(directory: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    // Python treats `**` like `*`.
    let simple: String = pattern.chars().dedup_by(|a, b| *a == '*' && *b == '*').collect();
    let full = Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(simple);
    let paths = glob::glob(&full.to_string_lossy())
        .map_err(|cause| Error::new(format!("`{pattern}` is not a valid pattern: {}", cause.msg)))?;
    let is_hidden = |part: &std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
    // A hidden name matches only a part of the pattern that also starts with a dot.
    let is_visible = |path: &Path| {
        let written = Path::new(pattern).iter().rev().filter(|part| *part != ".");
        path.iter().rev().zip(written).all(|(found, written)| !is_hidden(found) || is_hidden(written))
    };
    Ok(paths.flatten().filter(|path| path.is_file() && is_visible(path)).collect())
}

fn fileglob(value: &Value, call: &PluginCall) -> Result<Value> {
    let (pattern, Controller { working_directory, .. }) = (text(value)?, &**call.scope.controller());
    let base = if pattern.starts_with('/') { Path::new("") } else { working_directory };
    Ok(matching_files(base, pattern)?.iter().map(|path| path.strip_prefix(base).unwrap_or(path)).collect())
}

/// Splits a Windows path into its drive or share and the rest.
fn split_drive(path: &str) -> (&str, &str) {
    let end = match path.as_bytes() {
        [b'\\' | b'/', b'\\' | b'/', ..] => {
            path.match_indices(WINDOWS_SEPARATORS).nth(3).map_or(path.len(), |(index, _)| index)
        }
        [_, b':', ..] => 2,
        _ => 0,
    };
    path.split_at(end)
}

fn win_dirname(path: &Value, _: &PluginCall) -> Result<Value> {
    let (drive, rest) = split_drive(text(path)?);
    Ok([drive, split(rest, WINDOWS_SEPARATORS).0].concat().into())
}
