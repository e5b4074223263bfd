//! The `kustomization.yaml` that Flux builds: the directory's own or a generated one, with the Kustomization's edits.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::paths::{find_resources, own_kustomization, resolve};
use super::spec::Field;
use crate::cluster::{Json, items};
use crate::modules::k8s::app::source::kustomization_files::{
    find_kustomization, is_one_of, load_kustomization, without_dots,
};
use crate::modules::k8s::decryption::Decryptor;
use crate::modules::k8s::flux::source::Artifact;
use crate::modules::k8s::gitops::fields::scalar_text;
use crate::value::{Error, Result};

const ORIGIN_ANNOTATIONS: &str = "originAnnotations";
const TARGET_FIELDS: &[&str] =
    &["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"];

/// The fields of a kustomization file in which Flux reads a number or a boolean as text, though Kustomize refuses it.
const TEXT_FIELDS: &[&str] =
    &["namespace", "namePrefix", "nameSuffix", "commonLabels", "commonAnnotations", "pairs", "annotations", "newTag"];

pub(super) struct KustomizationFile {
    /// A real path in the artifact.
    pub directory: PathBuf,
    pub content: Json,
    pub is_generated: bool,
    /// Whether the objects keep the annotation that tells their file. It is always asked for, to locate them.
    pub keeps_origins: bool,
}

