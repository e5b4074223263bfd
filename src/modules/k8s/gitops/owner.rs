//! Names a task in the records of its apps, so that a later run knows which of them have left its source.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::cluster::Json;
use crate::contract::{Args, Context};
use crate::value::{Result, Value};

/// Names the run's project and its environment, alike in every checkout. It may start Git, so it is called on demand.
#[derive(Clone)]
pub(crate) struct ProjectIdentity(pub Arc<dyn Fn() -> Result<String> + Send + Sync>);

pub(in crate::modules::k8s) fn digest(json: &Json) -> String {
    hex::encode(&Sha256::digest(json.to_string())[..16])
}

/// The label that tells this task's apps from those of other tasks and projects, even with sets of the same names.
pub(in crate::modules::k8s) fn task_owner(args: &Args, context: &Context) -> Result<String> {
    if let Some(owner) = args.text("owner") {
        return Ok(digest(&owner.into()));
    }
    let project = context.run.family_options.get::<ProjectIdentity>().map(|identity| identity.0()).transpose()?;
    // A path outside the project may differ from run to run.
    let portable = |path: &Path| {
        let root = &context.controller().working_directory;
        Some(root.join(path).canonicalize().ok()?.strip_prefix(root).ok()?.display().to_string())
    };
    let find = |name: &str| context.scope.find_file("files", name).ok();
    let src = find(args.required_text("src")).unwrap_or_default();
    let src = portable(&src).or_else(|| Some(src.file_name()?.display().to_string()));
    let checkouts = args.map("repos").into_iter().flatten().filter_map(|(_, path)| portable(&find(&path.to_string())?));
    let file = context.location.as_ref().and_then(|location| portable(location.path()));
    let item = Value::from((*context.loop_item.variables).clone()).to_json();
    let task = json!([context.inventory_hostname.as_str(), file, context.task.as_str(), item]);
    Ok(digest(&json!([project, task, src, checkouts.sorted().dedup().collect_vec()])))
}
