//! Check mode's picture of a host's files: the changes that were not made, laid over what is there.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::probe::{self, MOST_HOPS};
use super::{Action, Archive, Attributes, Content, Data, Entry, Files, Kind, Look, Node, Spot, Step, Unpacked};
use crate::shell::Shell;
use crate::value::Result;

#[derive(Default)]
pub struct Pending(Mutex<Changes>);

#[derive(Default)]
struct Changes {
    by_location: BTreeMap<PathBuf, State>,
    /// The inode number that the latest new file was given.
    inodes: u64,
    /// Each with the folder that it is unpacked in.
    archives: Vec<(PathBuf, Archive)>,
}

enum State {
    /// This, and nothing of what the host has at or under the path. A file's content is in the data.
    Replaced(Option<Box<Node>>, Option<Data>),
    Adjusted(Vec<Attributes>),
}

impl Pending {
    pub(super) async fn record(&self, files: &Files<'_>, step: &Step) -> Result<()> {
        let (kind, attributes, content) = match &step.action {
            Action::Set(attributes) => {
                self.0.lock().adjust(&step.path, attributes);
                return Ok(());
            }
            Action::Remove | Action::RemoveFolder | Action::RemoveTree => {
                self.0.lock().replace(&step.path, None, None);
                return Ok(());
            }
            Action::HardLink(original) => {
                let survey = files.survey(&[Look::exactly(original).summing()], None, None).await?;
                let mut changes = self.0.lock();
                let data = changes.data(original).unwrap_or(Data::Host(original.clone()));
                let node = survey.entries[0].end().node.clone().map(|node| Node { links: node.links + 1, ..node });
                changes.replace(&step.path, node, Some(data));
                return Ok(());
            }
            Action::Unpack { archive, members, .. } => {
                let survey = files.survey(&[Look::exactly(&step.path)], None, None).await?;
                let mut changes = self.0.lock();
                changes.archives.push((step.path.to_path_buf(), archive.clone()));
                for Unpacked { location, kind, mode, size, sha1 } in members.iter().cloned() {
                    changes.inodes += 1;
                    let fresh = survey.fresh(kind, survey.entries[0].start());
                    let node = Node { mode, size, sha1, inode: changes.inodes, ..fresh };
                    changes.replace(&location, Some(node), None);
                }
                return Ok(());
            }
            Action::Write { content, attributes, .. } => (Kind::File, attributes, Some(content)),
            Action::Link { target, attributes } => (Kind::Link(target.clone()), attributes, None),
            Action::MakeFolder(attributes) => (Kind::Folder, attributes, None),
        };
        let survey = files.survey(&[Look::exactly(&step.path).not_following()], None, None).await?;
        let mut node = survey.fresh(kind, survey.entries[0].start());
        if let Action::Write { kept: Some(kept), .. } = &step.action {
            (node.owner, node.group) = kept.clone();
        }
        attributes.set_on(&mut node);
        if let Some(content) = content {
            (node.size, node.sha1) = (content.size, Some(content.sha1.clone()));
        }
        let mut changes = self.0.lock();
        changes.inodes += 1;
        node.inode = changes.inodes;
        let data = content.map(|content| match &content.data {
            Data::Host(source) if let Some(data) = changes.data(source) => data,
            data => data.clone(),
        });
        changes.replace(&step.path, Some(node), data);
        Ok(())
    }

    pub(super) fn data(&self, location: &Path) -> Option<Data> {
        self.0.lock().data(location)
    }

    pub(super) fn lay_over_spot(&self, spot: &mut Spot) {
        self.0.lock().lay_over(spot);
    }

    /// Makes the entry what it would be by now. Only a link that is pending costs further round trips.
    pub(super) async fn lay_over(&self, shell: &Shell, look: &Look, entry: &mut Entry) -> Result<()> {
        let again = async |path: PathBuf| -> Result<Entry> {
            let look =
                Look { written: String::new(), rest: path, is_in_home: false, may_be_denied: true, ..look.clone() };
            Ok(probe::survey(shell, &[look], None, None).await?.entries.remove(0))
        };
        let (mut real, mut chain) = (entry.clone(), Vec::new());
        for _ in 0..MOST_HOPS {
            let detour = self.0.lock().through_link(&real.start.location);
            if let Some(path) = detour {
                real = again(path).await?;
                continue;
            }
            let mut spot = real.start.clone();
            self.0.lock().lay_over(&mut spot);
            let target = spot.link_target().filter(|_| !look.stays_at_link).map(Path::to_owned);
            match &target {
                Some(target) if real.start.link_target() == Some(target) && !real.hops.is_empty() => {
                    real.start = real.hops.remove(0);
                }
                Some(target) => real = again(spot.location.with_file_name(target)).await?,
                None => {}
            }
            chain.push(spot);
            if target.is_none() {
                break;
            }
        }
        let mut chain = chain.into_iter();
        let Some(start) = chain.next() else { return Ok(()) };
        *entry = Entry {
            start: Spot { path: entry.start.path.clone(), ..start },
            hops: chain.collect(),
            inside: Vec::new(),
            closed: real.closed,
        };
        if look.depth > 0 && entry.end().is_folder() {
            entry.inside = self.0.lock().listing(&entry.end().location, look.depth, real.inside);
        }
        for spot in [&mut entry.start].into_iter().chain(&mut entry.hops).chain(&mut entry.inside) {
            self.read(shell, look, spot).await?;
        }
        self.read_member(shell, look, entry.hops.last_mut().unwrap_or(&mut entry.start)).await
    }

