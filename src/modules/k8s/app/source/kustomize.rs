//! Kustomize, run as its makers' binary or as kubectl's copy.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Job;
use super::program::{output, scratch, unwritable};
use crate::cluster::{Json, items};
use crate::controller::find_program;
use crate::modules::k8s::environment;
use crate::modules::k8s::manifests::{Document, documents_in};
use crate::value::{Error, Result, SourceText, Value};

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .map(|it| folder.join(it))
        .find(|it| it.is_file())
}

impl Job<'_> {
    pub(super) async fn kustomized(&self, folder: &Path) -> Result<Vec<Document>> {
        let name = folder.display();
        let scratch = scratch()?;
        let top = match self.overlay(folder, scratch.path())? {
            Some(overlay) => {
                std::fs::write(scratch.path().join("kustomization.yaml"), overlay.to_string()).map_err(unwritable)?;
                scratch.path()
            }
            None => folder,
        };
        let has = |program| find_program(program, &environment(self.context), top).is_some();
        let (program, verb) =
            if has("kustomize") || !has("kubectl") { ("kustomize", "build") } else { ("kubectl", "kustomize") };
        let built = output(program, &[verb, "--enable-helm", "."], top, self.context).await;
        let built = built.map_err(|error| error.context(format!("cannot build `{name}`")))?;
        documents_in(&SourceText::new(format!("{name} (built)"), built))
    }

    /// The task's overrides as a kustomization in `scratch`, so that the folder itself is not touched.
    fn overlay(&self, folder: &Path, scratch: &Path) -> Result<Option<Json>> {
        let (images, given) = (self.options.texts("images"), self.options.get("kustomization"));
        let Some(file) = file_in(folder).filter(|_| !images.is_empty() || given.is_some()) else { return Ok(None) };
        let own = self.context.controller().load(&file)?.to_json();
        let mut overlay = given.map_or(json!({}), Value::to_json);
        if let Some(field) = ["namePrefix", "nameSuffix"].iter().find(|it| !own[it].is_null() && !overlay[it].is_null())
        {
            return Err(Error::new(format!("the `{field}` of `{}` cannot be replaced", file.display())));
        }
        // Kustomize takes no absolute path to a folder.
        let up = "../".repeat(scratch.canonicalize().map_err(unwritable)?.components().count() - 1);
        let from_scratch = |path: &Json| {
            let local = folder.join(path.as_str()?).canonicalize().ok()?;
            Some(Json::from(format!("{up}{}", local.strip_prefix("/").ok()?.display())))
        };
        let mut resources = vec![json!(".")];
        resources.extend_from_slice(items(&overlay["resources"]));
        for (field, paths) in [("resources", resources), ("components", items(&overlay["components"]).to_vec())] {
            overlay[field] = paths.into_iter().map(|path| from_scratch(&path).unwrap_or(path)).collect();
        }
        let overrides = images.iter().map(|image| image_override(image, items(&own["images"])));
        overlay["images"] = items(&overlay["images"]).iter().cloned().chain(overrides).collect();
        Ok(Some(overlay))
    }
}

/// An overlay meets an image under the name that the folder's own `images` have given it.
fn image_override(written: &str, own: &[Json]) -> Json {
    let (old, new) = written.split_once('=').map_or((None, written), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').map_or((new, None), |(name, digest)| (name, Some(digest)));
    let tagged = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (new, tag) = tagged.map_or((new, None), |(name, tag)| (name, Some(tag)));
    let name = old.unwrap_or(new);
    let renamed = own.iter().find(|entry| entry["name"] == name).and_then(|entry| entry["newName"].as_str());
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
