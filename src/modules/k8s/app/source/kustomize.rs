//! Kustomize directories as sources. They are built with the `kustomize` program, or else with `kubectl kustomize`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, json};
use tempfile::TempDir;

use super::kustomization_edit::{set_fields, set_image};
use super::kustomization_files::{KustomizationFiles, find_kustomization, in_copy, load_kustomization, relative_path};
use super::program::{create_scratch_directory, run_program, temporary_file_error};
use super::{RenderedSource, SourceRenderer};
use crate::cluster::{Json, items};
use crate::contract::Context;
use crate::controller::find_program;
use crate::modules::k8s::decryption::Decryptor;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::modules::k8s::task_environment;
use crate::value::{Error, Result, SourceText, Value};

/// A kustomization with its first build.
pub(super) struct BuiltKustomization {
    pub documents: Vec<Document>,
    /// The source's directory, for errors.
    name: String,
    directory: PathBuf,
    flags: Vec<String>,
    decryptor: Decryptor,
    /// The private copy that is built, if the source had to be edited or decrypted.
    copy: Option<TempDir>,
}

impl BuiltKustomization {
    pub(super) async fn build(&self) -> Result<Vec<Document>> {
        let Self { name, directory, decryptor, .. } = self;
        let flags = std::iter::once("--enable-helm").chain(self.flags.iter().map(String::as_str)).collect_vec();
        let built = run_kustomize(directory, &flags, self.copy.as_ref(), decryptor.context()).await;
        let built = built.map_err(|error| error.context(format!("cannot build `{name}`")))?;
        decryptor.decrypt_documents(parse_documents(&SourceText::new(format!("{name} (built)"), built))?)
    }
}

/// Builds `directory` and returns the YAML. If the directory is in a `copy`, errors name the original files.
pub(in crate::modules::k8s) async fn run_kustomize(
    directory: &Path,
    flags: &[&str],
    copy: Option<&TempDir>,
    context: &Context,
) -> Result<String> {
    let is_installed = |program| find_program(program, &task_environment(context), directory).is_some();
    let (program, verb) = if is_installed("kustomize") || !is_installed("kubectl") {
        ("kustomize", "build")
    } else {
        ("kubectl", "kustomize")
    };
    run_program(program, &[&[verb, "."], flags].concat(), directory, context).await.map_err(|error| {
        let copy = copy.map(|copy| copy.path().to_string_lossy());
        error.map_text(|text| copy.as_ref().map_or(text.into(), |copy| text.replace(&**copy, "")))
    })
}

impl SourceRenderer<'_> {
    pub(super) async fn render_kustomization(&self, directory: &Path) -> Result<RenderedSource> {
        let mut built = BuiltKustomization {
            documents: Vec::new(),
            name: directory.display().to_string(),
            directory: directory.canonicalize().unwrap_or_else(|_| directory.into()),
            flags: self.build_flags()?,
            decryptor: self.decryptor.clone(),
            copy: None,
        };
        let has_charts = tokio::task::block_in_place(|| self.prepare(&mut built))?;
        let documents = built.build().await?;
        // Only a chart can give another result when it is built again.
        let kustomizations = has_charts.then(|| Arc::new(BuiltKustomization { documents: documents.clone(), ..built }));
        Ok(RenderedSource { documents, kustomizations: Vec::from_iter(kustomizations), ..RenderedSource::default() })
    }

    fn build_flags(&self) -> Result<Vec<String>> {
        let invalid = |message: String| Error::new(message).at(self.options.location("build_options"));
        let mut flags = Vec::new();
        for option in self.options.texts("build_options") {
            flags.extend(shlex::split(&option).ok_or_else(|| invalid(format!("`{option}` has an open quote")))?);
        }
        let prints_nothing =
            |flag: &&String| ["-o", "--output", "-h", "--help"].iter().any(|name| flag.starts_with(name));
        if let Some(flag) = flags.iter().find(prints_nothing) {
            return Err(invalid(format!("`{flag}` would keep the manifests from runbook")));
        }
        flags.extend(
            self.options.non_empty_text("kube_version").map(|version| format!("--helm-kube-version={version}")),
        );
        flags.extend(self.options.texts("api_versions").iter().map(|api| format!("--helm-api-versions={api}")));
        Ok(flags)
    }

    /// The `kustomization` option without its empty fields, and with paths that are relative to `directory`.
    fn given_fields(&self, directory: &Path) -> Map<String, Json> {
        let Some(Json::Object(mut given)) = self.options.get("kustomization").map(Value::to_json) else {
            return Map::new();
        };
        given.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
        for field in ["resources", "components"] {
            for path in given.get_mut(field).and_then(Json::as_array_mut).into_iter().flatten() {
                let absolute = path.as_str().map(Path::new).filter(|path| path.is_absolute());
                if let Some(real) = absolute.and_then(|path| path.canonicalize().ok()) {
                    *path = relative_path(directory, &real).to_string_lossy().into();
                }
            }
        }
        given
    }

    /// Points `built` at an edited and decrypted copy of the source, if one is needed. Returns whether it has charts.
    fn prepare(&self, built: &mut BuiltKustomization) -> Result<bool> {
        let directory = built.directory.clone();
        let Some(file) = find_kustomization(&directory) else { return Ok(false) };
        let (images, given) = (self.options.texts("images"), self.given_fields(&directory));
        let mut files = KustomizationFiles::new(&self.decryptor);
        files.add_resource(&directory, &directory, false);
        files.add_named(&given.clone().into(), &directory, false);
        let has_charts = files.has_charts;
        if images.is_empty() && given.is_empty() && !files.needs_decrypting() {
            return Ok(has_charts);
        }
        // A plugin may read files that no kustomization names.
        if built.flags.iter().any(|flag| flag.starts_with("--enable-alpha-plugins")) {
            files.add_tree(&directory);
        }
        let copy = built.copy.insert(create_scratch_directory()?).path();
        files.copy_to(copy)?;
        let mut kustomization = load_kustomization(&file, self.decryptor.context())?;
        for image in &images {
            set_image(&mut kustomization, image).map_err(|error| error.at(self.options.location("images")))?;
        }
        let overlay = set_fields(&mut kustomization, given);
        built.directory = in_copy(copy, &directory);
        // The copy may be read-only, or a link to a file that a base uses too.
        let edited = in_copy(copy, &file);
        let written = std::fs::remove_file(&edited).and_then(|()| std::fs::write(&edited, kustomization.to_string()));
        written.map_err(temporary_file_error)?;
        if let Some(mut overlay) = overlay {
            let top = copy.join(".overlay");
            let from_top = |path: Json| {
                let local = path.as_str().map(|path| built.directory.join(path)).filter(|path| path.exists());
                local.map_or(path, |local| relative_path(&top, &local).to_string_lossy().into())
            };
            let resources = std::iter::once(json!(".")).chain(items(&overlay["resources"]).iter().cloned());
            overlay["resources"] = resources.map(from_top).collect();
            overlay["components"] = items(&overlay["components"]).iter().cloned().map(from_top).collect();
            let written = std::fs::create_dir(&top)
                .and_then(|()| std::fs::write(top.join("kustomization.yaml"), overlay.to_string()));
            written.map_err(temporary_file_error)?;
            built.directory = top;
        }
        Ok(has_charts)
    }
}
