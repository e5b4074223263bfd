//! Unpacks archives with the host's `tar` or `unzip`.
//!
//! An archive is always unpacked into a private staging directory. From there its members are either compared with the
//! destination or renamed into place.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::node::STAT_FORMAT;
use super::probe::{OutputRecord, normalize_path, parse_listing, record_text, record_value};
use super::stored::path_from_bytes;
use super::transfer::{download_script, stdout_or_unsupported};
use super::{ContentSource, FileKind, FileNode, HostFiles, HostPath, PathState, StatResults};
use crate::shell::{Script, ScriptInput, Shell};
use crate::value::{Error, Result};

/// Stages an archive that is only inspected. The script prints nothing if the host does not have the archive file.
const INSPECTION_STAGING: &str = r#"[ -z "$file" ] || [ -e "$file" ] || exit 0; stage "$TMPDIR" /var/tmp /tmp "$dest""#;

/// An archive to unpack, and which of its members to unpack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Archive {
    pub origin: ArchiveSource,
    /// Extra arguments for `tar` or `unzip`.
    pub options: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ArchiveSource {
    Data(ContentSource),
    Url { address: String, verifies: bool },
}

/// The contents of an archive, compared with what its destination already contains.
pub(crate) struct ArchiveComparison {
    pub sha1: String,
    /// The archive's format, under the name of Ansible's handler for that format.
    pub handler: &'static str,
    /// Sorted so that each directory comes before its contents.
    pub members: Vec<ArchiveMember>,
    /// The members' names as the archive spells them. Empty unless the caller requested them.
    pub names: Vec<String>,
    /// Whether the archive has an entry for `.`.
    pub has_root_entry: bool,
    /// Whether unpacking gives the members the owners that the archive records.
    pub restores_owners: bool,
}

/// One file, link or directory of an archive.
pub(crate) struct ArchiveMember {
    pub node: FileNode,
    /// The member's path in the destination, and what is at that path now.
    pub destination: PathState,
    /// False for a directory whose attributes do not come from the archive.
    pub has_attributes: bool,
}

impl ArchiveMember {
    /// Whether the member differs from what the destination has, not counting attributes.
    pub(crate) fn content_differs(&self) -> bool {
        self.destination.node.as_ref().is_none_or(|old| (&old.kind, &old.sha1) != (&self.node.kind, &self.node.sha1))
    }
}

/// A member that an unpack step moves into the destination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnpackedMember {
    #[serde(rename = "location")]
    pub real_path: HostPath,
    pub(super) kind: FileKind,
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) sha1: Option<String>,
}

impl From<&ArchiveMember> for UnpackedMember {
    fn from(ArchiveMember { node, destination, .. }: &ArchiveMember) -> Self {
        let kind = node.kind.clone();
        let sha1 = node.sha1.clone();
        Self { real_path: destination.real_path.as_path().into(), kind, mode: node.mode, size: node.size, sha1 }
    }
}

