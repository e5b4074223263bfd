//! The `copy` of a directory, from the project or from elsewhere on the host.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::copy::{read_if_different, write_target};
use super::mode::FileMode;
use super::options::{self, DesiredAttributes};
use super::planner::{DesiredTimes, FilePlanner};
use super::source::{FileSource, read_error};
use super::stat_paths;
use crate::contract::{Args, Context, Plan};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{FileKind, StatEntry, StatRequest, StatResults};
use crate::value::{Map, Result};

/// The observation for copying a directory tree to `dest`.
pub(super) struct DirectoryCopy {
    origin: PathBuf,
    items: Vec<SourceItem>,
    /// An entry for each item, and then one for `dest`.
    stats: StatResults,
}

/// One thing in the source tree.
enum SourceItem {
    /// A directory, with its mode if the source is on the host.
    Directory(Option<u32>),
    File(FileSource),
    Link(PathBuf),
}

impl DirectoryCopy {
    pub(super) async fn from_project(
        args: &Args,
        context: &Context,
        host: &HostReader,
        directory: &Path,
    ) -> Result<Self> {
        let items = project_items(args, context, directory, &[])?;
        Self::observe(args, context, host, directory, directory, items).await
    }

    pub(super) async fn from_host(
        args: &Args,
        context: &Context,
        host: &HostReader,
        original: &StatEntry,
    ) -> Result<Self> {
        let followed;
        let original = if args.flag("local_follow") {
            let request = StatRequest::new(args.required_text("src")).with_sha1().with_listing().follow_listed_links();
            followed = stat_paths(args, context, host, &[request]).await?;
            &followed.entries[0]
        } else {
            original
        };
        let mut items = Vec::new();
        for path_state in std::iter::once(original.resolved()).chain(&original.descendants) {
            let item = match path_state.node.as_ref().map(|node| (&node.kind, node.mode)) {
                Some((FileKind::Directory, mode)) => SourceItem::Directory(Some(mode)),
                Some((FileKind::Link(target), _)) => SourceItem::Link(target.as_path().into()),
                _ => SourceItem::File(FileSource::from_host(path_state)?),
            };
            items.push((path_state.real_path.clone(), item));
        }
        Self::observe(args, context, host, &original.unresolved().path, &original.resolved().real_path, items).await
    }

    async fn observe(
        args: &Args,
        context: &Context,
        host: &HostReader,
        origin: &Path,
        root: &Path,
        items: Vec<(PathBuf, SourceItem)>,
    ) -> Result<Self> {
        let dest = StatRequest::new(options::required_path(args, "dest")?);
        let src = args.required_text("src");
        let top = match origin.file_name() {
            Some(name) if !src.ends_with('/') && !src.ends_with("/.") => dest.clone().join(name),
            _ => dest.clone(),
        };
        let request = |(path, item): &(PathBuf, SourceItem)| {
            let request = top.clone().join(path.strip_prefix(root).unwrap_or(path));
            if let SourceItem::File(source) = item { read_if_different(request, source) } else { request }
        };
        let requests: Vec<_> = items.iter().map(request).chain([dest]).collect();
        let stats = stat_paths(args, context, host, &requests).await?;
        Ok(Self { origin: origin.to_owned(), items: items.into_iter().map(|(_, item)| item).collect(), stats })
    }

    pub(super) fn plan(&self, args: &Args) -> Result<Plan<HostOperation>> {
        let mut planner = FilePlanner::new(&self.stats);
        let write_options = options::write_options(args)?;
        let for_directories = DesiredAttributes::with_mode_from(args, "directory_mode")?;
        let no_times = DesiredTimes::default();
        let is_on_host = args.flag("remote_src");
        let dest = self.stats.entries[self.items.len()].resolved();
        // With `remote_src`, each copied item keeps its own mode, and the `mode` option applies only to `dest`.
        let for_dest = if is_on_host && args.text("mode") != Some("preserve") {
            DesiredAttributes::from_args(args)?
        } else {
            DesiredAttributes::default()
        };
        let with_mode = |mode: Option<u32>| DesiredAttributes {
            mode: mode.map(FileMode::Exact),
            ..DesiredAttributes::ownership(args)
        };
        if for_dest.mode.is_some() {
            planner.ensure_directory(dest, &for_dest, &no_times)?;
            planner.ensure_attributes([dest], &for_dest, &no_times)?;
        }
        for (item, entry) in self.items.iter().zip(&self.stats.entries) {
            let path_state = write_target(args, entry);
            match item {
                SourceItem::Directory(_) if is_on_host && entry.resolved().is_directory() => {
                    planner.ensure_attributes([entry.resolved()], &with_mode(None), &no_times)?;
                }
                SourceItem::Directory(_)
                    if entry.resolved().is_directory() && entry.resolved().real_path != dest.real_path =>
                {
                    planner.ensure_attributes([entry.resolved()], &for_directories, &no_times)?;
                }
                SourceItem::Directory(mode) => {
                    planner.ensure_parents(entry.resolved(), &for_directories)?;
                    let desired = if for_directories.mode.is_some() { &for_directories } else { &with_mode(*mode) };
                    planner.ensure_directory(entry.resolved(), desired, &no_times)?;
                }
                _ if path_state.node.is_some() && !args.flag("force") => {}
                SourceItem::File(source) => {
                    let desired = if is_on_host && args.text("mode") != Some("preserve") {
                        with_mode(source.mode.filter(|_| path_state.node.is_none()))
                    } else {
                        DesiredAttributes::for_copy(args, source.mode)?
                    };
                    planner.ensure_file(path_state, source, &desired, &write_options)?;
                }
                SourceItem::Link(target) => {
                    planner.ensure_symlink(entry.unresolved(), target, &with_mode(None), &no_times)?;
                }
            }
        }
        let dest_path = self.stats.entries[self.items.len()].unresolved().path.as_path();
        Ok(if is_on_host {
            planner.finish_describing(dest, Map::from_iter([("dest", dest_path), ("src", &self.origin)]))
        } else {
            planner.finish(Map::from_iter([("dest", dest_path.join("").as_path()), ("src", &self.origin)]))
        })
    }
}

/// The directory and all that is in it. `followed` has the real directories of the links that have led here.
fn project_items(
    args: &Args,
    context: &Context,
    directory: &Path,
    followed: &[PathBuf],
) -> Result<Vec<(PathBuf, SourceItem)>> {
    let follows_links = args.get("local_follow").is_none() || args.flag("local_follow");
    let mut items = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let entry = entry.map_err(|cause| read_error(directory, &cause))?;
        let path = entry.path();
        let unreadable = |cause| read_error(path, &cause);
        let link = || path.read_link().map(SourceItem::Link).map_err(unreadable);
        let item = if entry.depth() == 0 || entry.file_type().is_dir() {
            SourceItem::Directory(None)
        } else if entry.path_is_symlink() && !(follows_links && path.exists()) {
            link()?
        } else if path.is_dir() {
            let target = path.canonicalize().map_err(unreadable)?;
            let followed = [followed, &[path.parent().unwrap_or(path).canonicalize().map_err(unreadable)?]].concat();
            // Following a link that leads back up would never end, so it is copied as a link, like a dangling one.
            if !followed.iter().any(|passed| passed.starts_with(&target)) {
                items.extend(project_items(args, context, path, &followed)?);
                continue;
            }
            link()?
        } else {
            SourceItem::File(FileSource::from_controller(context.controller(), path, args.flag("decrypt"))?)
        };
        items.push((path.to_owned(), item));
    }
    Ok(items)
}
