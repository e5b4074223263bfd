//! Brings the contents and the extended attributes of many files to the controller in one round trip, as tar archives.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};
use tar::{EntryType, Header};
use tempfile::SpooledTempFile;

use super::ExtendedAttributes;
use crate::controller::run_blocking;
use crate::shell::files::stored::path_from_bytes;
use crate::shell::{Script, Shell};
use crate::value::{Error, Result};

/// The most paths that one `tar` is given, to stay below the limit on the length of a command line.
const MAX_PATHS_PER_COMMAND: usize = 250;
/// A pack moves from memory to a temporary file at this size.
const MAX_SIZE_IN_MEMORY: usize = 2 << 20;
const MAX_HEADER_SIZE: u64 = 16 << 20;
const BLOCK_SIZE: u64 = 512;

#[derive(Default)]
pub(super) struct PackRequest<'a> {
    /// Regular files, with their sizes.
    pub contents: Vec<(&'a Path, u64)>,
    /// Paths of which only the extended attributes matter.
    pub attributes: Vec<&'a Path>,
    /// Files that matter only if they have capabilities.
    pub capabilities: Vec<&'a Path>,
}

pub(super) struct Pack {
    pub data: SpooledTempFile,
    /// A path whose content was not requested may be missing, and then has none of the attributes that were.
    pub members: HashMap<PathBuf, PackedFile>,
    pub has_read_attributes: bool,
    /// Whether the host has shown that a path has attributes, although it cannot read them.
    pub has_unread_attributes: bool,
}

#[derive(Default)]
pub(super) struct PackedFile {
    /// For a regular file, where its content is in the pack's data.
    pub content: Option<Range<u64>>,
    pub extended_attributes: ExtendedAttributes,
}

pub(super) fn temporary_file_error(cause: io::Error) -> Error {
    Error::new(format!("cannot keep the files in a temporary file on the controller: {cause}"))
}

impl Pack {
    pub(super) fn empty() -> Self {
        let data = SpooledTempFile::new(MAX_SIZE_IN_MEMORY);
        Self { data, members: HashMap::new(), has_read_attributes: false, has_unread_attributes: false }
    }

