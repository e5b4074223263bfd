//! Reading more of files than a survey does.

use std::path::Path;

use super::{Data, Files};
use crate::shell::{Output, Script};
use crate::value::{ErrorKind, Result};

/// With which a script says that the host lacks a program.
const LACKING: i32 = 127;

impl Files<'_> {
    /// At most `length` bytes of a file, in one round trip.
    pub async fn piece(&self, location: &Path, start: u64, length: u64) -> Result<Vec<u8>> {
        let script = Script::new(r#"exec <"$1" && tail -c "+$first" 2>/dev/null | head -c "$length""#);
        let script = script.with("first", (start + 1).to_string()).with("length", length.to_string());
        self.shell.run(&script.paths([location])).await?.success()
    }

    /// One for each file, or `None` if it cannot be read. `algorithm` is such as `sha256`.
    pub async fn checksums(&self, algorithm: &str, locations: &[&Path]) -> Result<Vec<Option<String>>> {
        if locations.is_empty() {
            return Ok(Vec::new());
        }
        let code = r#"for path; do if [ -r "$path" ]; then "${algorithm}sum" <"$path" || exit; else echo; fi; done"#;
        let script = Script::new(code).with("algorithm", algorithm).paths(locations.iter().copied());
        let lines = printed(self.shell.run(&script).await?)?;
        Ok(String::from_utf8_lossy(&lines).lines().map(|line| line.split_whitespace().next().map(Into::into)).collect())
    }

    /// What the host gets from a URL.
    pub async fn download(&self, url: &str, verifies: bool) -> Result<Vec<u8>> {
        let output = self.shell.run(&downloading(url, verifies).then(Script::new("download"))).await?;
        printed(output).map_err(|error| error.context("cannot get the URL"))
    }

    /// Where the content of a file is: in check mode, that may be the source of a copy that is pending.
    pub fn data_at(&self, location: &Path) -> Data {
        self.pending.and_then(|pending| pending.data(location)).unwrap_or_else(|| Data::Host(location.into()))
    }
}

/// Defines `download`.
pub(super) fn downloading(url: &str, verifies: bool) -> Script {
    Script::new(include_str!("download.sh")).with("url", url).with("insecure", if verifies { "" } else { "yes" })
}

/// As [`Output::success`], but what the host has no program for is unsupported.
pub(super) fn printed(output: Output) -> Result<Vec<u8>> {
    let kind = if output.code == LACKING { ErrorKind::Unsupported } else { ErrorKind::Other };
    output.success().map_err(|error| error.with_kind(kind))
}
