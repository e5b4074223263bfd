//! The lookups, with one module for each topic.

mod files;
mod image_tag;
mod kustomize;
mod lists;
mod passwords;
mod process;
mod search;
mod sequence;
pub(super) mod sops;
mod tables;
mod terraform;
mod url;
mod variables;

use std::path::{Path, PathBuf};

pub(super) use self::search::search_path_for;
use super::filters::input;
use super::registry::short_name;
use super::{Lookup, PluginCall};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const ALL: &[&[Lookup]] = &[
    files::LOOKUPS,
    image_tag::LOOKUPS,
    kustomize::LOOKUPS,
    lists::LOOKUPS,
    passwords::LOOKUPS,
    process::LOOKUPS,
    search::LOOKUPS,
    sequence::LOOKUPS,
    sops::LOOKUPS,
    tables::LOOKUPS,
    terraform::LOOKUPS,
    url::LOOKUPS,
    variables::LOOKUPS,
];

/// Whether the lookup reads only variables and the controller's files, and so cannot observe a change to a cluster.
pub(super) fn reads_only_local_data(lookup: &Lookup) -> bool {
    const LOCAL_LOOKUPS: &[&[Lookup]] = &[
        files::LOOKUPS,
        kustomize::LOOKUPS,
        lists::LOOKUPS,
        passwords::LOOKUPS,
        search::LOOKUPS,
        sequence::LOOKUPS,
        sops::LOOKUPS,
        tables::LOOKUPS,
        variables::LOOKUPS,
    ];
    lookup.names == ["ansible.builtin.env"]
        || LOCAL_LOOKUPS.iter().copied().flatten().any(|local| local.names == lookup.names)
}

/// Whether the lookup with this short name only reads local data, so that running it once more does no harm.
pub(super) fn is_repeatable(name: &str) -> bool {
    let mut all = ALL.iter().copied().flatten();
    name != "password" && all.any(|lookup| short_name(lookup.names[0]) == name && reads_only_local_data(lookup))
}

/// One result for each term, which must be text.
fn each_term<T: Into<Value>>(call: &PluginCall, look_up: impl Fn(&str) -> Result<T>) -> Result<Vec<Value>> {
    call.varargs.iter().map(|term| look_up(input::text(term)?).map(Into::into)).collect()
}

fn playbook_directory(call: &PluginCall) -> PathBuf {
    let directory = call.scope.search_path().last().map_or(Path::new("."), PathBuf::as_path);
    call.scope.controller().absolute(directory)
}

/// Parses a term such as `user section=db file=a.ini`. Returns the text before the first option, and a copy of `call`
/// with the options added. A value extends to the next option, so it may contain spaces.
fn with_inline_options<'a>(term: &str, call: &PluginCall<'a>, options: &[&str]) -> Result<(String, PluginCall<'a>)> {
    let mut named = call.named.clone();
    let mut head = term;
    for found in PythonRegex::new(r"(?:^|\s)(\w+)=", RegexFlags::default())?.find_all(term)?.iter().rev() {
        let (Some(whole), name) = (found.get(0), &found[1]) else { continue };
        if !options.contains(&name) {
            return Err(Error::new(format!("there is no option `{name}`")).suggest(name, options));
        }
        named.insert(name, unquoted(head[whole.end()..].trim()));
        head = &head[..whole.start()];
    }
    Ok((unquoted(head.trim()).to_owned(), PluginCall { named, varargs: Vec::new(), ..*call }))
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(text)
}
