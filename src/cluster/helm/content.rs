//! Digests of the content of charts and of the other files that Helm reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use sha2::Sha256;

use super::{HelmCli, HelmCommand};
use crate::cluster::Json;
use crate::controller::file_checksum;
use crate::value::{Error, Result};

impl HelmCli {
    /// The digest of each file of a chart, which is a directory or an archive. Helm packs a directory first, because
    /// only Helm knows which files `.helmignore` leaves, and how to unpack the chart's dependencies.
    pub(crate) async fn digest_chart(&self, chart: &Path) -> Result<Json> {
        let failed = |cause: io::Error| Error::new(format!("cannot read the chart `{}`: {cause}", chart.display()));
        if !chart.is_dir() {
            return digest_archive(chart).map_err(failed);
        }
        let packed = tempfile::tempdir_in(self.temp_directory.path()).map_err(failed)?;
        let package = HelmCommand::new(&["package"]).operand(chart.display());
        self.run(&package.option("destination", packed.path().display())).await?;
        let archive = packed.path().read_dir().and_then(|mut files| files.next().ok_or(io::ErrorKind::NotFound)?);
        archive.and_then(|archive| digest_archive(&archive.path())).map_err(failed)
    }
}

fn digest_archive(archive: &Path) -> io::Result<Json> {
    let mut digests = BTreeMap::new();
    for entry in tar::Archive::new(GzDecoder::new(File::open(archive)?)).entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let digest = match path.file_name().and_then(|name| name.to_str()) {
            _ if path.iter().any(|part| part == ".git") => continue,
            // A lock file holds the time of the last `helm dependency update`. The dependencies are in the archive.
            Some("Chart.lock" | "requirements.lock") => continue,
            Some("Chart.yaml" | "requirements.yaml") => digest_metadata(entry)?,
            _ => file_checksum::<Sha256>(entry)?,
        };
        digests.insert(path.to_string_lossy().into_owned(), digest);
    }
    Ok(Json::from_iter(digests))
}

/// Leaves out where the dependencies came from, because check mode's copy of a chart has other `file://` URLs.
fn digest_metadata(mut file: impl Read) -> io::Result<String> {
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    if let Ok(mut metadata) = serde_yaml::from_slice::<Json>(&content) {
        let dependencies = metadata.get_mut("dependencies").and_then(Json::as_array_mut).into_iter().flatten();
        for dependency in dependencies.filter_map(Json::as_object_mut) {
            dependency.shift_remove("repository");
        }
        content = metadata.to_string().into();
    }
    file_checksum::<Sha256>(content.as_slice())
}

/// The digest of a file, or of each file under a directory, by its relative path. `None` if one cannot be read.
pub(crate) fn digest_files(root: &Path) -> Option<Json> {
    let entries = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    let mut digests = BTreeMap::new();
    for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.ok()?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(root).ok()?.to_string_lossy().into_owned();
            digests.insert(name, File::open(entry.path()).and_then(file_checksum::<Sha256>).ok()?);
        }
    }
    Some(Json::from_iter(digests))
}
