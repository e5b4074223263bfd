//! Kustomize directories as sources. They are built with the `kustomize` program, or else with `kubectl kustomize`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::SourceRenderer;
use super::program::{create_scratch_directory, run_program, temporary_file_error};
use crate::cluster::{Json, items};
use crate::controller::find_program;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::modules::k8s::task_environment;
use crate::value::{Error, Result, SourceText, Value};

pub(super) fn find_kustomization(directory: &Path) -> Option<PathBuf> {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .map(|name| directory.join(name))
        .find(|file| file.is_file())
}

impl SourceRenderer<'_> {
    pub(super) async fn render_kustomization(&self, directory: &Path) -> Result<Vec<Document>> {
        let name = directory.display();
        let scratch = create_scratch_directory()?;
        let root = match self.build_overlay(directory, scratch.path())? {
            Some(overlay) => {
                std::fs::write(scratch.path().join("kustomization.yaml"), overlay.to_string())
                    .map_err(temporary_file_error)?;
                scratch.path()
            }
            None => directory,
        };
        let is_installed = |program| find_program(program, &task_environment(self.context), root).is_some();
        let (program, verb) = if is_installed("kustomize") || !is_installed("kubectl") {
            ("kustomize", "build")
        } else {
            ("kubectl", "kustomize")
        };
        let built = run_program(program, &[verb, "--enable-helm", "."], root, self.context).await;
        let built = built.map_err(|error| error.context(format!("cannot build `{name}`")))?;
        parse_documents(&SourceText::new(format!("{name} (built)"), built))
    }

    /// Builds a kustomization that applies the task's overrides on top of `directory`, or returns `None` if there are
    /// none. It is meant to be written to `scratch`, so that the source is not modified.
    fn build_overlay(&self, directory: &Path, scratch: &Path) -> Result<Option<Json>> {
        let images = self.options.texts("images");
        let given = self.options.get("kustomization");
        let Some(file) = find_kustomization(directory).filter(|_| !images.is_empty() || given.is_some()) else {
            return Ok(None);
        };
        let base = self.context.controller().load(&file)?.to_json();
        let mut overlay = given.map_or(json!({}), Value::to_json);
        if let Some(field) =
            ["namePrefix", "nameSuffix"].iter().find(|field| !base[field].is_null() && !overlay[field].is_null())
        {
            return Err(Error::new(format!("the `{field}` of `{}` cannot be replaced", file.display())));
        }
        // Kustomize does not accept an absolute path to a directory.
        let up = "../".repeat(scratch.canonicalize().map_err(temporary_file_error)?.components().count() - 1);
        let from_scratch = |path: &Json| {
            let local = directory.join(path.as_str()?).canonicalize().ok()?;
            Some(Json::from(format!("{up}{}", local.strip_prefix("/").ok()?.display())))
        };
        let mut resources = vec![json!(".")];
        resources.extend_from_slice(items(&overlay["resources"]));
        for (field, paths) in [("resources", resources), ("components", items(&overlay["components"]).to_vec())] {
            overlay[field] = paths.into_iter().map(|path| from_scratch(&path).unwrap_or(path)).collect();
        }
        let overrides = images.iter().map(|image| image_override(image, items(&base["images"])));
        overlay["images"] = items(&overlay["images"]).iter().cloned().chain(overrides).collect();
        Ok(Some(overlay))
    }
}

/// Turns an entry of the `images` option into an entry of a kustomization's `images`. If `base_images` renames the
/// image, the entry uses the new name, because that is the name which the overlay sees.
fn image_override(image: &str, base_images: &[Json]) -> Json {
    let (old, new) = image.split_once('=').map_or((None, image), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').map_or((new, None), |(name, digest)| (name, Some(digest)));
    let tagged = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (new, tag) = tagged.map_or((new, None), |(name, tag)| (name, Some(tag)));
    let name = old.unwrap_or(new);
    let renamed = base_images.iter().find(|entry| entry["name"] == name).and_then(|entry| entry["newName"].as_str());
    let mut entry = json!({"name": renamed.unwrap_or(name)});
    json_patch::merge(&mut entry, &json!({"newName": old.map(|_| new), "newTag": tag, "digest": digest}));
    entry
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::image_override;

    #[test]
    fn a_port_is_not_a_tag() {
        assert_eq!(image_override("app=host:5000/app", &[]), json!({"name": "app", "newName": "host:5000/app"}));
        assert_eq!(image_override("host:5000/app:2", &[]), json!({"name": "host:5000/app", "newTag": "2"}));
        assert_eq!(image_override("app@sha256:ab", &[]), json!({"name": "app", "digest": "sha256:ab"}));
    }
}
