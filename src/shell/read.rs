//! Small files that runbook itself needs from a host: certificates, logins, manifests.

use super::{Script, Shell};
use crate::value::{Error, Result};

const MISSING: i32 = 44;
const FIRST: &str = r#"for path; do
  [ -e "$path" ] && exec cat -- "$path"
done
exit 44"#;

impl Shell {
    /// The content of the first of these files that exists, in one round trip. The paths are taken as they are.
    pub async fn read_first(&self, paths: &[&str]) -> Result<Option<Vec<u8>>> {
        let output = self.run(&Script::new(FIRST).args(paths)).await?;
        (output.code != MISSING).then(|| output.success()).transpose()
    }

    /// A file that must exist. `~` and variables in its path are expanded.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        let content = self.read_first(&[&self.expand(path).await?]).await?;
        content.ok_or_else(|| Error::new(format!("the host has no file `{path}`")))
    }
}