impl Archive {
    pub(super) fn input(&self) -> ScriptInput<'_> {
        match &self.origin {
            ArchiveSource::Data(data) => data.input(),
            ArchiveSource::Url { .. } => ScriptInput::Bytes(&[]),
        }
    }

    fn tar_args(&self) -> impl Iterator<Item = String> {
        let excluded = self.exclude.iter().map(|pattern| format!("--exclude={pattern}"));
        self.options.iter().cloned().chain(excluded).chain(["--".into()]).chain(self.include.clone())
    }

    fn zip_member_args(&self) -> impl Iterator<Item = String> {
        // `unzip` has no `--`. Member names are patterns, though, so a leading `-` can be written as `[\-]`.
        let escape_dash =
            |name: &String| name.strip_prefix('-').map_or_else(|| name.clone(), |rest| format!("[\\-]{rest}"));
        let exclude_flag = (!self.exclude.is_empty()).then(|| "-x".into());
        self.include.iter().map(escape_dash).chain(exclude_flag).chain(self.exclude.iter().map(escape_dash))
    }

    /// The script that fetches the archive and unpacks it. `staging` is shell code that calls `stage` of `archive.sh`.
    fn unpack_script(&self, dest: &Path, staging: &'static str) -> Script {
        let (script, file) = match &self.origin {
            ArchiveSource::Url { address, verifies } => (download_script(address, *verifies), Path::new("")),
            ArchiveSource::Data(ContentSource::Host(path)) => (download_script("", true), path.as_path()),
            ArchiveSource::Data(_) => (download_script("", true), Path::new("")),
        };
        // The loop rotates the arguments into the order that `unzip` needs: options, archive, members.
        let unzip = r#"set -- "$@" "$file"; count=$((members)); while [ $count -gt 0 ]; do
            set -- "$@" "$1"; shift; count=$((count - 1)); done; unzip_all "$@""#;
        let members = self.zip_member_args().collect_vec();
        script
            .then(Script::new(include_str!("archive.sh")))
            .then(Script::new("dest=$1 file=$2").paths([dest, file]))
            .then(Script::new(staging))
            .then(Script::new(r#"untar "$@""#).args(self.tar_args()))
            .then(
                Script::new(unzip)
                    .with_var("members", members.len().to_string())
                    .args(members.iter().chain(&self.options)),
            )
    }

    /// The content of one file of the archive. The result is empty if the archive has no such file.
    pub(super) async fn read_member(&self, shell: &Shell, dest: &Path, name: &Path) -> Result<Vec<u8>> {
        let read = Script::new(r#"[ ! -f "tree/$1" ] || cat "tree/$1""#).paths([name]);
        stdout_or_unsupported(
            shell.run_with_input(&self.unpack_script(dest, INSPECTION_STAGING).then(read), self.input()).await?,
        )
    }

    /// The script that unpacks the archive and moves `members` into `dest`. It needs the functions of `write.sh`.
    ///
    /// The contents of a new directory move along with the directory, so only the topmost members are named.
    pub(super) fn install_script(&self, dest: &Path, sha1: &str, members: &[UnpackedMember]) -> Script {
        let names = members.iter().filter_map(|member| member.real_path.strip_prefix(dest).ok());
        let tops = names.coalesce(|top, next| if next.starts_with(top) { Ok(top) } else { Err((top, next)) });
        let staging = r#"stage "$dest" "$TMPDIR" /var/tmp /tmp; is_as_planned"#;
        let script = Script::new("").with_var("sha1", sha1).then(self.unpack_script(dest, staging));
        script.then(Script::new(r#"move_in "$@""#).paths(tops))
    }
}

impl HostFiles<'_> {
    /// Compares the archive with `dest` in one round trip, and leaves nothing behind on the host. Returns `None` if the
    /// archive is a file that the host does not have.
    pub(crate) async fn compare_archive(
        &self,
        archive: &Archive,
        dest: &Path,
        lists_names: bool,
        stats: &StatResults,
    ) -> Result<Option<ArchiveComparison>> {
        let mut script = archive.unpack_script(dest, INSPECTION_STAGING);
        if lists_names {
            script = script.then(Script::new(r#"list_tar "$@""#).args(archive.tar_args()));
            script = script.then(Script::new(r#"list_zip "$@""#).args(archive.zip_member_args()));
        }
        let label = if stats.has_labels() { " %C" } else { "" };
        let script = script.then(Script::new("compare").with_var("format", STAT_FORMAT).with_var("label", label));
        let output = stdout_or_unsupported(self.shell.run_with_input(&script, archive.input()).await?);
        let output =
            output.map_err(|error| error.context("Failed to find handler for the archive, or to unpack it"))?;
        if output.is_empty() {
            return Ok(None);
        }
        let records = output.split(|byte| *byte == 0).tuples().collect_vec();
        let mut comparison = parse_comparison(&records, dest)
            .ok_or_else(|| Error::new("cannot parse the host's listing of the archive"))?;
        if let Some(simulated) = self.simulated {
            comparison.members.iter_mut().for_each(|member| simulated.overlay_path(&mut member.destination));
        }
        Ok(Some(comparison))
    }
}

/// Parses the output of `compare` of `archive.sh`.
fn parse_comparison(records: &[OutputRecord], dest: &Path) -> Option<ArchiveComparison> {
    let (archive_records, dest_records) = records.split(|(tag, _)| *tag == b"dest").collect_tuple()?;
    let [start, root] = ["start", "root"].map(|tag| FileNode::parse(&record_text(archive_records, tag)?));
    let start = start?;
    let root = root?;
    let handler = record_text(archive_records, "handler")?;
    let handler = ["ZipArchive", "TgzArchive", "TarArchive"].into_iter().find(|known| *known == handler)?;
    let is_tar = handler != "ZipArchive";
    // A directory without an entry of its own in the archive has the time of the unpacking as its modification time.
    let time = |node: &FileNode| (node.modified.seconds, node.modified.nanoseconds);
    let has_entry = |node: &FileNode| is_tar && time(node) < time(&start);
    let mut dest_nodes = parse_nodes(dest_records, dest)?;
    let mut archive_nodes = parse_nodes(archive_records, dest)?;
    // Where the archive has a directory and the destination has a link to a directory, the link is kept.
    for (_, name) in dest_records.iter().filter(|(tag, _)| *tag == b"through") {
        let link = normalize_path(&dest.join(path_from_bytes(name)));
        if archive_nodes.get(&link).is_some_and(|node| node.kind == FileKind::Directory) {
            archive_nodes.remove(&link);
        }
    }
    let member = |(location, node): (PathBuf, FileNode)| {
        let has_attributes = node.kind != FileKind::Directory || has_entry(&node);
        let existing = dest_nodes.remove(&location);
        ArchiveMember {
            destination: PathState { node: existing, ..PathState::existing(location, FileNode::default()) },
            node,
            has_attributes,
        }
    };
    let members = archive_nodes.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(member).collect();
    let names = String::from_utf8_lossy(record_value(archive_records, "names").unwrap_or_default());
    Some(ArchiveComparison {
        sha1: record_text(archive_records, "sha1")?.get(..40)?.into(),
        handler,
        members,
        names: names.lines().filter(|name| !name.is_empty()).map(str::to_owned).collect(),
        has_root_entry: has_entry(&root),
        restores_owners: is_tar && start.owner.id == Some(0),
    })
}

/// Parses the listed nodes, with their checksums and link targets. The keys are the nodes' paths under `dest`.
fn parse_nodes(records: &[OutputRecord], dest: &Path) -> Option<HashMap<PathBuf, FileNode>> {
    static SUM: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r"(?m)^\\?([0-9a-f]{40})  \./").expect("the pattern is valid"));
    let mut nodes = HashMap::new();
    let location = |name: &[u8]| normalize_path(&dest.join(path_from_bytes(name)));
    for (index, (tag, data)) in records.iter().enumerate() {
        match *tag {
            b"listing" => nodes.extend(
                parse_listing(dest, data)?.into_iter().filter_map(|state| Some((state.real_path, state.node?))),
            ),
            b"link" => {
                let end = memmem::find(data, b"//")?;
                let target = path_from_bytes(data[end + 2..].strip_suffix(b"\n")?);
                nodes.get_mut(&location(&data[..end]))?.kind = FileKind::Link(target.as_path().into());
            }
            b"files" => {
                let ends = memmem::find_iter(data, b"//").collect_vec();
                let starts = std::iter::once(0).chain(ends.iter().map(|end| end + 2));
                let sums = SUM.captures_iter(records.get(index + 1)?.1).collect_vec();
                // `sha1sum` skips a file that it cannot read. The checksums then cannot be matched to the files, so
                // none is used.
                for ((start, end), sum) in starts.zip(&ends).zip(&sums).filter(|_| sums.len() == ends.len()) {
                    nodes.get_mut(&location(&data[start..*end]))?.sha1 = Some(String::from_utf8_lossy(&sum[1]).into());
                }
            }
            _ => {}
        }
    }
    Some(nodes)
}
