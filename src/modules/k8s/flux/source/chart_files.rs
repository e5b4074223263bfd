//! A chart in memory, which can be edited and packed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use semver::BuildMetadata;

use super::artifact::{Files, files_under, list_files};
use super::ignore_rules::IgnoreRules;
use super::scratch::Scratch;
use crate::cluster::Json;
use crate::controller::{file_error, run_blocking};
use crate::modules::k8s::app::temporary_file_error;
use crate::modules::k8s::gitops::fields::{parse_yaml, scalar_text};
use crate::text::parse_loose_version;
use crate::value::{Error, Result};

const METADATA: &str = "Chart.yaml";

/// A chart's files, by their paths from its `Chart.yaml`.
pub(super) struct ChartFiles(pub BTreeMap<PathBuf, Vec<u8>>);

impl ChartFiles {
    /// Reads the chart at `path` among `files`: an archive, or a directory without what its `.helmignore` names.
    pub(super) fn read(files: &Files, path: &Path) -> Result<Self> {
        if let Some(archive) = files.get(path) {
            return Self::read_archive(archive).map_err(|error| error.context(format!("`{}`", path.display())));
        }
        let mut rules = IgnoreRules::default();
        rules.add(Path::new(""), ["/templates/.?*"].into_iter())?;
        if let Some(file) = files.get(&path.join(".helmignore")) {
            rules.add_file(Path::new(""), file)?;
        }
        Self::read_directory(files, path, &rules)
    }

    /// Reads the one chart in the files of an archive.
    pub(super) fn read_packed(files: &Files) -> Result<Self> {
        Self::read_directory(files, &find_root(files)?, &IgnoreRules::default())
    }

    pub(super) fn read_archive(archive: &Path) -> Result<Self> {
        let unpacked = Scratch::unpacked(archive)?;
        Self::read_packed(&list_files(&unpacked.path)?)
    }

    fn read_directory(files: &Files, path: &Path, rules: &IgnoreRules) -> Result<Self> {
        let kept = files_under(files, path).filter(|(name, _)| !rules.leave_out(name, false));
        let read = kept.map(|(name, file)| Ok((name.into(), std::fs::read(file).map_err(file_error("read", file))?)));
        let chart = Self(run_blocking(|| read.collect::<Result<_>>())?);
        if !chart.has(METADATA) {
            return Err(Error::new(format!("the source has no `{}`, or ignores it", path.join(METADATA).display())));
        }
        Ok(chart)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(Path::new(name))
    }

    /// The content of a YAML file, or null if the chart has no such file.
    pub(super) fn load(&self, name: impl AsRef<Path>) -> Result<Json> {
        let Some(content) = self.0.get(name.as_ref()) else { return Ok(Json::Null) };
        parse_yaml(&name.as_ref().to_string_lossy(), &encoding_rs::UTF_8.decode(content).0)
    }

    pub(super) fn store(&mut self, name: &str, content: &Json) {
        self.0.insert(name.into(), format!("{content:#}\n").into());
    }

    /// A field of `Chart.yaml`.
    pub(super) fn metadata(&self, field: &str) -> Result<String> {
        Ok(scalar_text(&self.load(METADATA)?[field]))
    }

    pub(super) fn version(&self) -> Result<semver::Version> {
        let written = self.metadata("version")?;
        parse_loose_version(&written).ok_or_else(|| Error::new(format!("the chart's version `{written}` is not valid")))
    }

    /// Replaces what follows the `+` in the chart's version. As in Flux, that also drops a leading `v`.
    pub(super) fn set_build_metadata(&mut self, build: &str) -> Result<()> {
        let build =
            BuildMetadata::new(build).map_err(|_| Error::new(format!("`{build}` cannot be part of a version")))?;
        let (version, mut metadata) = (semver::Version { build, ..self.version()? }, self.load(METADATA)?);
        metadata["version"] = version.to_string().into();
        self.store(METADATA, &metadata);
        Ok(())
    }

    /// The names of the charts in `charts`.
    pub(super) fn subcharts(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, content) in &self.0 {
            let Ok(inner) = name.strip_prefix("charts") else { continue };
            match inner.iter().count() {
                1 if inner.extension().is_some_and(|extension| extension == "tgz") => {
                    let scratch = Scratch::new()?;
                    let subchart = Self::read_archive(&scratch.write(inner, content)?);
                    names.push(
                        subchart.map_err(|error| error.context(format!("`{}`", name.display())))?.metadata("name")?,
                    );
                }
                2 if inner.ends_with(METADATA) => names.push(scalar_text(&self.load(name)?["name"])),
                _ => {}
            }
        }
        Ok(names)
    }

    /// The name that `helm package` gives the archive.
    pub(super) fn archive_name(&self) -> Result<String> {
        Ok(format!("{}-{}.tgz", self.name()?, self.version()?))
    }

    fn name(&self) -> Result<String> {
        match self.metadata("name")? {
            name if Path::new(&name).file_name().is_some_and(|last| *last == *name) => Ok(name),
            name => Err(Error::new(format!("the chart's name `{name}` is not valid"))),
        }
    }

    /// The same files always give the same archive.
    pub(super) fn pack(&self) -> Result<Vec<u8>> {
        let root = PathBuf::from(self.name()?);
        let pack = || -> io::Result<Vec<u8>> {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
            for (name, content) in &self.0 {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                header.set_mode(0o644);
                archive.append_data(&mut header, root.join(name), content.as_slice())?;
            }
            archive.into_inner()?.finish()
        };
        run_blocking(pack).map_err(temporary_file_error)
    }
}

/// The directory of an artifact's chart: its root, or the one directory in it that has a `Chart.yaml`.
pub(super) fn find_root(files: &Files) -> Result<PathBuf> {
    let found = files.keys().filter(|name| name.ends_with(METADATA) && name.iter().count() <= 2);
    match found.filter_map(|name| name.parent()).collect::<Vec<_>>()[..] {
        _ if files.contains_key(Path::new(METADATA)) => Ok(PathBuf::new()),
        [root] => Ok(root.into()),
        [] => Err(Error::new("it is not a chart, since it has no `Chart.yaml`")),
        _ => Err(Error::new("it holds more than one chart")),
    }
}
