//! Reads small files that runbook itself needs from a host, such as certificates, credentials and manifests.

use super::{Script, Shell};
use crate::value::{Error, Result};

const NOT_FOUND_CODE: i32 = 44;
const PRINT_FIRST_EXISTING: &str = r#"for path; do
  [ -e "$path" ] && exec cat -- "$path"
done
exit 44"#;

impl Shell {
    /// The content of the first of these files that exists, in one round trip. Nothing in the paths is expanded.
    pub(crate) async fn read_first_existing(&self, paths: &[&str]) -> Result<Option<Vec<u8>>> {
        let output = self.run(&Script::new(PRINT_FIRST_EXISTING).args(paths)).await?;
        (output.code != NOT_FOUND_CODE).then(|| output.into_stdout()).transpose()
    }

    /// The content of a file that must exist. `~` and variables in the path are expanded.
    pub(crate) async fn read(&self, path: &str) -> Result<Vec<u8>> {
        let content = self.read_first_existing(&[&self.expand(path).await?]).await?;
        content.ok_or_else(|| Error::new(format!("the host has no file `{path}`")))
    }
}
