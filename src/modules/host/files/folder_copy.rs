//! `copy` of a folder, from the project or from elsewhere on the host.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::copy::{comparing, written_spot};
use super::draft::{Draft, Times};
use super::mode::Mode;
use super::options::{self, Wanted};
use super::source::{Source, unreadable};
use super::survey;
use crate::contract::{Args, Context, Plan};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{FileKind, StatEntry, StatRequest, StatResults};
use crate::value::{Map, Result};

pub(super) struct FolderCopy {
    origin: PathBuf,
    items: Vec<Item>,
    /// An entry for each item, and then one for `dest`.
    survey: StatResults,
}

enum Item {
    /// With its mode, if it is on the host.
    Folder(Option<u32>),
    File(Source),
    Link(PathBuf),
}

impl FolderCopy {
    pub(super) async fn from_project(args: &Args, context: &Context, host: &Reader, folder: &Path) -> Result<Self> {
        let follows = args.get("local_follow").is_none() || args.flag("local_follow");
        let mut items = Vec::new();
        for found in WalkDir::new(folder).follow_links(follows).sort_by_file_name() {
            let (path, item) = match found {
                Ok(entry) if entry.depth() == 0 || entry.file_type().is_dir() => {
                    (entry.into_path(), Item::Folder(None))
                }
                Ok(entry) if entry.file_type().is_symlink() => link(entry.path())?,
                Ok(entry) => {
                    let source = Source::in_project(context.controller(), entry.path(), args.flag("decrypt"))?;
                    (entry.into_path(), Item::File(source))
                }
                // A link that leads nowhere or in a circle stays a link.
                Err(cause) => match cause.path().filter(|path| path.is_symlink()) {
                    Some(path) => link(path)?,
                    None => return Err(unreadable(folder, &cause)),
                },
            };
            items.push((path, item));
        }
        Self::observe(args, context, host, folder, folder, items).await
    }

    pub(super) async fn on_host(args: &Args, context: &Context, host: &Reader, original: &StatEntry) -> Result<Self> {
        let followed;
        let original = if args.flag("local_follow") {
            let look = StatRequest::new(args.required_text("src")).with_sha1().with_listing().follow_listed_links();
            followed = survey(args, context, host, &[look]).await?;
            &followed.entries[0]
        } else {
            original
        };
        let mut items = Vec::new();
        for spot in std::iter::once(original.resolved()).chain(&original.descendants) {
            let item = match spot.node.as_ref().map(|node| (&node.kind, node.mode)) {
                Some((FileKind::Directory, mode)) => Item::Folder(Some(mode)),
                Some((FileKind::Link(target), _)) => Item::Link(target.as_path().into()),
                _ => Item::File(Source::on_host(spot)?),
            };
            items.push((spot.real_path.clone(), item));
        }
        Self::observe(args, context, host, &original.unresolved().path, &original.resolved().real_path, items).await
    }

    async fn observe(
        args: &Args,
        context: &Context,
        host: &Reader,
        origin: &Path,
        root: &Path,
        items: Vec<(PathBuf, Item)>,
    ) -> Result<Self> {
        let dest = StatRequest::new(options::path(args, "dest")?);
        let src = args.required_text("src");
        let top = match origin.file_name() {
            Some(name) if !src.ends_with('/') && !src.ends_with("/.") => dest.clone().join(name),
            _ => dest.clone(),
        };
        let look = |(path, item): &(PathBuf, Item)| {
            let look = top.clone().join(path.strip_prefix(root).unwrap_or(path));
            if let Item::File(source) = item { comparing(look, source) } else { look }
        };
        let looks: Vec<_> = items.iter().map(look).chain([dest]).collect();
        let survey = survey(args, context, host, &looks).await?;
        Ok(Self { origin: origin.to_owned(), items: items.into_iter().map(|(_, item)| item).collect(), survey })
    }

    pub(super) fn plan(&self, args: &Args) -> Result<Plan<Operation>> {
        let (mut draft, care) = (Draft::new(&self.survey), options::care(args)?);
        let (for_folders, no_times) = (Wanted::with_mode_from(args, "directory_mode")?, Times::default());
        let is_on_host = args.flag("remote_src");
        let dest = self.survey.entries[self.items.len()].resolved();
        // On the host, what is copied keeps its own mode, and `mode` is for `dest` alone.
        let for_dest =
            if is_on_host && args.text("mode") != Some("preserve") { Wanted::of(args)? } else { Wanted::default() };
        let keeping = |mode: Option<u32>| Wanted { mode: mode.map(Mode::Exact), ..Wanted::ownership(args) };
        if for_dest.mode.is_some() {
            draft.folder(dest, &for_dest, &no_times)?;
            draft.attributes([dest], &for_dest, &no_times)?;
        }
        for (item, entry) in self.items.iter().zip(&self.survey.entries) {
            let spot = written_spot(args, entry);
            match item {
                Item::Folder(_) if is_on_host && entry.resolved().is_directory() => {
                    draft.attributes([entry.resolved()], &keeping(None), &no_times)?;
                }
                Item::Folder(_) if entry.resolved().is_directory() && entry.resolved().real_path != dest.real_path => {
                    draft.attributes([entry.resolved()], &for_folders, &no_times)?;
                }
                Item::Folder(mode) => {
                    draft.folders_above(entry.resolved(), &for_folders)?;
                    let wanted = if for_folders.mode.is_some() { &for_folders } else { &keeping(*mode) };
                    draft.folder(entry.resolved(), wanted, &no_times)?;
                }
                _ if spot.node.is_some() && !args.flag("force") => {}
                Item::File(source) => {
                    let wanted = if is_on_host && args.text("mode") != Some("preserve") {
                        keeping(source.mode.filter(|_| spot.node.is_none()))
                    } else {
                        Wanted::for_copy(args, source.mode)?
                    };
                    draft.file(spot, source, &wanted, &care)?;
                }
                Item::Link(target) => draft.link(entry.unresolved(), target, &keeping(None), &no_times)?,
            }
        }
        let shown = self.survey.entries[self.items.len()].unresolved().path.as_path();
        Ok(if is_on_host {
            draft.describing(dest, Map::from_iter([("dest", shown), ("src", &self.origin)]))
        } else {
            draft.finish(Map::from_iter([("dest", shown.join("").as_path()), ("src", &self.origin)]))
        })
    }
}

fn link(path: &Path) -> Result<(PathBuf, Item)> {
    Ok((path.to_owned(), Item::Link(path.read_link().map_err(|cause| unreadable(path, &cause))?)))
}
