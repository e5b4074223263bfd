//! Copies Helm charts that are in local directories.

use std::path::Path;

use crate::value::{Error, Result};

/// Copies a chart, so that its dependencies can be fetched without modifying the original. The paths of `file://`
/// dependencies are rewritten, so that Helm still finds them from the copy.
pub(crate) fn copy_chart(chart: &Path, copy: &Path) -> Result<()> {
    let copy_all = || -> std::io::Result<()> {
        for entry in walkdir::WalkDir::new(chart).follow_links(true) {
            let entry = entry?;
            let to = copy.join(entry.path().strip_prefix(chart).unwrap_or(entry.path()));
            if entry.file_type().is_dir() {
                std::fs::create_dir_all(to)?;
            } else if entry.depth() == 1 && (to.ends_with("Chart.yaml") || to.ends_with("requirements.yaml")) {
                std::fs::write(to, resolve_file_urls(&std::fs::read_to_string(entry.path())?, chart))?;
            } else if entry.file_type().is_file() {
                std::fs::write(to, std::fs::read(entry.path())?)?;
            }
        }
        Ok(())
    };
    copy_all().map_err(|cause| Error::new(format!("cannot copy the chart `{}`: {cause}", chart.display())))
}

fn resolve_file_urls(metadata: &str, chart: &Path) -> String {
    let mut parts = metadata.split("file://");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, rest| format!("{text}file://{}", chart.join(rest).display()))
}
