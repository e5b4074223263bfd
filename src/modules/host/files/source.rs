//! What a file is to hold, and where that comes from.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha1::{Digest, Sha1};

use super::diff::LARGEST_SHOWN;
use crate::controller::Controller;
use crate::shell::files::{ContentSource, FileContent, PathState};
use crate::value::{Error, Result, vault};

#[derive(Clone)]
pub(super) struct Source {
    pub content: FileContent,
    /// The mode of the file that it comes from.
    pub mode: Option<u32>,
    /// It came out of a vault.
    pub is_confidential: bool,
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Self {
        Self { content: bytes.into(), mode: None, is_confidential: false }
    }
}

impl Source {
    /// One of the project's files. A large one is only measured here, and read again as it is sent.
    pub(super) fn in_project(controller: &Controller, path: &Path, decrypt: bool) -> Result<Self> {
        let unreadable = |cause| unreadable(path, &cause);
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Error::new(format!("`{}` is not a regular file", path.display())));
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let mut head = Vec::new();
        file.by_ref().take(LARGEST_SHOWN + 1).read_to_end(&mut head).map_err(unreadable)?;
        let is_confidential = decrypt && vault::is_encrypted(&head);
        let content = if is_confidential {
            controller.read(path)?.0.into()
        } else if head.len() as u64 <= LARGEST_SHOWN {
            head.into()
        } else {
            let sha1 = tokio::task::block_in_place(|| checksum::<Sha1>(head.chain(file))).map_err(unreadable)?;
            FileContent { data: ContentSource::Controller(path.into()), size: metadata.len(), sha1 }
        };
        Ok(Self { content, mode: Some(metadata.mode() & 0o7777), is_confidential })
    }

    /// A file on the host, which is copied there.
    pub(super) fn on_host(spot: &PathState) -> Result<Self> {
        let node = spot.file()?;
        let sha1 = node.sha1.clone().ok_or_else(|| spot.error("cannot be read"))?;
        let content = FileContent { data: ContentSource::Host(spot.real_path.as_path().into()), size: node.size, sha1 };
        Ok(Self { content: node.content().unwrap_or(content), mode: Some(node.mode), is_confidential: false })
    }
}

pub(super) fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format!("cannot read `{}`: {cause}", path.display()))
}

pub(super) fn checksum<D: Digest>(mut reader: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), vec![0; 1 << 16]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