    pub(super) async fn read(shell: &Shell, request: &PackRequest<'_>) -> Result<Self> {
        let files: Vec<_> = request.contents.iter().map(|(path, _)| *path).collect();
        let mut script = Script::new(include_str!("pack.sh"));
        for (code, wanted, paths) in [
            (r#"pack_contents "$@""#, "", &files),
            (r#"pack_attributes "$@""#, "", &request.attributes),
            (r#"pack_attributes "$@""#, "security.capability", &request.capabilities),
        ] {
            for paths in paths.chunks(MAX_PATHS_PER_COMMAND) {
                let names = paths.iter().map(|path| path.strip_prefix("/").unwrap_or(path));
                script = script.then(Script::new(code).with_var("wanted", wanted).paths(names));
            }
        }
        let mut data = SpooledTempFile::new(MAX_SIZE_IN_MEMORY);
        let remarks = shell.read_into(&script, &mut data).await?;
        let says = |remark| remarks.lines().any(|line| line == remark);
        let members = if says("no tar") {
            read_without_tar(shell, &request.contents, &mut data).await?
        } else {
            run_blocking(|| list_members(&mut data))
                .map_err(|cause| Error::new(format!("cannot read the archive that the host's `tar` made: {cause}")))?
        };
        Ok(Self {
            data,
            members,
            has_read_attributes: !says("no attributes"),
            has_unread_attributes: says("has attributes"),
        })
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.data.seek(SeekFrom::End(0))?;
        self.data.write_all(bytes).map(|()| start..start + bytes.len() as u64)
    }

    pub(super) fn part(&mut self, range: &Range<u64>) -> io::Result<impl Read> {
        self.data.seek(SeekFrom::Start(range.start))?;
        Ok((&mut self.data).take(range.end - range.start))
    }

    pub(super) fn sha1(&mut self, range: &Range<u64>) -> io::Result<String> {
        let (mut part, mut hasher, mut buffer) = (self.part(range)?, Sha1::new(), [0; 16 << 10]);
        loop {
            match part.read(&mut buffer)? {
                0 => return Ok(hex::encode(hasher.finalize())),
                length => hasher.update(&buffer[..length]),
            }
        }
    }
}

/// Reads the files one after another. Each is cut at its known size, in case it is a log that grows.
async fn read_without_tar(
    shell: &Shell,
    files: &[(&Path, u64)],
    data: &mut SpooledTempFile,
) -> Result<HashMap<PathBuf, PackedFile>> {
    let (mut script, mut members, mut end) = (Script::default(), HashMap::new(), 0);
    for (path, size) in files {
        script = script
            .then(Script::new(r#"head -c "$size" "$1" || exit"#).with_var("size", size.to_string()).paths([*path]));
        members.insert(path.to_path_buf(), PackedFile { content: Some(end..end + size), ..PackedFile::default() });
        end += size;
    }
    if !files.is_empty() {
        shell.read_into(&script, data).await?;
    }
    if data.stream_position().map_err(temporary_file_error)? != end {
        return Err(Error::new("a file became shorter while it was being read"));
    }
    Ok(members)
}

/// Lists archives that follow one another. The reader of the `tar` crate cannot, because it splits a pax header at each
/// line break, and the value of an attribute may hold one.
fn list_members(data: &mut (impl Read + Seek)) -> io::Result<HashMap<PathBuf, PackedFile>> {
    let total = data.seek(SeekFrom::End(0))?;
    data.rewind()?;
    let mut data = BufReader::new(data);
    let (mut members, mut position) = (HashMap::new(), 0);
    let mut next = NextMember::default();
    while position < total {
        let mut header = Header::new_old();
        data.read_exact(header.as_mut_bytes())?;
        position += BLOCK_SIZE;
        if header.as_bytes().iter().all(|byte| *byte == 0) {
            continue;
        }
        let kind = header.entry_type();
        let is_extension = matches!(kind, EntryType::XHeader | EntryType::GNULongName | EntryType::GNULongLink);
        let size = next.size.filter(|_| !is_extension).map_or_else(|| header.entry_size(), Ok)?;
        if size > total - position || (is_extension && size > MAX_HEADER_SIZE) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut extension = vec![0; if is_extension { size as usize } else { 0 }];
        data.read_exact(&mut extension)?;
        match kind {
            EntryType::XHeader => next.add_pax_header(&extension).ok_or(io::ErrorKind::InvalidData)?,
            EntryType::GNULongName => next.name = extension.split(|byte| *byte == 0).next().map(Into::into),
            EntryType::GNULongLink => {}
            _ => {
                let NextMember { name, extended_attributes, .. } = std::mem::take(&mut next);
                let path = Path::new("/").join(path_from_bytes(&name.unwrap_or_else(|| header.path_bytes().into())));
                let content = (kind == EntryType::Regular).then_some(position..position + size);
                members.insert(path, PackedFile { content, extended_attributes });
            }
        }
        let padded = size.next_multiple_of(BLOCK_SIZE);
        data.seek_relative((padded - extension.len() as u64).cast_signed())?;
        position += padded;
    }
    Ok(members)
}

/// What the extension headers so far say about the next member.
#[derive(Default)]
struct NextMember {
    name: Option<Vec<u8>>,
    size: Option<u64>,
    extended_attributes: ExtendedAttributes,
}

impl NextMember {
    /// Each record is `LENGTH KEY=VALUE` and a line break, all of which the length counts.
    fn add_pax_header(&mut self, mut records: &[u8]) -> Option<()> {
        while !records.is_empty() {
            let space = memchr::memchr(b' ', records)?;
            let (record, rest) = records.split_at_checked(str::from_utf8(&records[..space]).ok()?.parse().ok()?)?;
            let field = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let (key, value) = field.split_at(memchr::memchr(b'=', field)?);
            match key {
                b"path" => self.name = Some(value[1..].into()),
                b"size" => self.size = Some(str::from_utf8(&value[1..]).ok()?.parse().ok()?),
                _ => self.extended_attributes.add_pax_record(key, &value[1..]),
            }
            records = rest;
        }
        Some(())
    }
}
