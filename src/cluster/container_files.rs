//! Copies files to and from a container as tar archives. The container needs `sh`, `head` and `tar`.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, EntryType, Header};

use super::{ClusterReader, ClusterWriter, Container, ExecOutput};
use crate::value::{Error, Result};

const PACK_SCRIPT: &str = r#"[ -d "$1" ] || exit 0; cd -- "$1" || exit; shift
for name do shift; [ -e "./$name" ] && set -- "$@" "./$name"; done
[ $# = 0 ] || exec tar -chf - "$@""#;
const UNPACK_SCRIPT: &str =
    r#"mkdir -p -- "$1" && cd -- "$1" && size=$2 && shift 2 && head -c "$size" | tar -xmf - "$@""#;
/// The names come with each directory after its contents. `rmdir` fails for a directory that holds anything else.
const REMOVE_SCRIPT: &str = r#"cd -- "$1" || exit; shift
for name do if [ -d "./$name" ]; then rmdir "./$name"; else rm -f "./$name"; fi || exit; done"#;
const MAX_NAMES_PER_COMMAND: usize = 100;

/// Files and directories by their relative paths.
pub(crate) type ContainerFiles = BTreeMap<PathBuf, ContainerFile>;

/// A file or a directory that is copied to or from a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ContainerFile {
    /// `None` for a directory.
    pub content: Option<Vec<u8>>,
    pub mode: u32,
    pub user: u64,
    pub group: u64,
}

impl ClusterReader {
    pub(crate) async fn is_directory(&self, container: &Container, path: &str) -> Result<bool> {
        Ok(self.run_read_only_script(container, r#"[ -d "$1" ]"#, &[path]).await?.code == 0)
    }

    /// Reads each of `names` that exists in `directory`, recursively. Symbolic links are followed.
    pub(crate) async fn read_files(
        &self,
        container: &Container,
        directory: &str,
        names: &[&str],
    ) -> Result<ContainerFiles> {
        let archive =
            self.run_read_only_script(container, PACK_SCRIPT, &[&[directory], names].concat()).await?.into_stdout();
        let tree = archive.and_then(|archive| unpack(&archive, names).map_err(|cause| Error::new(cause.to_string())));
        tree.map_err(|error| error.context(format!("cannot read `{directory}` in {container}")))
    }

    /// A reader must not change anything, so this method is only for the scripts in this file that write nothing.
    async fn run_read_only_script(
        &self,
        container: &Container,
        script: &'static str,
        arguments: &[&str],
    ) -> Result<ExecOutput> {
        container.execute(&self.client.transport, &shell_command(script, arguments), &[]).await
    }
}

impl ClusterWriter {
    pub(crate) async fn write_files(
        &self,
        container: &Container,
        directory: &str,
        tree: &ContainerFiles,
        preserve_attributes: bool,
    ) -> Result<()> {
        let failed = |error: Error| error.context(format!("cannot write to `{directory}` in {container}"));
        let archive = pack(tree).map_err(|cause| failed(Error::new(cause.to_string())))?;
        let flags: &[&str] = if preserve_attributes { &["-p"] } else { &["-o", "--no-same-permissions"] };
        let command = shell_command(UNPACK_SCRIPT, &[&[directory, &archive.len().to_string()], flags].concat());
        self.execute(container, &command, &archive).await?.into_stdout().map(drop).map_err(failed)
    }

    /// Removes files and empty directories, in the order of `names`.
    pub(crate) async fn remove_files(&self, container: &Container, directory: &str, names: &[String]) -> Result<()> {
        // The command travels in a URL, whose length proxies limit.
        for names in names.chunks(MAX_NAMES_PER_COMMAND) {
            let arguments: Vec<_> = [directory].into_iter().chain(names.iter().map(String::as_str)).collect();
            let removed = self.execute(container, &shell_command(REMOVE_SCRIPT, &arguments), &[]).await?.into_stdout();
            removed.map_err(|error| error.context(format!("cannot remove files from `{directory}` in {container}")))?;
        }
        Ok(())
    }
}

fn shell_command(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-c", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect()
}

pub(crate) fn pack(tree: &ContainerFiles) -> io::Result<Vec<u8>> {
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

/// Reads an archive from a container, which is not trusted. Only regular files and directories are accepted, and only
/// under the requested `names`.
pub(crate) fn unpack(archive: &[u8], names: &[&str]) -> io::Result<ContainerFiles> {
    let without_dots =
        |path: &Path| -> PathBuf { path.components().filter(|part| *part != Component::CurDir).collect() };
    let mut tree = ContainerFiles::new();
    for entry in Archive::new(archive).entries()? {
        let mut entry = entry?;
        let (path, header) = (without_dots(&entry.path()?), entry.header().clone());
        let is_requested = names.iter().any(|name| path.starts_with(without_dots(name.as_ref())));
        if !is_requested || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("it sent `{}`, which was not asked for", path.display())));
        }
        let content = match header.entry_type() {
            EntryType::Directory => None,
            EntryType::Regular => {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                Some(content)
            }
            EntryType::Link => match entry.link_name()?.and_then(|first| tree.get(&without_dots(&first))) {
                Some(first) => first.content.clone(),
                None => continue,
            },
            _ => continue,
        };
        tree.insert(
            path,
            ContainerFile { content, mode: header.mode()? & 0o7777, user: header.uid()?, group: header.gid()? },
        );
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use super::{ContainerFile, ContainerFiles, pack, unpack};

    #[test]
    fn an_archive_gives_only_what_was_asked_for() {
        let file = ContainerFile { content: Some(vec![0, 255]), mode: 0o640, user: 7, group: 8 };
        let tree = ContainerFiles::from([(format!("logs/{}", "long".repeat(40)).into(), file)]);
        let archive = pack(&tree).unwrap();
        assert_eq!(unpack(&archive, &["logs"]).unwrap(), tree);
        assert!(unpack(&archive, &["log"]).unwrap_err().to_string().contains("not asked for"));
    }
}
