//! Unpacks a tar archive that cannot be trusted.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::{file_error, run_blocking};
use crate::value::{Error, ErrorKind, Result};

/// The limit for an archive, both packed and unpacked.
pub(crate) const MAX_SIZE: u64 = 1 << 30;
const MAX_MEMBERS: usize = 200_000;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const OTHER_COMPRESSIONS: [(&str, &[u8]); 2] = [("bzip2", b"BZh9"), ("xz", b"\xfd7zXZ")];

/// Unpacks into an empty directory, and writes nothing outside it. The caller must check where the links lead.
pub(crate) fn unpack(archive: &Path, directory: &Path) -> Result<()> {
    let mut file = BufReader::new(File::open(archive).map_err(file_error("read", archive))?);
    let start = file.fill_buf().map_err(file_error("read", archive))?;
    if let Some((name, _)) = OTHER_COMPRESSIONS.iter().find(|(_, magic)| start.starts_with(magic)) {
        let message = format!("runbook does not support an archive that is compressed with {name}");
        return Err(Error::of_kind(ErrorKind::Unsupported, message));
    }
    let is_gzip = start.starts_with(GZIP_MAGIC);
    let stream: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut archive = tar::Archive::new(stream.take(MAX_SIZE));
    let unpacked = run_blocking(|| unpack_members(&mut archive, directory));
    let unpacked = if archive.into_inner().limit() == 0 { Err(too_large()) } else { unpacked };
    unpacked.map_err(|cause| Error::new(format!("cannot unpack the archive: {cause}")))
}

fn unpack_members(archive: &mut tar::Archive<impl Read>, directory: &Path) -> io::Result<()> {
    let inside = |name: &Path| {
        let refused = || io::Error::other(format!("`{}` would be outside its directory", name.display()));
        inner_path(name).map(|inner| directory.join(inner)).ok_or_else(refused)
    };
    let mut links: Vec<(PathBuf, PathBuf, PathBuf)> = Vec::new();
    let mut size = 0_u64;
    let mut count_bytes = |more: u64| {
        size = size.saturating_add(more);
        if size > MAX_SIZE { Err(too_large()) } else { Ok(()) }
    };
    for (count, member) in archive.entries()?.enumerate() {
        // The library's own message quotes the bytes that it could not read.
        let mut member = member.map_err(|_| io::Error::other("it is cut short, or is not a tar archive"))?;
        if count == MAX_MEMBERS {
            return Err(io::Error::other(format!("it has more than the limit of {MAX_MEMBERS} files")));
        }
        count_bytes(member.size())?;
        let kind = member.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            continue;
        }
        let (name, target) = (member.path()?.into_owned(), member.link_name()?.unwrap_or_default().into_owned());
        let path = inside(&name)?;
        fs::create_dir_all(if kind.is_dir() { path.as_path() } else { path.parent().unwrap_or(directory) })?;
        let mode = member.header().mode()?;
        match kind {
            EntryType::Directory => {}
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => write_file(&path, &mut member, mode)?,
            EntryType::Link if inside(&target)? == path => {}
            EntryType::Link => {
                let mut original = File::open(inside(&target)?)?;
                count_bytes(original.metadata()?.len())?;
                write_file(&path, &mut original, mode)?;
            }
            EntryType::Symlink => links.push((name, path, target)),
            _ => return Err(io::Error::other(format!("`{}` is not a file, a directory or a link", name.display()))),
        }
    }
    // Links come last, when every directory exists. So nothing is ever written through one.
    links.iter().try_for_each(|(name, path, target)| {
        symlink(target, path).map_err(|cause| io::Error::other(format!("the link `{}`: {cause}", name.display())))
    })
}

/// The path without `.`, or `None` if it is absolute or has `..`.
pub(crate) fn inner_path(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// The file is never open to more users than `mode` says. Only its owner may write it, and it has no special bits.
pub(crate) fn write_file(path: &Path, content: &mut impl Read, mode: u32) -> io::Result<()> {
    let mut file = File::create(path)?;
    io::copy(content, &mut file)?;
    file.set_permissions(Permissions::from_mode(0o600 | (mode & if mode & 0o100 == 0 { 0o644 } else { 0o755 })))
}

fn too_large() -> io::Error {
    io::Error::other(format!("it unpacks to more than the limit of {} MiB", MAX_SIZE >> 20))
}
