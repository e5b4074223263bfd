//! Decides what an `apt` task must ask apt-get to do, given the packages that dpkg already has.

use itertools::Itertools;

use super::apt::SECTION_KIND;
use super::apt_get::CONFIG_FILES_ONLY;
use super::transaction::{UNKNOWN_VERSION, is_match};
use crate::contract::Args;
use crate::modules::host::system::operation::{enabled_flags, safe_argument};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::{Error, Result};

/// One item of the `name` option: a name or a glob, optionally with `=VERSION` or `>=VERSION`.
pub(super) struct PackageSpec<'a> {
    /// The whole item, as the task wrote it.
    pub written: &'a str,
    pub name: &'a str,
    version: Option<&'a str>,
    pub min_version: Option<&'a str>,
}

impl<'a> PackageSpec<'a> {
    pub(super) fn parse_all(args: &'a Args) -> Result<Vec<Self>> {
        let written = args.list("name").iter().filter_map(|item| item.as_str()).map(str::trim);
        let parse = |written: &'a str| {
            let (name, version) =
                written.split_once('=').map_or((written, None), |(name, version)| (name, Some(version)));
            let (name, version, min_version) =
                name.strip_suffix('>').map_or((name, version, None), |name| (name, None, version));
            // apt-get takes a trailing `-` as a request for removal, and a leading `?` or `~` as a search pattern.
            if safe_argument(args, "name", name)?.ends_with('-') || name.starts_with(['?', '~']) {
                return Err(Error::new(format!("`{name}` is not the name of a package")).at(args.location("name")));
            }
            Ok(Self { written, name, version, min_version })
        };
        written.filter(|item| !item.is_empty()).map(parse).collect()
    }

    /// The name and the version of each package in dpkg's database that matches this item.
    fn matching_packages<'s>(&self, snapshot: &'s SystemSnapshot) -> Vec<(&'s str, &'s str)> {
        let name = snapshot.entry("native", self.name).unwrap_or(self.name);
        let all =
            [SECTION_KIND, "broken"].into_iter().flat_map(|kind| snapshot.names(kind).map(move |name| (kind, name)));
        let named = all.filter(|(_, known)| is_match(name, known));
        let has_version = |installed: &str| {
            installed == UNKNOWN_VERSION || self.version.is_none_or(|version| is_match(version, installed))
        };
        named
            .filter_map(|(kind, name)| {
                Some((name, snapshot.entry(kind, name).filter(|installed| has_version(installed))?))
            })
            .collect()
    }

    /// Whether the installed packages satisfy this item. A glob never counts as satisfied, because only apt-get knows
    /// all the packages that it matches.
    fn is_satisfied(&self, snapshot: &SystemSnapshot) -> bool {
        let is_installed = |(name, version): &(&str, &str)| {
            *version != CONFIG_FILES_ONLY && snapshot.entry(SECTION_KIND, name).is_some()
        };
        let is_new_enough =
            snapshot.has(&format!("enough/{}", self.name)) || snapshot.is_simulated(SECTION_KIND, self.name);
        let is_provided = self.written == self.name && snapshot.has(&format!("provided/{}", self.name));
        is_provided
            || !self.is_glob()
                && self.matching_packages(snapshot).iter().any(is_installed)
                && (self.min_version.is_none() || is_new_enough)
    }

    fn is_glob(&self) -> bool {
        self.name.contains(['*', '?', '['])
    }

    fn apt_get_argument(&self) -> String {
        if self.min_version.is_some() { self.name } else { self.written }.to_owned()
    }
}

/// The verb, followed by the flags of the task's options that apply to that verb.
pub(super) fn verb_with_flags(args: &Args, verb: &str) -> String {
    let table: &[_] = if verb.ends_with("remove") {
        &[("purge", "--purge"), ("autoremove", "--auto-remove")]
    } else {
        &[("only_upgrade", "--only-upgrade"), ("fail_on_autoremove", "--no-remove"), ("autoremove", "--auto-remove")]
    };
    [vec![verb.to_owned()], enabled_flags(args, table)].concat().join(" ")
}

/// The verb and the packages for apt-get, or `None` if dpkg's database shows that there is nothing to do.
pub(super) fn apt_get_request(
    wanted: &[PackageSpec],
    snapshot: &SystemSnapshot,
    args: &Args,
) -> Result<Option<(String, Vec<String>)>> {
    let state = args.required_text("state");
    let is_all = wanted.iter().any(|spec| spec.name == "*");
    let name_error = |message: &str| Err(Error::new(message).at(args.location("name")));
    let is_eligible = |spec: &&PackageSpec| {
        !args.flag("only_upgrade") || spec.is_glob() || snapshot.entry(SECTION_KIND, spec.name).is_some()
    };
    let (verb, packages) = match (args.required_text("upgrade"), state) {
        ("dist" | "full", _) => ("dist-upgrade", Vec::new()),
        ("yes" | "safe", _) => ("upgrade --with-new-pkgs", Vec::new()),
        (_, "latest") if is_all && wanted.len() == 1 => ("upgrade --with-new-pkgs", Vec::new()),
        _ if is_all => return name_error("`*` can only stand alone, with `state: latest`"),
        (_, "fixed") => ("install --fix-broken", wanted.iter().map(PackageSpec::apt_get_argument).collect()),
        _ if wanted.is_empty() && args.flag("autoremove") => ("autoremove", Vec::new()),
        _ => {
            let (verb, packages) = match state {
                "absent" => {
                    let found = wanted.iter().flat_map(|spec| spec.matching_packages(snapshot));
                    let found = found.filter(|(_, version)| *version != CONFIG_FILES_ONLY || args.flag("purge"));
                    ("remove", found.map(|(name, _)| name.to_owned()).unique().collect_vec())
                }
                "build-dep" => ("build-dep", wanted.iter().map(PackageSpec::apt_get_argument).collect()),
                "latest" => ("install", wanted.iter().filter(is_eligible).map(PackageSpec::apt_get_argument).collect()),
                _ => {
                    let missing =
                        wanted.iter().filter(is_eligible).filter(|spec| !spec.is_satisfied(snapshot)).collect_vec();
                    let has_versions = missing.iter().any(|spec| spec.written != spec.name);
                    let keeps_versions = !has_versions && missing.iter().any(|spec| spec.is_glob());
                    let verb = if keeps_versions { "install --no-upgrade" } else { "install" };
                    (verb, missing.into_iter().map(PackageSpec::apt_get_argument).collect())
                }
            };
            if packages.is_empty() {
                return Ok(None);
            }
            (verb, packages)
        }
    };
    Ok(Some((verb_with_flags(args, verb), packages)))
}
