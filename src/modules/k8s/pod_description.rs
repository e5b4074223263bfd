//! Describes a command in a container, or a copy of files, for a saved plan.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::pod::PodOperation;
use crate::cluster::{ContainerFile, ContainerFiles, Json};
use crate::contract::ChangeDescription;

/// `container` is the one that the task names. Check mode may not know which container is the pod's first.
pub(super) fn describe_pod_operation(operation: &PodOperation, container: Option<&str>) -> ChangeDescription {
    let (before, write) = match operation {
        PodOperation::Run { words, .. } => (Json::Null, json!({"container": container, "command": words})),
        PodOperation::Put { directory, tree, replaced, preserves, .. } => {
            let files = describe_files(tree, *preserves);
            (describe_files(replaced, true), json!({"to_pod": directory, "files": files, "preserves": preserves}))
        }
        PodOperation::Remove { directory, names, .. } => (Json::Null, json!({"remove": names, "from": directory})),
        PodOperation::Save { directory, tree, replaced } => {
            let write = json!({"from_pod": directory.to_string_lossy(), "files": describe_files(tree, true)});
            (describe_files(replaced, false), write)
        }
    };
    ChangeDescription { before, write }
}

/// Returns `None` for a directory.
pub(super) fn content_digest(file: &ContainerFile) -> Option<String> {
    file.content.as_ref().map(|content| hex::encode(Sha256::digest(content)))
}

/// Owners are left out, because a checkout belongs to whichever user made it.
fn describe_files(tree: &ContainerFiles, has_modes: bool) -> Json {
    let files = tree
        .iter()
        .map(|(path, file)| json!([path.to_string_lossy(), content_digest(file), has_modes.then_some(file.mode)]));
    files.collect()
}
