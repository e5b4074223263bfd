//! Reads that [`HostFiles::stat`] does not cover: parts of large files, other checksums, and URLs.

use std::path::Path;

use super::{ContentSource, HostFiles, StatRequest};
use crate::shell::{Script, ScriptOutput};
use crate::value::{ErrorKind, Result};

/// The exit code with which a script reports that the host lacks a program.
const COMMAND_NOT_FOUND: i32 = 127;

/// The size of the largest file whose content check mode reads through the simulated changes.
const MAX_SIMULATED_FILE_SIZE: u64 = 64 << 20;

impl HostFiles<'_> {
    /// The content of a file that must exist, after the simulated changes. It is `None` if the file cannot be read that
    /// way, such as a large one. `~` and variables in the path are expanded.
    pub(crate) async fn read_simulated(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let stats = self.stat(&[StatRequest::new(path).with_content(MAX_SIMULATED_FILE_SIZE)], None, None).await?;
        Ok(stats.entries[0].resolved().file()?.bytes.as_deref().map(<[u8]>::to_vec))
    }

    /// Reads at most `length` bytes of a file from the offset `start`, in one round trip.
    pub(crate) async fn read_range(&self, real_path: &Path, start: u64, length: u64) -> Result<Vec<u8>> {
        let script = Script::new(r#"exec <"$1" && tail -c "+$first" 2>/dev/null | head -c "$length""#);
        let script = script.with_var("first", (start + 1).to_string()).with_var("length", length.to_string());
        self.shell.run(&script.paths([real_path])).await?.into_stdout()
    }

    /// The checksum of each file, or `None` for a file that cannot be read. `algorithm` is a name such as `sha256`.
    pub(crate) async fn checksums(&self, algorithm: &str, real_paths: &[&Path]) -> Result<Vec<Option<String>>> {
        if real_paths.is_empty() {
            return Ok(Vec::new());
        }
        let code = r#"for path; do if [ -r "$path" ]; then "${algorithm}sum" <"$path" || exit; else echo; fi; done"#;
        let script = Script::new(code).with_var("algorithm", algorithm).paths(real_paths.iter().copied());
        let lines = stdout_or_unsupported(self.shell.run(&script).await?)?;
        Ok(String::from_utf8_lossy(&lines).lines().map(|line| line.split_whitespace().next().map(Into::into)).collect())
    }

    /// Downloads a URL on the host and returns its content.
    pub(crate) async fn download(&self, url: &str, validate_certs: bool) -> Result<Vec<u8>> {
        let output = self.shell.run(&download_script(url, validate_certs).then(Script::new("download"))).await?;
        stdout_or_unsupported(output).map_err(|error| error.context("cannot get the URL"))
    }

    /// Where to get the content of a file. In check mode, that may be the source of a simulated copy.
    pub(crate) fn content_source(&self, real_path: &Path) -> ContentSource {
        self.simulated
            .and_then(|simulated| simulated.content_source(real_path))
            .unwrap_or_else(|| ContentSource::Host(real_path.into()))
    }
}

/// A script that defines the shell function `download` for this URL.
pub(super) fn download_script(url: &str, validate_certs: bool) -> Script {
    Script::new(include_str!("download.sh"))
        .with_var("url", url)
        .with_var("insecure", if validate_certs { "" } else { "yes" })
}

/// Like [`ScriptOutput::into_stdout`], but the error is `Unsupported` if the host lacks a program.
pub(super) fn stdout_or_unsupported(output: ScriptOutput) -> Result<Vec<u8>> {
    let kind = if output.code == COMMAND_NOT_FOUND { ErrorKind::Unsupported } else { ErrorKind::Other };
    output.into_stdout().map_err(|error| error.with_kind(kind))
}
