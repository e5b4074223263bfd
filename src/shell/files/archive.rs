//! Archives, which the host's `tar` or `unzip` unpacks in a private folder: for a trial, or to be renamed into place.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::node::FORMAT;
use super::probe::{Record, clean, listed, text, value};
use super::stored::path_of;
use super::transfer::{downloading, printed};
use super::{Data, Files, HostPath, Kind, Node, Spot};
use crate::shell::{Input, Script, Shell};
use crate::value::{Error, Result};

const TRIAL_STAGING: &str = r#"[ -z "$file" ] || [ -e "$file" ] || exit 0; stage "$TMPDIR" /var/tmp /tmp "$dest""#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub origin: Origin,
    /// Further words for `tar` or `unzip`.
    pub options: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Data(Data),
    Url { address: String, verifies: bool },
}

/// What an archive holds, beside what its destination has.
pub struct Trial {
    pub sha1: String,
    /// Its format, by Ansible's name.
    pub handler: &'static str,
    /// Each folder comes before its contents.
    pub members: Vec<Member>,
    /// As the archive spells them, if they were asked for.
    pub names: Vec<String>,
    /// It has an entry for `.`.
    pub has_root: bool,
    /// Unpacking gives the members the owners that it names.
    pub has_owners: bool,
}

pub struct Member {
    pub node: Node,
    /// Where it belongs, and what is there.
    pub spot: Spot,
    /// False for a folder whose attributes are not from the archive.
    pub is_described: bool,
}

impl Member {
    /// In more than its attributes.
    pub fn differs(&self) -> bool {
        self.spot.node.as_ref().is_none_or(|old| (&old.kind, &old.sha1) != (&self.node.kind, &self.node.sha1))
    }
}

/// A member that is put in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unpacked {
    pub location: HostPath,
    pub(super) kind: Kind,
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) sha1: Option<String>,
}

impl From<&Member> for Unpacked {
    fn from(Member { node, spot, .. }: &Member) -> Self {
        let (kind, sha1) = (node.kind.clone(), node.sha1.clone());
        Self { location: spot.location.as_path().into(), kind, mode: node.mode, size: node.size, sha1 }
    }
}

