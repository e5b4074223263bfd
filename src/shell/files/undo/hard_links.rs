//! Finds the other names of the files that an edit replaces or removes, so that an undo can link to them again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{FileUndo, Shape};
use crate::shell::Script;
use crate::shell::files::node::STAT_FORMAT;
use crate::shell::files::probe::parse_listing;
use crate::shell::files::{HostFiles, HostPath};
use crate::value::Result;

/// A file system keeps no list of a file's names, so they have to be searched for, and it may be very large.
const SEARCH_TIME: Duration = Duration::from_secs(20);

/// Lists the files with several names under `$1`. The last line is `top` if the file system ends at that directory.
const SEARCH_SCRIPT: &str = r#"cd -P "$1" 2>/dev/null || exit 0
limit=; ! timeout 9 true 2>/dev/null || limit="timeout $seconds"
$limit find . -xdev -type f -links +1 -exec stat -c "$format/%n//" {} + 2>/dev/null
[ "$(stat -c %d .)" = "$(stat -c %d ..)" ] || echo top"#;

/// A device and an inode number.
type FileId = (u64, u64);

impl HostFiles<'_> {
    /// Gives each such file one name to link to: one that the edit leaves alone, or else the first that it changes.
    pub(super) async fn find_hard_links(&self, undo: &mut FileUndo) -> Result<()> {
        let linked = undo.paths.iter().enumerate().filter_map(|(index, entry)| {
            let node = entry.node.as_ref().filter(|node| node.links > 1)?;
            matches!(entry.before.shape, Shape::File { .. }).then_some(((node.device, node.inode), index))
        });
        let groups = linked.into_group_map();
        let has_more_names = |indexes: &&Vec<usize>| {
            undo.paths[indexes[0]].node.as_ref().is_some_and(|node| node.links > indexes.len() as u64)
        };
        // An earlier change of the same task may have replaced the other name since the planner counted them.
        let candidates = groups.values().filter(has_more_names).sorted().collect_vec();
        let paths = candidates.iter().map(|indexes| undo.paths[indexes[0]].path.as_path()).collect_vec();
        let nodes = self.read_nodes(&paths, false).await?;
        let wanted: HashSet<_> = (candidates.iter().zip(nodes))
            .filter_map(|(indexes, node)| node.filter(|node| node.links > indexes.len() as u64))
            .map(|node| (node.device, node.inode))
            .collect();
        let found = match paths.first() {
            Some(first) if !wanted.is_empty() => self.search_upwards(first, &wanted, undo).await?,
            _ => HashMap::new(),
        };
        for (id, indexes) in groups.iter().sorted() {
            let first = undo.paths[indexes[0]].path.clone();
            let outside = found.get(id).map(|path| HostPath::from(path.as_path()));
            if outside.is_none() && wanted.contains(id) {
                undo.lost.push(format!("the hard links to `{}`", first.display()));
            }
            for index in &indexes[usize::from(outside.is_none())..] {
                undo.paths[*index].hard_link = Some(outside.as_ref().unwrap_or(&first).clone());
            }
        }
        Ok(())
    }

    /// Searches ever wider around `start`, because another name is usually near.
    async fn search_upwards(
        &self,
        start: &Path,
        wanted: &HashSet<FileId>,
        undo: &FileUndo,
    ) -> Result<HashMap<FileId, PathBuf>> {
        let (mut found, started) = (HashMap::new(), Instant::now());
        for directory in start.ancestors().skip(1).filter(|directory| undo.entry(directory).is_none()) {
            let seconds = SEARCH_TIME.saturating_sub(started.elapsed()).as_secs();
            if seconds == 0 {
                break;
            }
            let script = Script::new(SEARCH_SCRIPT).with_var("format", STAT_FORMAT);
            let script = script.with_var("seconds", seconds.to_string()).paths([directory]);
            let output = self.shell.run_read_only(&script).await?.stdout;
            for state in parse_listing(directory, &output).unwrap_or_default() {
                let id = state.node.map(|node| (node.device, node.inode)).filter(|id| wanted.contains(id));
                if let Some(id) = id.filter(|_| undo.entry(&state.real_path).is_none()) {
                    found.entry(id).or_insert(state.real_path);
                }
            }
            if found.len() == wanted.len() || output.ends_with(b"top\n") {
                break;
            }
        }
        Ok(found)
    }
}
