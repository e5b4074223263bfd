//! Helm releases, as Helm has stored them or as a dry run would store them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{HelmCli, HelmCommand};
use crate::cluster::{Json, items, text};
use crate::value::{Result, SourceText, Value, yaml};

/// The states by which `helm list` can filter.
pub(crate) const RELEASE_STATES: &[&str] =
    &["deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling"];

/// One release in the output of `helm list`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ListedRelease {
    pub name: String,
    pub namespace: String,
    pub revision: String,
    pub updated: String,
    pub status: String,
    /// The chart's name and version, as in `shop-1.2.0`.
    pub chart: String,
    pub app_version: String,
    /// Set if the release has been read from its Secret, and not through Helm.
    #[serde(skip)]
    pub storage: Option<StorageDetails>,
}

/// What only the Secret of a revision tells.
#[derive(Clone, Debug)]
pub(crate) struct StorageDetails {
    pub(super) namespace: String,
    pub(super) labels: Json,
}

/// The JSON description of a release that `helm status` or a dry run prints.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct ReleaseDetails(pub(super) Json);

impl HelmCli {
    /// Finds the release, if its latest revision is in one of `states`.
    pub(crate) async fn find_release(
        &self,
        name: &str,
        namespace: &str,
        states: &[&str],
    ) -> Result<Option<ListedRelease>> {
        let list = HelmCommand::new(&["list"]).option("namespace", namespace);
        let list = list.option("filter", format!("^{}$", regex::escape(name)));
        let listed: Vec<ListedRelease> =
            self.run_json(states.iter().fold(list, |list, state| list.switch(state, true))).await?;
        Ok(listed.into_iter().next())
    }

    pub(crate) async fn release(&self, listed: &ListedRelease) -> Result<ReleaseDetails> {
        self.run_json(listed.command(&["status"]).option("revision", &listed.revision)).await
    }
}

impl ListedRelease {
    /// Whether an install, an upgrade or a rollback has begun this revision and not ended.
    pub(crate) fn is_pending(&self) -> bool {
        self.status.starts_with("pending-")
    }

    /// Builds a Helm command that has this release as its operand.
    pub(crate) fn command(&self, verb: &[&str]) -> HelmCommand {
        HelmCommand::new(verb).option("namespace", &self.namespace).operand(&self.name)
    }
}

impl ReleaseDetails {
    /// The objects and the hooks that `helm template` has printed.
    pub(crate) fn from_template(printed: &str) -> Result<Self> {
        let is_hook = |object: &Json| !object["metadata"]["annotations"]["helm.sh/hook"].is_null();
        let (hooks, objects): (Vec<_>, Vec<_>) = parse_manifest(printed)?.into_iter().partition(is_hook);
        Ok(Self(json!({"manifest": to_manifest(&objects), "hooks": [{"manifest": to_manifest(&hooks)}]})))
    }

    /// Adds what `helm template` does not print: the content of `Chart.yaml`, and the values.
    pub(crate) fn rendered_from(mut self, metadata: &Json, values: Json) -> Self {
        self.0["chart"] = json!({"metadata": metadata});
        self.0["config"] = values;
        self
    }

    /// The release as Helm 3 reads it, which knows no server-side apply.
    pub(crate) fn without_apply_method(mut self) -> Self {
        self.0.as_object_mut().map(|fields| fields.shift_remove("apply_method"));
        self
    }

    pub(crate) fn chart_name(&self) -> &str {
        text(&self.0["chart"]["metadata"]["name"])
    }

    /// The name of each test, and the phase in which its last run ended, which is empty if it has not run.
    pub(crate) fn tests(&self) -> impl Iterator<Item = (&str, &str)> {
        let tests = items(&self.0["hooks"]).iter().filter(|hook| items(&hook["events"]).contains(&"test".into()));
        tests.map(|hook| (text(&hook["name"]), text(&hook["last_run"]["phase"])))
    }

    /// Whether one of the chart's own templates may read the cluster.
    pub(crate) fn may_look_up(&self) -> bool {
        let mut contents = self.templates().into_values().filter_map(|data| BASE64_STANDARD.decode(data).ok());
        contents.any(|content| memchr::memmem::find(&content, b"lookup ").is_some())
    }

    /// The values that the user supplied, without the chart's defaults.
    pub(crate) fn values(&self) -> Json {
        self.0["config"].as_object().cloned().unwrap_or_default().into()
    }

    /// What Helm did to make this revision, such as `Rollback to 2`.
    pub(crate) fn description(&self) -> &str {
        text(&self.0["info"]["description"])
    }

    pub(crate) fn notes(&self) -> &str {
        text(&self.0["info"]["notes"])
    }

    /// The chart and the app version, in the form of [`ListedRelease::chart`] and [`ListedRelease::app_version`]. The
    /// output of a dry run has them, and that of `helm status` does not.
    pub(crate) fn chart(&self) -> (String, &str) {
        let chart = &self.0["chart"]["metadata"];
        (format!("{}-{}", text(&chart["name"]), text(&chart["version"])), text(&chart["appVersion"]))
    }

    /// The names and contents of the chart's templates. Helm does not store those of subcharts.
    pub(crate) fn templates(&self) -> BTreeMap<&str, &str> {
        items(&self.0["chart"]["templates"]).iter().map(|file| (text(&file["name"]), text(&file["data"]))).collect()
    }

    /// The chart's default values.
    pub(crate) fn default_values(&self) -> Json {
        self.0["chart"]["values"].as_object().cloned().unwrap_or_default().into()
    }

    pub(crate) fn uses_server_side_apply(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    pub(crate) fn objects(&self) -> Result<Vec<Json>> {
        parse_manifest(text(&self.0["manifest"]))
    }

    /// The objects and then the hooks.
    pub(crate) fn documents(&self) -> Result<Vec<Json>> {
        Ok([self.objects()?, self.hooks()?].concat())
    }

    /// The objects in the chart's own `crds` directory. Only the output of a dry run has them.
    pub(crate) fn crds(&self) -> Vec<Json> {
        let files = items(&self.0["chart"]["files"]).iter().filter(|file| text(&file["name"]).starts_with("crds/"));
        let contents = files.filter_map(|file| BASE64_STANDARD.decode(text(&file["data"])).ok());
        contents.filter_map(|content| parse_manifest(&String::from_utf8_lossy(&content)).ok()).flatten().collect()
    }

    pub(crate) fn hooks(&self) -> Result<Vec<Json>> {
        let hooks = items(&self.0["hooks"]).iter().map(|hook| parse_manifest(text(&hook["manifest"])));
        Ok(hooks.collect::<Result<Vec<_>>>()?.concat())
    }
}

fn to_manifest(objects: &[Json]) -> String {
    objects.iter().map(|object| format!("---\n{}", yaml::to_block(&object.into()))).collect()
}

pub(crate) fn parse_manifest(manifest: &str) -> Result<Vec<Json>> {
    // Helm's versions differ in the blank lines that they leave at a document's end.
    let text = format!("{}\n", manifest.trim_end());
    let source = Arc::new(SourceText { path: "the release's manifest".into(), text, is_confidential: true });
    let expand_list = |object: Json| match object["items"].as_array() {
        Some(listed) if crate::cluster::text(&object["kind"]).ends_with("List") => listed.clone(),
        _ => vec![object],
    };
    Ok(yaml::load_documents(&source)?
        .iter()
        .map(Value::to_json)
        .filter(Json::is_object)
        .flat_map(expand_list)
        .collect())
}