impl Archive {
    pub(super) fn input(&self) -> Input<'_> {
        match &self.origin {
            Origin::Data(data) => data.input(),
            Origin::Url { .. } => Input::Bytes(&[]),
        }
    }

    fn tar_words(&self) -> impl Iterator<Item = String> {
        let excluded = self.exclude.iter().map(|pattern| format!("--exclude={pattern}"));
        self.options.iter().cloned().chain(excluded).chain(["--".into()]).chain(self.include.clone())
    }

    fn zip_members(&self) -> impl Iterator<Item = String> {
        // `unzip` has no `--`, but a member is a pattern.
        let plain = |name: &String| name.strip_prefix('-').map_or_else(|| name.clone(), |rest| format!("[\\-]{rest}"));
        let switch = (!self.exclude.is_empty()).then(|| "-x".into());
        self.include.iter().map(plain).chain(switch).chain(self.exclude.iter().map(plain))
    }

    /// Gets it and unpacks it. `staging` is code that calls `stage`.
    fn unpacking(&self, dest: &Path, staging: &'static str) -> Script {
        let (script, file) = match &self.origin {
            Origin::Url { address, verifies } => (downloading(address, *verifies), Path::new("")),
            Origin::Data(Data::Host(path)) => (downloading("", true), path.as_path()),
            Origin::Data(_) => (downloading("", true), Path::new("")),
        };
        // The arguments come round, so that the archive stands between the options and the members.
        let unzip = r#"set -- "$@" "$file"; count=$((members)); while [ $count -gt 0 ]; do
            set -- "$@" "$1"; shift; count=$((count - 1)); done; unzip_all "$@""#;
        let members = self.zip_members().collect_vec();
        script
            .then(Script::new(include_str!("archive.sh")))
            .then(Script::new("dest=$1 file=$2").paths([dest, file]))
            .then(Script::new(staging))
            .then(Script::new(r#"untar "$@""#).args(self.tar_words()))
            .then(
                Script::new(unzip).with("members", members.len().to_string()).args(members.iter().chain(&self.options)),
            )
    }

    /// What one of its files holds, or nothing if it has no such file.
    pub(super) async fn member(&self, shell: &Shell, dest: &Path, name: &Path) -> Result<Vec<u8>> {
        let read = Script::new(r#"[ ! -f "tree/$1" ] || cat "tree/$1""#).paths([name]);
        printed(shell.feed(&self.unpacking(dest, TRIAL_STAGING).then(read), self.input()).await?)
    }

    /// Needs the functions of `write.sh`. What a new folder holds moves with it.
    pub(super) fn installing(&self, dest: &Path, sha1: &str, members: &[Unpacked]) -> Script {
        let names = members.iter().filter_map(|member| member.location.strip_prefix(dest).ok());
        let tops = names.coalesce(|top, next| if next.starts_with(top) { Ok(top) } else { Err((top, next)) });
        let staging = r#"stage "$dest" "$TMPDIR" /var/tmp /tmp; is_as_planned"#;
        let script = Script::new("").with("sha1", sha1).then(self.unpacking(dest, staging));
        script.then(Script::new(r#"move_in "$@""#).paths(tops))
    }
}

impl Files<'_> {
    /// Compares the archive with `dest` in one round trip, and leaves nothing behind. `None` if the host lacks it.
    pub async fn try_out(&self, archive: &Archive, dest: &Path, lists_names: bool) -> Result<Option<Trial>> {
        let mut script = archive.unpacking(dest, TRIAL_STAGING);
        if lists_names {
            script = script.then(Script::new(r#"list_tar "$@""#).args(archive.tar_words()));
            script = script.then(Script::new(r#"list_zip "$@""#).args(archive.zip_members()));
        }
        let script = script.then(Script::new("compare").with("format", FORMAT));
        let output = printed(self.shell.feed(&script, archive.input()).await?);
        let output = output.map_err(|error| error.context("cannot unpack the archive"))?;
        if output.is_empty() {
            return Ok(None);
        }
        let records = output.split(|byte| *byte == 0).tuples().collect_vec();
        let mut trial =
            trial(&records, dest).ok_or_else(|| Error::new("cannot read what the host says of the archive"))?;
        if let Some(pending) = self.pending {
            trial.members.iter_mut().for_each(|member| pending.lay_over_spot(&mut member.spot));
        }
        Ok(Some(trial))
    }
}

fn trial(records: &[Record], dest: &Path) -> Option<Trial> {
    let (own, theirs) = records.split(|(tag, _)| *tag == b"dest").collect_tuple()?;
    let [start, root] = ["start", "root"].map(|tag| Node::parse(&text(own, tag)?));
    let (start, root) = (start?, root?);
    let handler = text(own, "handler")?;
    let handler = ["ZipArchive", "TgzArchive", "TarArchive"].into_iter().find(|known| *known == handler)?;
    let is_tar = handler != "ZipArchive";
    // A folder that has no entry of its own has the time of the trial.
    let time = |node: &Node| (node.modified.seconds, node.modified.nanoseconds);
    let has_entry = |node: &Node| is_tar && time(node) < time(&start);
    let mut old = nodes(theirs, dest)?;
    let mut own_nodes = nodes(own, dest)?;
    // A link to a folder stays as it is, in place of that folder.
    for (_, name) in theirs.iter().filter(|(tag, _)| *tag == b"through") {
        let link = clean(&dest.join(path_of(name)));
        if own_nodes.get(&link).is_some_and(|node| node.kind == Kind::Folder) {
            own_nodes.remove(&link);
        }
    }
    let member = |(location, node): (PathBuf, Node)| {
        let (is_described, there) = (node.kind != Kind::Folder || has_entry(&node), old.remove(&location));
        Member { spot: Spot { node: there, ..Spot::found(location, Node::default()) }, node, is_described }
    };
    let members = own_nodes.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(member).collect();
    let names = String::from_utf8_lossy(value(own, "names").unwrap_or_default());
    Some(Trial {
        sha1: text(own, "sha1")?.get(..40)?.into(),
        handler,
        members,
        names: names.lines().filter(|name| !name.is_empty()).map(str::to_owned).collect(),
        has_root: has_entry(&root),
        has_owners: is_tar && start.owner.id == Some(0),
    })
}

/// The listed nodes by their place in `dest`, with their checksums and the targets of links.
fn nodes(records: &[Record], dest: &Path) -> Option<HashMap<PathBuf, Node>> {
    static SUM: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r"(?m)^\\?([0-9a-f]{40})  \./").expect("the pattern is valid"));
    let mut nodes = HashMap::new();
    let location = |name: &[u8]| clean(&dest.join(path_of(name)));
    for (at, (tag, data)) in records.iter().enumerate() {
        match *tag {
            b"listing" => nodes.extend(listed(dest, data)?.into_iter().filter_map(|it| Some((it.location, it.node?)))),
            b"link" => {
                let end = memmem::find(data, b"//")?;
                let target = path_of(data[end + 2..].strip_suffix(b"\n")?);
                nodes.get_mut(&location(&data[..end]))?.kind = Kind::Link(target.as_path().into());
            }
            b"files" => {
                let ends = memmem::find_iter(data, b"//").collect_vec();
                let starts = std::iter::once(0).chain(ends.iter().map(|end| end + 2));
                let sums = SUM.captures_iter(records.get(at + 1)?.1).collect_vec();
                // With a file that cannot be read, no sum is sure to be the right file's.
                for ((start, end), sum) in starts.zip(&ends).zip(&sums).filter(|_| sums.len() == ends.len()) {
                    nodes.get_mut(&location(&data[start..*end]))?.sha1 = Some(String::from_utf8_lossy(&sum[1]).into());
                }
            }
            _ => {}
        }
    }
    Some(nodes)
}
