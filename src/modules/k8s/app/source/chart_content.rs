//! Looks through a chart's files for what makes its rendering cost more, so that other charts do not pay for that.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use memchr::memmem;
use regex::bytes::Regex;

use crate::modules::k8s::decryption::is_sops_file;
use crate::value::{Error, Result, vault};

/// How deep archives of subcharts are opened inside each other.
const MAX_ARCHIVE_DEPTH: usize = 8;
/// How much of each file is looked at. Helm refuses a chart with a larger one.
const MAX_FILE_SIZE: u64 = 100 << 20;

/// What a chart's templates may do. A mention in a comment counts too.
#[derive(Default)]
pub(super) struct ChartContent {
    pub has_lookup: bool,
    pub asks_if_upgrade: bool,
    pub reads_clock: bool,
    pub encrypts: bool,
    /// The vaults and SOPS files among its files, relative to its directory.
    pub encrypted_files: Vec<PathBuf>,
}

impl ChartContent {
    /// `chart` is a directory or an archive.
    pub(super) fn read(chart: &Path) -> Result<Self> {
        let mut content = Self::default();
        let entries = walkdir::WalkDir::new(chart).follow_links(true).into_iter();
        // A file that cannot be read is left to Helm, which may have been told to ignore it.
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            let file = entry.file_type().is_file().then(|| std::fs::File::open(entry.path()).and_then(read_file));
            let Some(Ok(bytes)) = file else { continue };
            let relative = entry.path().strip_prefix(chart).unwrap_or(entry.path());
            if vault::is_encrypted(&bytes) && entry.depth() > 0 {
                content.encrypted_files.push(relative.into());
            } else if is_sops_file(&bytes, relative) {
                content.encrypted_files.push(relative.into());
                content.scan(&bytes);
            } else if entry.depth() == 0 {
                let unreadable = |cause| Error::new(format!("cannot read the chart `{}`: {cause}", chart.display()));
                content.scan_archive(&bytes, 0).map_err(unreadable)?;
            } else {
                content.scan_file(relative, &bytes, 0);
            }
        }
        Ok(content)
    }

    fn scan_file(&mut self, path: &Path, bytes: &[u8], depth: usize) {
        let is_in = |directory: &str| path.iter().any(|part| part == directory);
        match path.extension().and_then(|extension| extension.to_str()) {
            // Helm reports an archive that it needs and cannot read.
            Some("tgz") if depth < MAX_ARCHIVE_DEPTH => drop(self.scan_archive(bytes, depth + 1)),
            Some("md") => {}
            _ if is_in("crds") && !is_in("templates") => {}
            _ => self.scan(bytes),
        }
    }

    fn scan_archive(&mut self, archive: &[u8], depth: usize) -> io::Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            let path = entry.path()?.into_owned();
            self.scan_file(&path, &read_file(entry)?, depth);
        }
        Ok(())
    }

    /// Takes note of what `text` may do as a template.
    pub(super) fn scan(&mut self, text: &[u8]) {
        static NOW: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\{\{-? *(?:[^/}][^}]*[ (])?now[ )|}]").expect("a valid pattern"));
        let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        if has("{{") {
            self.has_lookup |= has("lookup");
            self.asks_if_upgrade |= has("IsUpgrade") || has("IsInstall");
            self.encrypts |= has("encryptAES");
            self.reads_clock |= has("now") && NOW.is_match(text);
        }
    }
}

fn read_file(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_SIZE).read_to_end(&mut bytes).map(|_| bytes)
}
