//! Requests for the state of a path on a host, and their results.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{FileKind, FileNode, UserOrGroup};
use crate::value::{Error, Result};

/// What to find out about one path. By default these are the attributes of the path and, if it is a link, of its
/// target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StatRequest {
    /// The start of the path as the task wrote it. `~` and variables in it are expanded on the host.
    pub(super) unexpanded_prefix: String,
    /// The rest of the path, in which nothing is expanded.
    pub(super) literal_suffix: PathBuf,
    pub(super) wants_sha1: bool,
    pub(super) wants_label: bool,
    pub(super) read_limit: Option<u64>,
    pub(super) known_sha1: String,
    /// How many levels of a directory are listed.
    pub(super) depth: u32,
    pub(super) follows_listed_links: bool,
    pub(super) stops_at_link: bool,
    pub(super) ignores_denied: bool,
    pub(super) is_search: bool,
    pub(super) is_in_home: bool,
}

impl StatRequest {
    /// A request for a path in which `~` and variables are expanded.
    pub(crate) fn new(path: &str) -> Self {
        Self { unexpanded_prefix: path.into(), ..Self::default() }
    }

    /// A request for a path in which nothing is expanded.
    pub(crate) fn literal(path: &Path) -> Self {
        Self::default().join(path)
    }

    /// A request for a path in the home directory of the user that is passed to
    /// [`HostFiles::stat`](super::HostFiles::stat). If there is no such home directory, the resulting path is empty.
    pub(crate) fn in_home(relative_path: &str) -> Self {
        Self { is_in_home: true, ..Self::literal(Path::new(relative_path)) }
    }

    pub(crate) fn join(mut self, name: impl AsRef<Path>) -> Self {
        self.literal_suffix.extend(name.as_ref());
        self
    }

    /// Also requests the SHA-1 of files.
    pub(crate) fn with_sha1(self) -> Self {
        Self { wants_sha1: true, ..self }
    }

    /// Also requests SELinux labels.
    pub(crate) fn with_label(self) -> Self {
        Self { wants_label: true, ..self }
    }

    /// Also requests the content and the SHA-1 of files of at most `limit` bytes.
    pub(crate) fn with_content(self, limit: u64) -> Self {
        Self { read_limit: Some(limit), ..self }
    }

    /// Also requests the SHA-1, and skips the content of a file whose SHA-1 is `sha1`.
    pub(crate) fn with_known_sha1(self, sha1: &str) -> Self {
        Self { known_sha1: sha1.into(), ..self.with_sha1() }
    }

    /// Also requests everything under a directory.
    pub(crate) fn with_listing(self) -> Self {
        Self { depth: 4096, ..self }
    }

    pub(crate) fn with_shallow_listing(self) -> Self {
        Self { depth: 1, ..self }
    }

    /// Requests a listing that does not read the targets of links, and that skips what the user may not see.
    pub(crate) fn with_search(self, depth: Option<u32>) -> Self {
        let all = self.with_listing().ignore_denied();
        Self { is_search: true, depth: all.depth.min(depth.unwrap_or(u32::MAX)), ..all }
    }

    /// Makes a listing describe each link's target instead of the link. A search follows links only to descend.
    pub(crate) fn follow_listed_links(self) -> Self {
        Self { follows_listed_links: true, ..self }
    }

    /// Does not follow a link at the requested path itself.
    pub(crate) fn no_follow(self) -> Self {
        Self { stops_at_link: true, ..self }
    }

    /// Reports a path as missing, instead of failing, if it is in a directory that the user may not enter.
    pub(crate) fn ignore_denied(self) -> Self {
        Self { ignores_denied: true, ..self }
    }
}

/// The results of a batch of [`StatRequest`]s, and what is needed to predict the attributes of new files.
#[derive(Debug, Default)]
pub(crate) struct StatResults {
    pub host: String,
    /// One entry for each request, in the same order.
    pub entries: Vec<StatEntry>,
    pub umask: u32,
    /// In check mode, something that an earlier command or package would have created may be missing.
    pub is_check_mode: bool,
    /// The host's current time in seconds since 1970. It is set only if a directory was searched.
    pub now: i64,
    /// The primary group of the user that was looked up.
    pub primary_gid: Option<u32>,
    /// The value of `ANSIBLE_UNSAFE_WRITES` in the task's environment on the host.
    pub unsafe_writes: String,
    pub(super) current_user: UserOrGroup,
    pub(super) current_group: UserOrGroup,
    pub(super) supplementary_groups: Vec<u32>,
    pub(super) requested_uid: Option<u32>,
    pub(super) requested_gid: Option<u32>,
}