    /// Fills in the content of a file that is pending from an archive. That takes unpacking it again.
    async fn read_member(&self, shell: &Shell, look: &Look, spot: &mut Spot) -> Result<()> {
        let is_wanted = |node: &&mut Node| {
            let is_unread = node.bytes.is_none() && node.sha1.as_ref().is_some_and(|sha1| *sha1 != look.known_sha1);
            is_unread && look.read_limit.is_some_and(|limit| node.size <= limit)
        };
        let Some(node) = spot.node.as_mut().filter(is_wanted) else { return Ok(()) };
        let archives = self.0.lock().archives.clone();
        for (dest, archive) in archives.iter().rev() {
            let Ok(name) = spot.location.strip_prefix(dest) else { continue };
            let content = Content::from(archive.member(shell, dest, name).await?);
            if node.sha1.as_ref() == Some(&content.sha1) {
                node.bytes = content.bytes().map(Into::into);
                break;
            }
        }
        Ok(())
    }

    /// Fills in the content of a pending file, if the look asks for it.
    async fn read(&self, shell: &Shell, look: &Look, spot: &mut Spot) -> Result<()> {
        let (Some(node), Some(limit)) = (&mut spot.node, look.read_limit) else { return Ok(()) };
        let data = self.0.lock().data(&spot.location).filter(|_| node.size <= limit);
        match data {
            Some(Data::Bytes(bytes)) => node.bytes = Some(bytes),
            Some(Data::Project(path)) => node.bytes = tokio::fs::read(&*path).await.ok().map(Into::into),
            Some(Data::Host(path)) => {
                let survey = probe::survey(shell, &[Look::exactly(&path).reading(limit)], None, None).await?;
                node.bytes = survey.entries[0].end().node.as_ref().and_then(|source| source.bytes.clone());
            }
            None => {}
        }
        Ok(())
    }
}

impl Changes {
    fn replace(&mut self, location: &Path, node: Option<Node>, data: Option<Data>) {
        let under: Vec<_> = self.under(location).map(|(path, _)| path.clone()).collect();
        under.iter().for_each(|path| drop(self.by_location.remove(path)));
        self.by_location.insert(location.into(), State::Replaced(node.map(Box::new), data));
    }

    fn adjust(&mut self, location: &Path, attributes: &Attributes) {
        match self.by_location.entry(location.into()).or_insert(State::Adjusted(Vec::new())) {
            State::Replaced(node, _) => node.iter_mut().for_each(|node| attributes.set_on(node)),
            State::Adjusted(all) => all.push(attributes.clone()),
        }
    }

    fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a State)> {
        let later = self.by_location.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.take_while(move |(path, _)| path.starts_with(folder))
    }

    fn data(&self, location: &Path) -> Option<Data> {
        if let State::Replaced(_, data) = self.by_location.get(location)? { data.clone() } else { None }
    }

    /// What is at the location in place of what the host has, if it or a folder above it is replaced.
    fn replacement(&self, location: &Path) -> Option<Option<&Node>> {
        location.ancestors().find_map(|path| match self.by_location.get(path)? {
            State::Replaced(node, _) => Some(node.as_deref().filter(|_| path == location)),
            State::Adjusted(_) => None,
        })
    }

    /// Where the location really is, if a folder above it is a pending link.
    fn through_link(&self, location: &Path) -> Option<PathBuf> {
        location.ancestors().skip(1).find_map(|folder| match &self.replacement(folder)??.kind {
            Kind::Link(target) => Some(folder.with_file_name(&**target).join(location.strip_prefix(folder).ok()?)),
            _ => None,
        })
    }

    fn lay_over(&self, spot: &mut Spot) {
        if let Some(node) = self.replacement(&spot.location) {
            spot.node = node.cloned();
        } else if let (Some(State::Adjusted(all)), Some(node)) = (self.by_location.get(&spot.location), &mut spot.node)
        {
            all.iter().for_each(|attributes| attributes.set_on(node));
        }
        let mut is_blocked = spot.is_blocked;
        for folder in spot.location.ancestors().skip(1) {
            match self.replacement(folder) {
                Some(Some(node)) if node.kind == Kind::Folder => {
                    spot.inherited_group = (node.mode & 0o2000 != 0).then(|| node.group.clone());
                    is_blocked &= spot.location.ancestors().skip(1).any(|above| {
                        above.parent() == Some(folder) && matches!(self.replacement(above), Some(Some(_)))
                    });
                }
                Some(node) => {
                    is_blocked = node.is_some();
                    continue;
                }
                None if spot.anchor.starts_with(folder) => {}
                None => continue,
            }
            (spot.anchor, spot.is_blocked) = (folder.to_owned(), is_blocked);
            return;
        }
    }

    fn listing(&self, folder: &Path, depth: u32, mut spots: Vec<Spot>) -> Vec<Spot> {
        spots.retain(|spot| self.replacement(&spot.location).is_none());
        spots.iter_mut().for_each(|spot| self.lay_over(spot));
        let deepest = folder.components().count() + depth as usize;
        for (path, state) in self.under(folder).filter(|(path, _)| path.components().count() <= deepest) {
            if let State::Replaced(Some(node), _) = state {
                spots.push(Spot::found(path.clone(), Node::clone(node)));
            }
        }
        spots.sort_by(|one, other| one.location.cmp(&other.location));
        spots
    }
}
