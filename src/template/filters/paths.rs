//! Filters over paths, with the results of Python's `os.path`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::input::{self, text};
use super::{Call, Filter};
use crate::controller::Controller;
use crate::controller::users;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.basename"], &[], |path, _| Ok(split(text(path)?, &['/']).1.into())),
    Filter::new(&["ansible.builtin.dirname"], &[], |path, _| Ok(split(text(path)?, &['/']).0.into())),
    Filter::new(&["ansible.builtin.splitext"], &[], splitext),
    Filter::new(&["ansible.builtin.normpath"], &[], |path, _| Ok(normalized(text(path)?).into())),
    Filter::new(&["ansible.builtin.path_join"], &[], path_join),
    Filter::new(&["ansible.builtin.commonpath"], &[], commonpath),
    Filter::new(&["ansible.builtin.relpath"], &["start"], relpath),
    Filter::new(&["ansible.builtin.realpath"], &[], realpath),
    Filter::new(&["ansible.builtin.expanduser"], &[], expanduser),
    Filter::new(&["ansible.builtin.expandvars"], &[], expandvars),
    Filter::new(&["ansible.builtin.fileglob"], &[], fileglob),
    Filter::new(&["ansible.builtin.win_basename"], &[], |path, _| Ok(split(drive(text(path)?).1, WINDOWS).1.into())),
    Filter::new(&["ansible.builtin.win_dirname"], &[], win_dirname),
    Filter::new(&["ansible.builtin.win_splitdrive"], &[], |path, _| Ok(pair(drive(text(path)?)))),
];

const WINDOWS: &[char] = &['\\', '/'];

fn pair((first, second): (&str, &str)) -> Value {
    vec![first, second].into()
}

/// The folder and the name.
pub fn split<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (folder, name) = path.split_at(path.rfind(separators).map_or(0, |at| at + 1));
    (Some(folder.trim_end_matches(separators)).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

fn splitext(path: &Value, _: &Call) -> Result<Value> {
    let path = text(path)?;
    let name = split(path, &['/']).1.trim_start_matches('.');
    Ok(pair(path.split_at(path.len() - name.rfind('.').map_or(0, |at| name.len() - at))))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn normalized(path: &str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut kept = Vec::new();
    for part in parts(path) {
        if part != ".." || (kept.pop_if(|last| *last != "..").is_none() && root.is_empty()) {
            kept.push(part);
        }
    }
    if root.is_empty() && kept.is_empty() { ".".to_owned() } else { root.to_owned() + &kept.join("/") }
}

fn texts(list: &Value) -> Result<Vec<&str>> {
    match input::list(list)? {
        [] => Err(Error::new("the list of paths is empty")),
        paths => paths.iter().map(text).collect(),
    }
}

fn path_join(value: &Value, _: &Call) -> Result<Value> {
    if value.as_str().is_some() {
        return Ok(value.clone());
    }
    Ok(PathBuf::from_iter(texts(value)?).as_path().into())
}

fn shared_parts(a: &str, b: &str) -> usize {
    parts(a).zip(parts(b)).take_while(|(a, b)| a == b).count()
}

fn commonpath(value: &Value, _: &Call) -> Result<Value> {
    let paths = texts(value)?;
    let Ok(is_absolute) = paths.iter().map(|path| path.starts_with('/')).all_equal_value() else {
        return Err(Error::new("absolute and relative paths have nothing in common"));
    };
    let shared = paths.iter().map(|path| shared_parts(paths[0], path)).min().unwrap_or(0);
    Ok([if is_absolute { "/" } else { "" }, &parts(paths[0]).take(shared).join("/")].concat().into())
}

fn relpath(path: &Value, call: &Call) -> Result<Value> {
    let absolute = |path| normalized(&call.scope.controller().working_directory.join::<&str>(path).to_string_lossy());
    let (path, start) = (absolute(text(path)?), absolute(call.text_or("start", ".")?));
    let shared = shared_parts(&path, &start);
    Ok(normalized(&parts(&start).skip(shared).map(|_| "..").chain(parts(&path).skip(shared)).join("/")).into())
}

/// Follows links as far as the path exists.
fn realpath(path: &Value, call: &Call) -> Result<Value> {
    const MOST_LINKS: usize = 40;
    let full = call.scope.controller().working_directory.join(text(path)?);
    let reversed = |path: &Path| path.iter().rev().map(ToOwned::to_owned).collect_vec();
    let (mut real, mut pending, mut links) = (PathBuf::new(), reversed(&full), 0);
    while let Some(part) = pending.pop() {
        match real.join(&part).read_link() {
            _ if part == ".." => _ = real.pop(),
            _ if part == "." => {}
            Ok(target) if links < MOST_LINKS => {
                links += 1;
                pending.extend(reversed(&target));
            }
            _ => real.push(part),
        }
    }
    Ok(real.as_path().into())
}

fn expanduser(value: &Value, call: &Call) -> Result<Value> {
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

fn expandvars(value: &Value, call: &Call) -> Result<Value> {
    let (path, mut expanded, mut done) = (text(value)?, String::new(), 0);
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

/// The files, not folders, that a shell's pattern matches in `folder`, in order of name.
pub fn matching_files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    // To Python, `**` is no more than `*`.
    let simple: String = pattern.chars().dedup_by(|a, b| *a == '*' && *b == '*').collect();
    let full = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(simple);
    let paths = glob::glob(&full.to_string_lossy())
        .map_err(|cause| Error::new(format!("`{pattern}` is not a valid pattern: {}", cause.msg)))?;
    let is_hidden = |part: &std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
    let is_asked_for = |path: &Path| {
        let written = Path::new(pattern).iter().rev().filter(|part| *part != ".");
        path.iter().rev().zip(written).all(|(found, written)| !is_hidden(found) || is_hidden(written))
    };
    Ok(paths.flatten().filter(|path| path.is_file() && is_asked_for(path)).collect())
}

fn fileglob(value: &Value, call: &Call) -> Result<Value> {
    let (pattern, Controller { working_directory, .. }) = (text(value)?, &**call.scope.controller());
    let base = if pattern.starts_with('/') { Path::new("") } else { working_directory };
    Ok(matching_files(base, pattern)?.iter().map(|path| path.strip_prefix(base).unwrap_or(path)).collect())
}

/// The drive or share of a Windows path, and the rest.
fn drive(path: &str) -> (&str, &str) {
    let end = match path.as_bytes() {
        [b'\\' | b'/', b'\\' | b'/', ..] => path.match_indices(WINDOWS).nth(3).map_or(path.len(), |(at, _)| at),
        [_, b':', ..] => 2,
        _ => 0,
    };
    path.split_at(end)
}

fn win_dirname(path: &Value, _: &Call) -> Result<Value> {
    let (drive, rest) = drive(text(path)?);
    Ok([drive, split(rest, WINDOWS).0].concat().into())
}