impl StatResults {
    /// The results of only the requests with these indexes.
    pub(super) fn subset(&self, indexes: &[usize]) -> Self {
        Self {
            host: self.host.clone(),
            unsafe_writes: self.unsafe_writes.clone(),
            entries: indexes.iter().map(|index| self.entries[*index].clone()).collect(),
            current_user: self.current_user.clone(),
            current_group: self.current_group.clone(),
            supplementary_groups: self.supplementary_groups.clone(),
            ..*self
        }
    }

    /// Whether labels were requested, and each file at the first requested path can have its own.
    pub(crate) fn has_labels(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.resolved().has_labels)
    }

    /// The user that was looked up along with the paths.
    pub(crate) fn user(&self, name: &str) -> Result<UserOrGroup> {
        self.account("user", name, self.requested_uid)
    }

    /// The group that was looked up along with the paths.
    pub(crate) fn group(&self, name: &str) -> Result<UserOrGroup> {
        self.account("group", name, self.requested_gid)
    }

    fn account(&self, kind: &str, name: &str, found: Option<u32>) -> Result<UserOrGroup> {
        match name.parse().ok().or(found) {
            None if !self.is_check_mode => {
                let program = if kind == "user" { "chown" } else { "chgrp" };
                Err(Error::new(format!(
                    "{program} failed: failed to look up {kind} {name}: the host has none of that name"
                )))
            }
            id => Ok(UserOrGroup { id, name: name.into() }),
        }
    }

    /// The node that creating something of this kind at the path would give, if no attributes were set.
    pub(crate) fn default_node(&self, kind: FileKind, state: &PathState) -> FileNode {
        let mode = match kind {
            FileKind::Link(_) => 0o777,
            FileKind::Directory if state.inherited_group.is_some() => 0o2777 & !self.umask,
            FileKind::Directory => 0o777 & !self.umask,
            _ => 0o666 & !self.umask,
        };
        let group = state.inherited_group.as_ref().unwrap_or(&self.current_group).clone();
        FileNode { kind, mode, owner: self.current_user.clone(), group, links: 1, ..FileNode::default() }
    }
}

/// The result of one [`StatRequest`].
#[derive(Clone, Debug)]
pub(crate) struct StatEntry {
    pub(super) unresolved: PathState,
    /// If the path is a link, each target in the chain of links, in order.
    pub(super) link_hops: Vec<PathState>,
    /// The contents of the directory that the path resolves to. Each directory comes before its own contents.
    pub descendants: Vec<PathState>,
    /// The directories that a search could not enter.
    pub unreadable: Vec<PathBuf>,
}

impl StatEntry {
    /// The requested path itself, even if it is a link.
    pub(crate) fn unresolved(&self) -> &PathState {
        &self.unresolved
    }

    /// The path that is reached by following links.
    pub(crate) fn resolved(&self) -> &PathState {
        self.link_hops.last().unwrap_or(&self.unresolved)
    }
}

/// One path on a host, and what exists there.
#[derive(Clone, Debug, Default)]
pub(crate) struct PathState {
    /// The path as it was requested, after expansion.
    pub path: PathBuf,
    /// The absolute path, with every link above its last component resolved.
    pub real_path: PathBuf,
    pub node: Option<FileNode>,
    /// Whether something that is not a directory is where the first missing parent directory would be created.
    pub is_blocked: bool,
    /// See [`StatResults::has_labels`].
    pub(super) has_labels: bool,
    /// The nearest existing directory above the path.
    pub(super) existing_ancestor: PathBuf,
    /// The group of that directory, if its setgid bit passes the group on to new files.
    pub(super) inherited_group: Option<UserOrGroup>,
}

impl PathState {
    pub(super) fn existing(real_path: PathBuf, node: FileNode) -> Self {
        Self {
            path: real_path.clone(),
            existing_ancestor: real_path.clone(),
            real_path,
            node: Some(node),
            ..Self::default()
        }
    }

    /// The directories above the path that do not exist, from the top down.
    pub(crate) fn missing_directories(&self) -> impl Iterator<Item = &Path> {
        let above =
            self.real_path.ancestors().skip(1).take_while(|directory| !self.existing_ancestor.starts_with(directory));
        above.collect_vec().into_iter().rev()
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.kind == FileKind::Directory)
    }

    pub(crate) fn link_target(&self) -> Option<&Path> {
        if let FileKind::Link(target) = &self.node.as_ref()?.kind { Some(target) } else { None }
    }

    /// The regular file at the path, or an error if there is none.
    pub(crate) fn file(&self) -> Result<&FileNode> {
        match &self.node {
            Some(node) if node.kind == FileKind::File => Ok(node),
            Some(node) => Err(self.error(&format!("is {}, not a file", node.kind))),
            None => Err(self.error("does not exist")),
        }
    }

    /// An error that names the path. `predicate` completes the sentence, as in "does not exist".
    pub(crate) fn error(&self, predicate: &str) -> Error {
        Error::new(format!("`{}` {predicate}", self.path.display()))
    }
}
