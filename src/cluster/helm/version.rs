//! Checks Helm's version, once for each binary.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use semver::Version;
use tokio::sync::OnceCell;

use super::{HelmCli, HelmCommand};
use crate::value::{Error, Result};

/// The first version with `--dry-run=server`. Without that flag, a chart's `lookup` would make `changed` untrue.
const MIN_VERSION: (u64, u64) = (3, 13);

static VERSION_CACHE: Mutex<BTreeMap<PathBuf, Arc<OnceCell<Version>>>> = Mutex::new(BTreeMap::new());

/// Helm's version, or an error if it is too old.
pub(super) async fn require_supported(helm: &HelmCli) -> Result<Version> {
    let cached = VERSION_CACHE.lock().entry(helm.program.clone()).or_default().clone();
    let read_version = async || {
        let printed = helm.run_with_any_version(&HelmCommand::new(&["version", "--short"])).await?.stdout;
        parse_supported(&printed).map_err(|error| error.context(format!("cannot use `{}`", helm.program.display())))
    };
    cached.get_or_try_init(read_version).await.cloned()
}

fn parse_supported(printed: &str) -> Result<Version> {
    // A build from source prints only two numbers, as in `v3.19+unreleased`.
    let parse = |word: &str| {
        let mut numbers = word.strip_prefix('v').unwrap_or(word).split(['.', '+', '-']).map(str::parse);
        let (major, minor) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Version::new(major, minor, numbers.next().and_then(Result::ok).unwrap_or(0)))
    };
    let version = printed.split_whitespace().find_map(parse);
    let version = version.ok_or_else(|| Error::new(format!("`{}` is not a version of Helm", printed.trim())))?;
    if (version.major, version.minor) < MIN_VERSION {
        return Err(Error::new(format!("runbook does not support Helm {version}")).hint(format!(
            "install Helm {}.{} or later, or name it with `binary_path`",
            MIN_VERSION.0, MIN_VERSION.1
        )));
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_before_3_13_is_refused_by_name() {
        let checked =
            |printed| parse_supported(printed).map_or_else(|error| error.to_string(), |version| version.to_string());
        assert_eq!(checked("v3.12.3+g3a31588\n"), "runbook does not support Helm 3.12.3");
        assert_eq!(checked("Client: v2.17.0+ga690bad\n"), "runbook does not support Helm 2.17.0");
        assert_eq!(checked("v3.13.0-rc.1+g825e86f\n"), "3.13.0");
        assert_eq!(checked("v4.2+unreleased\n"), "4.2.0");
        assert_eq!(checked("usage: other\n"), "`usage: other` is not a version of Helm");
    }
}
