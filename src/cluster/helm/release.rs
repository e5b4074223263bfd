//! Releases, as Helm has stored them or would store them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use super::{Helm, Invocation};
use crate::cluster::{Address, Json, Reader, Resource, items, text};
use crate::value::{Result, SourceText, Value, yaml};

/// The states that `helm list` can be asked for.
pub const STATES: &[&str] = &["deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling"];

/// A line of `helm list`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub namespace: String,
    pub revision: String,
    pub updated: String,
    pub status: String,
    /// Its name and version.
    pub chart: String,
    pub app_version: String,
}

/// What `helm status` or a dry run prints.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Release(Json);

impl Helm {
    /// The release, if its last revision is in one of these states.
    pub async fn find_release(&self, name: &str, namespace: &str, states: &[&str]) -> Result<Option<Listed>> {
        let list = Invocation::new(&["list"]).option("namespace", namespace);
        let list = list.option("filter", format!("^{}$", regex::escape(name)));
        let listed: Vec<Listed> = self.ask(states.iter().fold(list, |list, state| list.switch(state, true))).await?;
        Ok(listed.into_iter().next())
    }

    pub async fn release(&self, listed: &Listed) -> Result<Release> {
        self.ask(listed.about(&["status"]).option("revision", &listed.revision)).await
    }
}

impl Listed {
    /// That command, aimed at this release.
    pub fn about(&self, verb: &[&str]) -> Invocation {
        Invocation::new(verb).option("namespace", &self.namespace).operand(&self.name)
    }

    /// The release with its chart, which Helm's commands leave out. `None` if it is not kept in a Secret.
    pub async fn with_chart(&self, cluster: &Reader) -> Option<Release> {
        let name = format!("sh.helm.release.v1.{}.v{}", self.name, self.revision);
        let namespace = Some(self.namespace.clone());
        let secret = cluster.get(&Address { resource: Resource::core("Secret", "secrets"), namespace, name }).await;
        let encoded = BASE64_STANDARD.decode(text(&secret.ok()??["data"]["release"])).ok()?;
        let packed = BASE64_STANDARD.decode(encoded).ok()?;
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed.as_slice()))).ok()
    }
}

impl Release {
    /// The values that it was given, without the chart's own.
    pub fn values(&self) -> Json {
        self.0["config"].as_object().cloned().unwrap_or_default().into()
    }

    pub fn notes(&self) -> &str {
        text(&self.0["info"]["notes"])
    }

    /// As [`Listed::chart`] and [`Listed::app_version`]. Only a dry run tells them.
    pub fn chart(&self) -> (String, &str) {
        let chart = &self.0["chart"]["metadata"];
        (format!("{}-{}", text(&chart["name"]), text(&chart["version"])), text(&chart["appVersion"]))
    }

    /// The names and contents of the chart's templates. Helm does not store those of subcharts.
    pub fn templates(&self) -> BTreeMap<&str, &str> {
        items(&self.0["chart"]["templates"]).iter().map(|file| (text(&file["name"]), text(&file["data"]))).collect()
    }

    /// The chart's own values.
    pub fn defaults(&self) -> Json {
        self.0["chart"]["values"].as_object().cloned().unwrap_or_default().into()
    }

    pub fn is_applied_on_server(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    pub fn objects(&self) -> Result<Vec<Json>> {
        objects_in(text(&self.0["manifest"]))
    }

    pub fn hooks(&self) -> Result<Vec<Json>> {
        let hooks = items(&self.0["hooks"]).iter().map(|hook| objects_in(text(&hook["manifest"])));
        Ok(hooks.collect::<Result<Vec<_>>>()?.concat())
    }
}

fn objects_in(manifest: &str) -> Result<Vec<Json>> {
    // Helm's versions differ in the blank lines that they leave at a document's end.
    let text = format!("{}\n", manifest.trim_end());
    let source = Arc::new(SourceText { path: "the release's manifest".into(), text, is_confidential: true });
    let unlisted = |object: Json| match object["items"].as_array() {
        Some(listed) if crate::cluster::text(&object["kind"]).ends_with("List") => listed.clone(),
        _ => vec![object],
    };
    Ok(yaml::load_documents(&source)?.iter().map(Value::to_json).filter(Json::is_object).flat_map(unlisted).collect())
}