impl KustomizationFile {
    pub(super) fn new(spec: &Field, artifact: &Artifact, decryptor: &Decryptor) -> Result<Self> {
        let path = resolve(artifact, spec.get("path").text()?)?;
        let directory = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path).to_owned();
        let is_single_file = path != directory && find_kustomization(&directory).as_ref() != Some(&path);
        let own = own_kustomization(artifact, &directory).filter(|_| !is_single_file);
        let content = match &own {
            Some(file) => read(file, decryptor)?,
            None if is_single_file => generate(&directory, &[path]),
            None => generate(&directory, &find_resources(artifact, &directory)?),
        };
        let mut file = Self { directory, content, is_generated: own.is_none(), keeps_origins: false };
        file.set_names(spec)?;
        file.add_patches(spec)?;
        file.add_components(spec, artifact)?;
        file.set_images(spec)?;
        file.set_build_metadata(spec)?;
        Ok(file)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.is_generated && ["resources", "components"].iter().all(|field| items(&self.content[field]).is_empty())
    }

    fn append(&mut self, field: &str, entry: Json) -> Result<()> {
        match &mut self.content[field] {
            Json::Array(entries) => entries.push(entry),
            absent @ Json::Null => *absent = json!([entry]),
            _ => {
                let directory = self.directory.display();
                return Err(Error::new(format!("`{field}` of the kustomization in `{directory}` must be a list")));
            }
        }
        Ok(())
    }

    fn set_names(&mut self, spec: &Field) -> Result<()> {
        for (given, field) in
            [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
        {
            let value = spec.get(given).text()?;
            if !value.is_empty() {
                self.content[field] = value.into();
            }
        }
        Ok(())
    }

    fn add_patches(&mut self, spec: &Field) -> Result<()> {
        let target_of = |entry: &Field| entry.get("target").with_only_texts(TARGET_FIELDS).map(|it| it.value.clone());
        for entry in spec.get("patches").items()? {
            let entry = entry.with_only(&["patch", "target"])?;
            let patch = entry.get("patch").required_text()?;
            self.append("patches", json!({"patch": patch, "target": target_of(&entry)?}))?;
        }
        for entry in spec.get("patchesStrategicMerge").items()? {
            if !entry.value.is_object() {
                return Err(entry.must_be("a mapping"));
            }
            self.append("patchesStrategicMerge", entry.value.to_string().into())?;
        }
        for entry in spec.get("patchesJson6902").items()? {
            let entry = entry.with_only(&["patch", "target"])?;
            let operations: Json = entry.get("patch").items()?.iter().map(|it| it.value.clone()).collect();
            self.append("patchesJson6902", json!({"patch": operations.to_string(), "target": target_of(&entry)?}))?;
        }
        Ok(())
    }

    fn add_components(&mut self, spec: &Field, artifact: &Artifact) -> Result<()> {
        let may_be_missing = spec.get("ignoreMissingComponents").flag()?;
        for entry in spec.get("components").items()? {
            let name = entry.required_text()?;
            if name.contains(':') || ["/", "git@", "github.com/"].iter().any(|start| name.starts_with(start)) {
                return Err(entry.must_be("a local path that is relative to `spec.path`"));
            }
            let path = without_dots(&self.directory.join(name));
            if !path.starts_with(&artifact.directory) {
                return Err(Error::new(format!("the component `{name}` is outside the source")));
            }
            if path.exists() && !artifact.ignores(&path) {
                self.append("components", name.into())?;
            } else if !may_be_missing {
                return Err(Error::new(format!("the component `{name}` does not exist in the source"))
                    .hint("its path is relative to `spec.path`; `ignoreMissingComponents` makes it optional"));
            }
        }
        Ok(())
    }

    /// An entry replaces the whole of the file's entry for that image, so it does not inherit a `newName`.
    fn set_images(&mut self, spec: &Field) -> Result<()> {
        for entry in spec.get("images").items()? {
            let entry = entry.with_only_texts(&["name", "newName", "newTag", "digest"])?;
            let name = entry.get("name").required_text()?;
            match items(&self.content["images"]).iter().position(|image| image["name"] == name) {
                Some(index) => self.content["images"][index] = entry.value.clone(),
                None => self.append("images", entry.value.clone())?,
            }
        }
        Ok(())
    }

    fn set_build_metadata(&mut self, spec: &Field) -> Result<()> {
        let entries = spec.get("buildMetadata").items()?;
        let given = entries.iter().map(|entry| entry.one_of(&[ORIGIN_ANNOTATIONS, "transformerAnnotations"]));
        let given = given.collect::<Result<Vec<_>>>()?;
        if !given.is_empty() {
            self.content["buildMetadata"] = given.into();
        } else if !self.is_generated && items(&self.content["resources"]).is_empty() {
            // Flux sets this so that Kustomize accepts an empty file. What the file generates is then annotated too.
            self.content["buildMetadata"] = json!([ORIGIN_ANNOTATIONS]);
        }
        self.keeps_origins = items(&self.content["buildMetadata"]).iter().any(|entry| entry == ORIGIN_ANNOTATIONS);
        if self.keeps_origins { Ok(()) } else { self.append("buildMetadata", ORIGIN_ANNOTATIONS.into()) }
    }
}

fn generate(directory: &Path, resources: &[PathBuf]) -> Json {
    // Without `./`, Kustomize could take a name for a URL.
    let name = |path: &PathBuf| format!("./{}", path.strip_prefix(directory).unwrap_or(path).display());
    json!({"resources": resources.iter().map(name).collect::<Json>()})
}

fn read(file: &Path, decryptor: &Decryptor) -> Result<Json> {
    // This registers the secrets of a vault, which Kustomize gets only as the edited file.
    decryptor.read(file)?;
    let mut content = load_kustomization(file, decryptor.context())?;
    turn_into_text(&mut content, false);
    Ok(content)
}

fn turn_into_text(value: &mut Json, is_text: bool) {
    match value {
        Json::Bool(_) | Json::Number(_) if is_text => *value = scalar_text(value).into(),
        Json::Array(entries) => entries.iter_mut().for_each(|entry| turn_into_text(entry, false)),
        Json::Object(fields) => {
            for (name, inner) in fields {
                // `labels` is a list at the top of the file, and a mapping in a generator's options.
                turn_into_text(inner, is_text || name == "labels" || is_one_of(name, TEXT_FIELDS));
            }
        }
        _ => {}
    }
}
