//! Finds the place in the user's files from which each built object comes.

use std::collections::HashMap;
use std::path::PathBuf;

use super::kustomization_file::KustomizationFile;
use crate::cluster::{Json, text};
use crate::contract::Context;
use crate::modules::k8s::app::source::kustomization_files::without_dots;
use crate::modules::k8s::gitops::fields::parse_yaml;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::value::Location;

const ORIGIN: &str = "config.kubernetes.io/origin";

/// Sets each location from Kustomize's annotation. A generated or a remote object gets none.
pub(super) fn locate(documents: &mut [Document], kustomization: &KustomizationFile, context: &Context) {
    let mut files: HashMap<PathBuf, Vec<Document>> = HashMap::new();
    for document in documents {
        let origin = parse_yaml(ORIGIN, text(&document.body["metadata"]["annotations"][ORIGIN])).unwrap_or_default();
        let path = origin["path"].as_str().filter(|_| origin["repo"].is_null());
        let file = path.map(|path| without_dots(&kustomization.directory.join(path)));
        document.location = file.and_then(|file| {
            let written = files.entry(file).or_insert_with_key(|file| {
                context.controller().read_source(file).and_then(|source| parse_documents(&source)).unwrap_or_default()
            });
            closest_location(document, written)
        });
        if !kustomization.keeps_origins {
            remove_origin(&mut document.body["metadata"]);
        }
    }
}

/// Kustomize may have changed the namespace, and added a prefix or a suffix to the name.
fn closest_location(built: &Document, written: &[Document]) -> Option<Location> {
    let likeness = |candidate: &&Document| {
        let shared_name = built.name().contains(candidate.name()).then(|| candidate.name().len());
        let has_same_namespace = candidate.body["metadata"]["namespace"] == built.body["metadata"]["namespace"];
        (candidate.kind() == built.kind(), shared_name, has_same_namespace)
    };
    written.iter().rev().max_by_key(likeness)?.location.clone()
}

fn remove_origin(metadata: &mut Json) {
    let Some(metadata) = metadata.as_object_mut() else { return };
    if let Some(Json::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.shift_remove(ORIGIN);
        if annotations.is_empty() {
            metadata.shift_remove("annotations");
        }
    }
}
