//! Finds the local files that a kustomization needs, and copies them to where they can be edited and decrypted.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::program::temporary_file_error;
use crate::cluster::{Json, items};
use crate::contract::Context;
use crate::modules::k8s::decryption::{Decryptor, is_sops_file};
use crate::value::{Error, Result, SourceText, Value, vault, yaml};

/// The fields that name a file, at any depth of a kustomization or of a plugin's configuration.
const FILE_FIELDS: &[&str] = &[
    "crds",
    "configurations",
    "patches",
    "patchesStrategicMerge",
    "files",
    "envs",
    "env",
    "path",
    "paths",
    "valuesFile",
    "additionalValuesFiles",
    "targetFilePath",
];
/// The fields that name a file or another kustomization.
const RESOURCE_FIELDS: &[&str] = &["resources", "bases", "components"];
/// The same, where the files configure plugins and so may name further files.
const PLUGIN_FIELDS: &[&str] = &["generators", "transformers", "validators"];

pub(in crate::modules::k8s) fn find_kustomization(directory: &Path) -> Option<PathBuf> {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .map(|name| directory.join(name))
        .find(|file| file.is_file())
}

/// The documents of a file that Kustomize reads.
fn load(file: &Path, context: &Context) -> Result<Vec<Json>> {
    Ok(yaml::load_as_kubectl(&context.controller().read_source(file)?)?.iter().map(Value::to_json).collect())
}

pub(in crate::modules::k8s) fn load_kustomization(file: &Path, context: &Context) -> Result<Json> {
    match load(file, context)?.into_iter().find(|document| !document.is_null()) {
        None => Ok(Json::Object(serde_json::Map::new())),
        Some(kustomization) if kustomization.is_object() => Ok(kustomization),
        Some(_) => Err(Error::new(format!("`{}` is not a mapping", file.display()))),
    }
}

/// The files and directories of a kustomization, its bases and its components. All paths are absolute.
pub(in crate::modules::k8s) struct KustomizationFiles<'a> {
    context: &'a Context,
    decryptor: &'a Decryptor,
    /// Whether the files that are being added are to reach their reader as SOPS has encrypted them.
    keeps_sops: bool,
    /// Each real path, and whether it has to be decrypted before the build.
    found: BTreeMap<PathBuf, bool>,
    /// The real path of each name that leads through a symlink.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The directories of local charts. Kustomize also downloads charts to them, so they are read only for a copy.
    chart_homes: Vec<PathBuf>,
    pub has_charts: bool,
    /// The names that lead to no file. They are remote, wrong, or not meant as paths.
    pub unresolved: Vec<PathBuf>,
    /// The error of the first kustomization that does not load, so that the files which it names are unknown.
    pub load_error: Option<Error>,
}

impl<'a> KustomizationFiles<'a> {
    pub(in crate::modules::k8s) fn new(decryptor: &'a Decryptor) -> Self {
        Self {
            context: decryptor.context(),
            decryptor,
            keeps_sops: false,
            found: BTreeMap::new(),
            links: BTreeMap::new(),
            chart_homes: Vec::new(),
            has_charts: false,
            unresolved: Vec::new(),
            load_error: None,
        }
    }

    /// Each path as it is named, with the real path.
    pub(in crate::modules::k8s) fn paths(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().chain(self.found.keys().map(|real| (real, real)))
    }

    /// A checksum of what the copy would hold. It decrypts as [`Self::copy_to`] does, and so finds the same secrets.
    pub(in crate::modules::k8s) fn checksum(&self) -> Result<Vec<u8>> {
        let mut hasher = Sha256::new();
        for (named, real) in self.paths() {
            let content = match self.found.get(real) {
                Some(true) => self.decryptor.read(real)?,
                _ if real.is_file() => std::fs::read(real)
                    .map_err(|cause| Error::new(format!("cannot read `{}`: {cause}", real.display())))?,
                _ => Vec::new(),
            };
            hasher.update(format!("{named:?} {real:?} {}\n", content.len()));
            hasher.update(content);
        }
        Ok(hasher.finalize().to_vec())
    }

    pub(super) fn needs_decrypting(&self) -> bool {
        self.found.values().any(|is_encrypted| *is_encrypted)
    }

