//! What to find out about a path, and what was found.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Account, Kind, Node};
use crate::value::{Error, Result};

/// By default: the attributes of what is at the path and, if that is a link, of where it leads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Look {
    /// The start of the path as the task gave it, with `~` and variables still in it.
    pub(super) written: String,
    pub(super) rest: PathBuf,
    pub(super) sums: bool,
    pub(super) read_limit: Option<u64>,
    pub(super) known_sha1: String,
    /// How many levels of a folder are listed.
    pub(super) depth: u32,
    pub(super) lists_through_links: bool,
    pub(super) stays_at_link: bool,
    pub(super) may_be_denied: bool,
    pub(super) is_search: bool,
    pub(super) is_in_home: bool,
}

impl Look {
    pub fn at(written: &str) -> Self {
        Self { written: written.into(), ..Self::default() }
    }

    /// At a path in which nothing is expanded.
    pub fn exactly(path: &Path) -> Self {
        Self::default().join(path)
    }

    /// In the home of the survey's user. If there is none, the path is empty.
    pub fn in_home(rest: &str) -> Self {
        Self { is_in_home: true, ..Self::exactly(Path::new(rest)) }
    }

    pub fn join(mut self, name: impl AsRef<Path>) -> Self {
        self.rest.extend(name.as_ref());
        self
    }

    /// With the SHA-1 of files.
    pub fn summing(self) -> Self {
        Self { sums: true, ..self }
    }

    /// With the content, and the SHA-1, of files of at most that size.
    pub fn reading(self, limit: u64) -> Self {
        Self { read_limit: Some(limit), ..self }
    }

    /// With the SHA-1, and without the content if it is this one.
    pub fn unless(self, sha1: &str) -> Self {
        Self { known_sha1: sha1.into(), ..self.summing() }
    }

    /// With all that is under a folder.
    pub fn listing(self) -> Self {
        Self { depth: 4096, ..self }
    }

    pub fn listing_one_level(self) -> Self {
        Self { depth: 1, ..self }
    }

    /// A listing that reads no links, and passes over what it may not see.
    pub fn searching(self, depth: Option<u32>) -> Self {
        let all = self.listing().if_allowed();
        Self { is_search: true, depth: all.depth.min(depth.unwrap_or(u32::MAX)), ..all }
    }

    /// A link in a listed folder counts as what it leads to. A search only goes through it.
    pub fn through_links(self) -> Self {
        Self { lists_through_links: true, ..self }
    }

    /// A link at the path itself is not followed.
    pub fn not_following(self) -> Self {
        Self { stays_at_link: true, ..self }
    }

    /// A path in a folder that may not be entered counts as missing.
    pub fn if_allowed(self) -> Self {
        Self { may_be_denied: true, ..self }
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    pub host: String,
    /// One for each look.
    pub entries: Vec<Entry>,
    pub umask: u32,
    /// In check mode, what an earlier command or package would have made may be missing.
    pub is_rehearsal: bool,
    /// The host's time in seconds, if a folder was searched.
    pub now: i64,
    /// The group of the user that the survey was asked for.
    pub login_group: Option<u32>,
    pub(super) own_user: Account,
    pub(super) own_group: Account,
    pub(super) named_user: Option<u32>,
    pub(super) named_group: Option<u32>,
}

impl Survey {
    /// As if only the looks at these places had been asked for.
    pub(super) fn part(&self, places: &[usize]) -> Self {
        Self {
            host: self.host.clone(),
            entries: places.iter().map(|at| self.entries[*at].clone()).collect(),
            own_user: self.own_user.clone(),
            own_group: self.own_group.clone(),
            ..*self
        }
    }

    /// The user that the survey was asked for.
    pub fn user(&self, name: &str) -> Result<Account> {
        self.account("user", name, self.named_user)
    }

    /// The group that the survey was asked for.
    pub fn group(&self, name: &str) -> Result<Account> {
        self.account("group", name, self.named_group)
    }

    fn account(&self, kind: &str, name: &str, found: Option<u32>) -> Result<Account> {
        match name.parse().ok().or(found) {
            None if !self.is_rehearsal => Err(Error::new(format!("the host has no {kind} `{name}`"))),
            id => Ok(Account { id, name: name.into() }),
        }
    }

    /// What is made at the spot when nothing is said of its attributes.
    pub fn fresh(&self, kind: Kind, spot: &Spot) -> Node {
        let mode = match kind {
            Kind::Link(_) => 0o777,
            Kind::Folder if spot.inherited_group.is_some() => 0o2777 & !self.umask,
            Kind::Folder => 0o777 & !self.umask,
            _ => 0o666 & !self.umask,
        };
        let group = spot.inherited_group.as_ref().unwrap_or(&self.own_group).clone();
        Node { kind, mode, owner: self.own_user.clone(), group, links: 1, ..Node::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub(super) start: Spot,
    /// Where each link leads in turn.
    pub(super) hops: Vec<Spot>,
    /// What the folder at the end holds, each folder before its contents.
    pub inside: Vec<Spot>,
    /// The folders that a search could not enter.
    pub closed: Vec<PathBuf>,
}

impl Entry {
    /// The path itself.
    pub fn start(&self) -> &Spot {
        &self.start
    }

    /// Where it leads.
    pub fn end(&self) -> &Spot {
        self.hops.last().unwrap_or(&self.start)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Spot {
    /// As it was asked for, expanded.
    pub path: PathBuf,
    /// From the root, through no link.
    pub location: PathBuf,
    pub node: Option<Node>,
    /// Something else is where the first missing folder would be.
    pub is_blocked: bool,
    /// The nearest folder above it that exists.
    pub(super) anchor: PathBuf,
    /// The group of that folder, if it hands it on.
    pub(super) inherited_group: Option<Account>,
}

impl Spot {
    pub(super) fn found(location: PathBuf, node: Node) -> Self {
        Self { path: location.clone(), anchor: location.clone(), location, node: Some(node), ..Self::default() }
    }

    /// The folders above it that do not exist, from the top down.
    pub fn missing_folders(&self) -> impl Iterator<Item = &Path> {
        let above = self.location.ancestors().skip(1).take_while(|folder| !self.anchor.starts_with(folder));
        above.collect_vec().into_iter().rev()
    }

    pub fn is_folder(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.kind == Kind::Folder)
    }

    pub fn link_target(&self) -> Option<&Path> {
        if let Kind::Link(target) = &self.node.as_ref()?.kind { Some(target) } else { None }
    }

    /// The regular file that must be there.
    pub fn file(&self) -> Result<&Node> {
        match &self.node {
            Some(node) if node.kind == Kind::File => Ok(node),
            Some(node) => Err(self.fault(&format!("is {}, not a file", node.kind))),
            None => Err(self.fault("does not exist")),
        }
    }

    pub fn fault(&self, predicate: &str) -> Error {
        Error::new(format!("`{}` {predicate}", self.path.display()))
    }
}
