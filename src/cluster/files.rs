//! Files in a container, which travel as tar archives. The container needs `sh`, `head` and `tar`.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, EntryType, Header};

use super::{Container, Output, Reader, Writer};
use crate::value::{Error, Result};

const PACK: &str = r#"[ -d "$1" ] || exit 0; cd -- "$1" || exit; shift
for name do shift; [ -e "./$name" ] && set -- "$@" "./$name"; done
[ $# = 0 ] || exec tar -chf - "$@""#;
const UNPACK: &str = r#"mkdir -p -- "$1" && cd -- "$1" && size=$2 && shift 2 && head -c "$size" | tar -xmf - "$@""#;

/// Files and folders by their relative paths.
pub type Tree = BTreeMap<PathBuf, File>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// A folder has none.
    pub content: Option<Vec<u8>>,
    pub mode: u32,
    pub user: u64,
    pub group: u64,
}

impl Reader {
    pub async fn is_folder(&self, container: &Container, path: &str) -> Result<bool> {
        Ok(self.inspect(container, r#"[ -d "$1" ]"#, &[path]).await?.code == 0)
    }

    /// Those of `names` that are in `folder`, with all that is under them. Links are followed.
    pub async fn files(&self, container: &Container, folder: &str, names: &[&str]) -> Result<Tree> {
        let archive = self.inspect(container, PACK, &[&[folder], names].concat()).await?.success();
        let tree = archive.and_then(|archive| unpack(&archive, names).map_err(|cause| Error::new(cause.to_string())));
        tree.map_err(|error| error.context(format!("cannot read `{folder}` in {container}")))
    }

    /// Only for this file's scripts that write nothing.
    async fn inspect(&self, container: &Container, script: &'static str, arguments: &[&str]) -> Result<Output> {
        container.execute(&self.client.transport, &shell(script, arguments), &[]).await
    }
}

impl Writer {
    pub async fn put_files(&self, container: &Container, folder: &str, tree: &Tree, preserves: bool) -> Result<()> {
        let failed = |error: Error| error.context(format!("cannot write to `{folder}` in {container}"));
        let archive = pack(tree).map_err(|cause| failed(Error::new(cause.to_string())))?;
        let flags: &[&str] = if preserves { &["-p"] } else { &["-o", "--no-same-permissions"] };
        let words = shell(UNPACK, &[&[folder, &archive.len().to_string()], flags].concat());
        self.execute(container, &words, &archive).await?.success().map(drop).map_err(failed)
    }
}

fn shell(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-c", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect()
}

fn pack(tree: &Tree) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for (path, file) in tree {
        let (mut header, content) = (Header::new_gnu(), file.content.as_deref().unwrap_or_default());
        header.set_entry_type(if file.content.is_some() { EntryType::Regular } else { EntryType::Directory });
        header.set_size(content.len() as u64);
        header.set_mode(file.mode);
        header.set_uid(file.user);
        header.set_gid(file.group);
        archive.append_data(&mut header, path, content)?;
    }
    archive.into_inner()
}

/// The container is not trusted: only plain files and folders are taken, and only under the names asked for.
fn unpack(archive: &[u8], names: &[&str]) -> io::Result<Tree> {
    let plain = |path: &Path| -> PathBuf { path.components().filter(|part| *part != Component::CurDir).collect() };
    let mut tree = Tree::new();
    for entry in Archive::new(archive).entries()? {
        let mut entry = entry?;
        let (path, header) = (plain(&entry.path()?), entry.header().clone());
        let is_asked_for = names.iter().any(|name| path.starts_with(plain(name.as_ref())));
        if !is_asked_for || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("it sent `{}`, which was not asked for", path.display())));
        }
        let content = match header.entry_type() {
            EntryType::Directory => None,
            EntryType::Regular => {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                Some(content)
            }
            EntryType::Link => match entry.link_name()?.and_then(|first| tree.get(&plain(&first))) {
                Some(first) => first.content.clone(),
                None => continue,
            },
            _ => continue,
        };
        tree.insert(path, File { content, mode: header.mode()? & 0o7777, user: header.uid()?, group: header.gid()? });
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use super::{File, Tree, pack, unpack};

    #[test]
    fn an_archive_gives_only_what_was_asked_for() {
        let file = File { content: Some(vec![0, 255]), mode: 0o640, user: 7, group: 8 };
        let tree = Tree::from([(format!("logs/{}", "long".repeat(40)).into(), file)]);
        let archive = pack(&tree).unwrap();
        assert_eq!(unpack(&archive, &["logs"]).unwrap(), tree);
        assert!(unpack(&archive, &["log"]).unwrap_err().to_string().contains("not asked for"));
    }
}