    /// Adds what `config` names, relative to `directory`.
    pub(in crate::modules::k8s) fn add_named(&mut self, config: &Json, directory: &Path, are_plugins: bool) {
        if !items(&config["helmCharts"]).is_empty() || config["kind"] == "HelmChartInflationGenerator" {
            self.has_charts = true;
            let home = config["helmGlobals"]["chartHome"].as_str().or(config["chartHome"].as_str());
            self.chart_homes.push(directory.join(home.unwrap_or("charts")));
        }
        // A plugin that is not part of Kustomize, such as KSOPS, decrypts its files itself.
        let is_foreign =
            config["apiVersion"].as_str().is_some_and(|api| api != "builtin" && !api.starts_with("kustomize.config."));
        let outer_keeps_sops = self.keeps_sops;
        for (field, value) in config.as_object().into_iter().flatten() {
            self.keeps_sops = outer_keeps_sops
                || is_foreign
                || (field == "configMapGenerator" && !self.decryptor.decrypts_config_maps);
            let is_plugin = is_one_of(field, PLUGIN_FIELDS);
            let is_resource = is_plugin || is_one_of(field, RESOURCE_FIELDS);
            for entry in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match entry.as_str() {
                    // A plugin's configuration may be written in place.
                    Some(inline) if is_plugin && is_inline(inline) => {
                        for config in yaml::load_as_kubectl(&SourceText::new("", inline)).unwrap_or_default() {
                            self.add_named(&config.to_json(), directory, false);
                        }
                    }
                    Some(name) if is_resource => {
                        self.add_resource(&directory.join(name), directory, is_plugin || are_plugins);
                    }
                    // A generator's file may be given as `key=path`.
                    Some(name) if is_one_of(field, FILE_FIELDS) => {
                        let files = [name, name.split_once('=').map_or(name, |(_, path)| path)]
                            .map(|name| directory.join(name));
                        for file in files {
                            if file.is_file() {
                                self.add(&file);
                                let is_sops = std::fs::read(&file).is_ok_and(|content| is_sops_file(&content, &file));
                                self.decrypt_if(is_sops, &file);
                            } else if !is_inline(name) {
                                self.unresolved.push(file);
                            }
                        }
                    }
                    Some(_) => {}
                    None => self.add_named(entry, directory, false),
                }
            }
        }
        self.keeps_sops = outer_keeps_sops;
    }

    /// Has the copy of a file decrypted, if it is a SOPS file that Kustomize needs in the clear.
    fn decrypt_if(&mut self, is_needed: bool, file: &Path) {
        self.found.extend(file.canonicalize().ok().filter(|_| is_needed && !self.keeps_sops).map(|real| (real, true)));
    }

    /// What is missing, remote or invalid is left for Kustomize to fetch or to report.
    pub(super) fn add_resource(&mut self, path: &Path, named_in: &Path, is_plugin: bool) {
        if !path.exists() {
            self.unresolved.push(path.into());
        }
        let Some(real) = self.add(path) else { return };
        let (file, directory) = match find_kustomization(&real) {
            Some(file) => (file, real.as_path()),
            None if is_plugin && real.is_file() => (real.clone(), named_in),
            None => return self.decrypt_if(self.decryptor.note_file(&real), &real),
        };
        self.add(&file);
        match load(&file, self.context) {
            Ok(configs) => configs.iter().for_each(|config| self.add_named(config, directory, is_plugin)),
            Err(error) => self.load_error = self.load_error.take().or(Some(error)),
        }
    }

    /// Returns the real path, if it exists and is new.
    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let named = without_dots(path);
        if named != real {
            self.links.insert(named, real.clone());
        }
        let is_new = !self.found.contains_key(&real);
        is_new.then(|| self.found.insert(real.clone(), is_vault(&real))).map(|_| real)
    }

    /// Adds everything under `directory`.
    pub(super) fn add_tree(&mut self, directory: &Path) {
        let entries = walkdir::WalkDir::new(directory).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            self.add(entry.path());
        }
    }

    /// Copies the files to the same paths under `root`, and decrypts those that need it.
    pub(in crate::modules::k8s) fn copy_to(mut self, root: &Path) -> Result<()> {
        for home in std::mem::take(&mut self.chart_homes) {
            self.add_tree(&home);
        }
        let place = |path: &Path| {
            let copy = in_copy(root, path);
            copy.parent().map_or(Ok(()), std::fs::create_dir_all).map(|()| copy)
        };
        for (path, is_encrypted) in &self.found {
            let written = if *is_encrypted {
                let plain = self.decryptor.read(path)?;
                place(path).and_then(|copy| std::fs::write(copy, plain))
            } else if path.is_file() {
                place(path).and_then(|copy| std::fs::copy(path, copy).map(drop))
            } else {
                std::fs::create_dir_all(in_copy(root, path))
            };
            written.map_err(temporary_file_error)?;
        }
        // A link stays a link, so that Kustomize's load restrictions judge it as they would in the source.
        for (named, real) in &self.links {
            match place(named).and_then(|link| std::os::unix::fs::symlink(in_copy(root, real), link)) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(temporary_file_error(cause)),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Kustomize ignores the case of a field's name.
pub(in crate::modules::k8s) fn is_one_of(field: &str, known: &[&str]) -> bool {
    let folded = || field.chars().flat_map(char::to_uppercase);
    known.iter().any(|name| folded().eq(name.chars().flat_map(char::to_uppercase)))
}

/// Whether an entry holds YAML in place of a file's name.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

pub(in crate::modules::k8s) fn in_copy(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The way from one real directory to another real path. Kustomize does not accept an absolute path to a directory.
pub(super) fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let common = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(common).map(|_| Component::ParentDir);
    std::iter::once(Component::CurDir).chain(up).chain(to.components().skip(common)).collect()
}

pub(in crate::modules::k8s) fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
        clean
    })
}

fn is_vault(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok()
        && vault::is_encrypted(&start)
}
