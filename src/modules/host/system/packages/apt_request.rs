//! What a task of `apt` asks of apt-get, given what dpkg has.

use itertools::Itertools;

use super::apt::KIND;
use super::apt_get::LEFTOVERS;
use super::transaction::{SOME_VERSION, is_match};
use crate::contract::Args;
use crate::modules::host::system::manage::{flags, plain_name};
use crate::modules::host::system::reading::Reading;
use crate::value::{Error, Result};

/// One item of `name`.
pub struct Wanted<'a> {
    pub written: &'a str,
    pub name: &'a str,
    version: Option<&'a str>,
    pub least: Option<&'a str>,
}

impl<'a> Wanted<'a> {
    pub fn all(args: &'a Args) -> Result<Vec<Self>> {
        let written = args.list("name").iter().filter_map(|item| item.as_str()).map(str::trim);
        let read = |written: &'a str| {
            let (name, version) = written.split_once('=').map_or((written, None), |(name, it)| (name, Some(it)));
            let (name, version, least) = name.strip_suffix('>').map_or((name, version, None), |it| (it, None, version));
            // To apt-get, a minus at the end means removal, and the others start a search.
            if plain_name(args, "name", name)?.ends_with('-') || name.starts_with(['?', '~']) {
                return Err(Error::new(format!("`{name}` is not the name of a package")).at(args.location("name")));
            }
            Ok(Self { written, name, version, least })
        };
        written.filter(|item| !item.is_empty()).map(read).collect()
    }

    /// The packages of this name or glob and version that dpkg has, with their versions.
    fn found<'s>(&self, seen: &'s Reading) -> Vec<(&'s str, &'s str)> {
        let name = seen.about("native", self.name).unwrap_or(self.name);
        let all = [KIND, "broken"].into_iter().flat_map(|kind| seen.names(kind).map(move |name| (kind, name)));
        let named = all.filter(|(_, known)| is_match(name, known));
        let is_meant = |it: &str| it == SOME_VERSION || self.version.is_none_or(|version| is_match(version, it));
        named.filter_map(|(kind, name)| Some((name, seen.about(kind, name).filter(|it| is_meant(it))?))).collect()
    }

    /// Only apt-get knows all that a glob matches.
    fn is_present(&self, seen: &Reading) -> bool {
        let is_whole = |(name, version): &(&str, &str)| *version != LEFTOVERS && seen.about(KIND, name).is_some();
        let is_enough = seen.has(&format!("enough/{}", self.name)) || seen.is_assumed(KIND, self.name);
        let is_provided = self.written == self.name && seen.has(&format!("provided/{}", self.name));
        is_provided || !self.is_glob() && self.found(seen).iter().any(is_whole) && (self.least.is_none() || is_enough)
    }

    fn is_glob(&self) -> bool {
        self.name.contains(['*', '?', '['])
    }

    fn for_apt_get(&self) -> String {
        if self.least.is_some() { self.name } else { self.written }.to_owned()
    }
}

/// The verb with those of the task's flags that go with it.
pub fn flagged(args: &Args, verb: &str) -> String {
    let table: &[_] = if verb.ends_with("remove") {
        &[("purge", "--purge"), ("autoremove", "--auto-remove")]
    } else {
        &[("only_upgrade", "--only-upgrade"), ("fail_on_autoremove", "--no-remove"), ("autoremove", "--auto-remove")]
    };
    [vec![verb.to_owned()], flags(args, table)].concat().join(" ")
}

/// apt-get's verb and packages, unless dpkg's records show that there is nothing to do.
pub fn request(wanted: &[Wanted], seen: &Reading, args: &Args) -> Result<Option<(String, Vec<String>)>> {
    let (state, is_all) = (args.required_text("state"), wanted.iter().any(|it| it.name == "*"));
    let fault = |message: &str| Err(Error::new(message).at(args.location("name")));
    let is_meant = |it: &&Wanted| !args.flag("only_upgrade") || it.is_glob() || seen.about(KIND, it.name).is_some();
    let (verb, packages) = match (args.required_text("upgrade"), state) {
        ("dist" | "full", _) => ("dist-upgrade", Vec::new()),
        ("yes" | "safe", _) => ("upgrade --with-new-pkgs", Vec::new()),
        (_, "latest") if is_all && wanted.len() == 1 => ("upgrade --with-new-pkgs", Vec::new()),
        _ if is_all => return fault("`*` can only stand alone, with `state: latest`"),
        (_, "fixed") => ("install --fix-broken", wanted.iter().map(Wanted::for_apt_get).collect()),
        _ if wanted.is_empty() && args.flag("autoremove") => ("autoremove", Vec::new()),
        _ => {
            let (verb, packages) = match state {
                "absent" => {
                    let found = wanted.iter().flat_map(|it| it.found(seen));
                    let found = found.filter(|(_, version)| *version != LEFTOVERS || args.flag("purge"));
                    ("remove", found.map(|(name, _)| name.to_owned()).unique().collect_vec())
                }
                "build-dep" => ("build-dep", wanted.iter().map(Wanted::for_apt_get).collect()),
                "latest" => ("install", wanted.iter().filter(is_meant).map(Wanted::for_apt_get).collect()),
                _ => {
                    let missing = wanted.iter().filter(is_meant).filter(|it| !it.is_present(seen)).collect_vec();
                    let has_versions = missing.iter().any(|it| it.written != it.name);
                    let keeps_versions = !has_versions && missing.iter().any(|it| it.is_glob());
                    let verb = if keeps_versions { "install --no-upgrade" } else { "install" };
                    (verb, missing.into_iter().map(Wanted::for_apt_get).collect())
                }
            };
            if packages.is_empty() {
                return Ok(None);
            }
            (verb, packages)
        }
    };
    Ok(Some((flagged(args, verb), packages)))
}
