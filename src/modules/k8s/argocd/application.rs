//! Translates an Argo CD Application into the options of `k8s_app`.

use itertools::Itertools;
use serde_json::json;

use super::declaration::Declaration;
use super::environment::ArgoEnvironment;
use super::origin::Origin;
use super::retry::RetryPolicy;
use super::source::SourceTranslator;
use crate::cluster::{Json, items, text};
use crate::contract::Args;
use crate::modules::k8s::gitops::fields::{is_blank, reject_unknown_fields};
use crate::value::{Error, Result};

/// An Application that is ready to be pushed.
pub(super) struct App {
    pub declaration: Declaration,
    /// The options of `k8s_app`.
    pub options: Args,
    pub retry: RetryPolicy,
    /// The entry of `clusters` that it goes to.
    pub cluster: Json,
}

pub(super) fn destination_namespace(application: &Json) -> &str {
    application["spec"]["destination"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
}

/// Whether a sync of the Application deletes what has left its source.
pub(super) fn prunes(application: &Json) -> bool {
    let automated = &application["spec"]["syncPolicy"]["automated"];
    automated["prune"] == true && automated["enabled"] != false
}

pub(super) fn sync_options(application: &Json) -> impl Iterator<Item = &str> {
    items(&application["spec"]["syncPolicy"]["syncOptions"]).iter().map(|option| text(option).trim())
}

impl App {
    /// `owner` identifies the task. It is needed only for an application that has a parent.
    pub(super) async fn translate(
        declaration: Declaration,
        owner: Option<&str>,
        environment: &ArgoEnvironment<'_>,
    ) -> Result<Self> {
        let application = &declaration.body;
        let spec = &application["spec"];
        let policy = &spec["syncPolicy"];
        reject_unknown(spec)?;
        let cluster = environment.find_cluster(&spec["destination"])?;
        let (creation, passed_on): (Vec<_>, Vec<_>) =
            sync_options(application).partition(|option| option.starts_with("CreateNamespace="));
        let creates_namespace = creation.contains(&"CreateNamespace=true");
        let mut own = json!({
            "name": declaration.name(),
            "namespace": destination_namespace(application),
            "create_namespace": creates_namespace,
            // Argo CD manages the namespace's metadata only together with its creation.
            "namespace_metadata": creates_namespace.then_some(&policy["managedNamespaceMetadata"]),
            "prune": prunes(application),
            "allow_empty": policy["automated"]["allowEmpty"] == true,
            "sync_options": passed_on,
            "ignore_differences": items(&spec["ignoreDifferences"]).iter().filter_map(ignore_rule).collect_vec(),
            "sources": translate_sources(application, environment).await?,
        });
        if declaration.stage.must_be_healthy {
            own["wait"] = true.into();
        }
        let mut options = environment.app_options(&cluster, own)?;
        if let Some(owner) = owner {
            options = Origin::of(&declaration, &cluster).add_to(options, owner);
        }
        Ok(Self { retry: RetryPolicy::parse(&policy["retry"])?, declaration, options, cluster })
    }

    pub(super) fn name(&self) -> &str {
        self.declaration.name()
    }

    pub(super) fn namespace(&self) -> &str {
        self.options.required_text("namespace")
    }
}

fn reject_unknown(spec: &Json) -> Result<()> {
    let known = [
        "project",
        "source",
        "sources",
        "sourceHydrator",
        "destination",
        "syncPolicy",
        "ignoreDifferences",
        "info",
        "revisionHistoryLimit",
    ];
    let policy = &spec["syncPolicy"];
    reject_unknown_fields(spec, "spec", &known)?;
    reject_unknown_fields(&spec["destination"], "destination", &["server", "name", "namespace"])?;
    reject_unknown_fields(&spec["sourceHydrator"], "sourceHydrator", &["drySource", "syncSource"])?;
    reject_unknown_fields(policy, "syncPolicy", &["automated", "syncOptions", "retry", "managedNamespaceMetadata"])?;
    reject_unknown_fields(&policy["automated"], "automated", &["prune", "selfHeal", "enabled", "allowEmpty"])?;
    let lists = [(&spec["sources"], "sources"), (&spec["ignoreDifferences"], "ignoreDifferences")];
    for (list, name) in lists.into_iter().chain([(&policy["syncOptions"], "syncOptions")]) {
        if !list.is_null() && !list.is_array() {
            return Err(Error::new(format!("`{name}` must be a list")));
        }
    }
    let known = ["group", "kind", "name", "namespace", "jsonPointers", "jqPathExpressions", "managedFieldsManagers"];
    items(&spec["ignoreDifferences"])
        .iter()
        .try_for_each(|rule| reject_unknown_fields(rule, "ignoreDifferences", &known))
}

/// The rule without its empty fields, which Argo CD takes as not given. Only an empty group has a meaning: the core one.
fn ignore_rule(rule: &Json) -> Option<Json> {
    let given = rule.as_object()?.iter().filter(|(key, value)| !is_blank(value) || *key == "group");
    Some(given.map(|(key, value)| (key.clone(), value.clone())).collect())
}

async fn translate_sources(application: &Json, environment: &ArgoEnvironment<'_>) -> Result<Vec<Json>> {
    let spec = &application["spec"];
    // What the hydrator commits, and Argo CD then syncs, is the rendered `drySource`.
    let single = spec["sourceHydrator"].get("drySource").unwrap_or(&spec["source"]);
    let declared_sources = match items(&spec["sources"]) {
        [] => std::slice::from_ref(single),
        several => several,
    };
    let only_provides_files = |source: &&Json| {
        let is_oci = text(&source["repoURL"]).starts_with("oci://");
        !is_blank(&source["ref"]) && is_blank(&source["path"]) && is_blank(&source["chart"]) && !is_oci
    };
    let translator = SourceTranslator { environment, application, declared_sources };
    let mut sources = Vec::new();
    for source in declared_sources.iter().filter(|source| !only_provides_files(source)).collect_vec() {
        sources.push(translator.translate_source(source).await?);
    }
    Ok(sources)
}
