//! Translates an Argo CD Application into the options of `k8s_app`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::environment::ArgoEnvironment;
use super::fields::{reject_unknown_fields, scalar_text, unsupported};
use crate::cluster::{Json, items, text};
use crate::modules::k8s::app::{ALSO_PRUNE, APP_WAIT_OPTIONS};
use crate::value::{Error, Map, Result, SourceText, Value, yaml};

/// The error field that distinguishes a missing file from a repository that could not be read.
const IS_MISSING: &str = "is_missing";

/// Sync options that ask for what every sync by runbook does anyway.
const IMPLIED_SYNC_OPTIONS: &[&str] = &[
    "ServerSideApply=true",
    "PruneLast=true",
    "ApplyOutOfSyncOnly=true",
    "RespectIgnoreDifferences=true",
    "FailOnSharedResource=true",
    "SkipDryRunOnMissingResource=true",
    "PrunePropagationPolicy=background",
    "CreateNamespace=false",
    "Validate=true",
];

/// Sync options that make no difference here. With server-side apply no client validates or sends a whole object, and
/// runbook waits for deletions anyway.
const IGNORED_SYNC_OPTIONS: &[&str] = &["Validate=false", "Replace=true", "PrunePropagationPolicy=foreground"];

pub(super) async fn to_app_options(application: &Json, environment: &ArgoEnvironment<'_>) -> Result<Map> {
    let spec = &application["spec"];
    let name = text(&application["metadata"]["name"]);
    let known = [
        "project",
        "source",
        "sources",
        "destination",
        "syncPolicy",
        "ignoreDifferences",
        "info",
        "revisionHistoryLimit",
    ];
    reject_unknown_fields(spec, "spec", &known)?;
    let destination = &spec["destination"];
    let policy = &spec["syncPolicy"];
    reject_unknown_fields(destination, "destination", &["server", "name", "namespace"])?;
    reject_unknown_fields(policy, "syncPolicy", &["automated", "syncOptions", "retry"])?;
    reject_unknown_fields(&policy["automated"], "automated", &["prune", "selfHeal", "enabled"])?;
    let mut creates_namespace = false;
    for option in items(&policy["syncOptions"]).iter().map(text) {
        creates_namespace |= option == "CreateNamespace=true";
        if option != "CreateNamespace=true"
            && !IMPLIED_SYNC_OPTIONS.contains(&option)
            && !IGNORED_SYNC_OPTIONS.contains(&option)
        {
            return Err(unsupported(option));
        }
    }
    if !policy["retry"].is_null() {
        environment.context.warn("`syncPolicy.retry` is for a controller; to try again, give the task `retries`");
    }
    for rule in items(&spec["ignoreDifferences"]) {
        reject_unknown_fields(rule, "ignoreDifferences", &["group", "kind", "name", "namespace", "jsonPointers"])?;
    }
    let namespace = destination["namespace"].as_str().filter(|namespace| !namespace.is_empty()).unwrap_or("default");
    let declared_sources =
        if spec["sources"].is_null() { std::slice::from_ref(&spec["source"]) } else { items(&spec["sources"]) };
    let translator = SourceTranslator { environment, declared_sources, name, namespace };
    let mut sources = Vec::new();
    for source in declared_sources.iter().filter(|source| source["ref"].is_null() || !source["path"].is_null()) {
        sources.push(translator.translate_source(source).await?);
    }
    let app_options = json!({
        "name": name,
        "namespace": namespace,
        "create_namespace": creates_namespace,
        "prune": policy["automated"]["prune"] == true && policy["automated"]["enabled"] != false,
        "ignore_differences": spec["ignoreDifferences"],
        "sources": sources,
    });
    let mut options = environment.auth_options(destination)?;
    options.overlay(&Value::from(app_options).into_map().unwrap_or_default());
    for param in APP_WAIT_OPTIONS.iter().chain([&ALSO_PRUNE]) {
        options.extend(environment.args.get(param.name).map(|value| (param.name.into(), value.clone())));
    }
    Ok(options)
}

/// Translates the sources of one Application into entries of the `sources` option of `k8s_app`.
struct SourceTranslator<'a> {
    environment: &'a ArgoEnvironment<'a>,
    /// All of the Application's sources, including those that only provide a `ref`.
    declared_sources: &'a [Json],
    name: &'a str,
    namespace: &'a str,
}

/// Resolves a path that an Application gives: from `root` if it starts with `/`, and otherwise from `directory`. The
/// file must exist and be inside the repository.
fn resolve_in_repository(root: &Path, directory: &Path, name: &str) -> Result<PathBuf> {
    let path = name.strip_prefix('/').map_or_else(|| directory.join(name), |from_root| root.join(from_root));
    let found = path.canonicalize().ok().filter(|found| root.canonicalize().is_ok_and(|root| found.starts_with(root)));
    found.ok_or_else(|| Error::new(format!("there is no `{name}` in the repository")).field(IS_MISSING, true))
}

impl SourceTranslator<'_> {
    async fn repository_root(&self, source: &Json) -> Result<PathBuf> {
        self.environment.repository_root(text(&source["repoURL"]), &scalar_text(&source["targetRevision"])).await
    }

    async fn translate_source(&self, source: &Json) -> Result<Json> {
        let known = ["repoURL", "targetRevision", "path", "chart", "ref", "name", "helm", "kustomize", "directory"];
        reject_unknown_fields(source, "source", &known)?;
        let url = text(&source["repoURL"]);
        let revision = scalar_text(&source["targetRevision"]);
        if url.is_empty() {
            return Err(Error::new("a source has no `repoURL`"));
        }
        if !source["chart"].is_null() {
            let mut options = self.helm_options(&source["helm"], None).await?;
            json_patch::merge(&mut options, &json!({"chart": source["chart"], "repo": url, "revision": revision}));
            return Ok(options);
        }
        let root = self.repository_root(source).await?;
        let directory = resolve_in_repository(&root, &root, text(&source["path"]))?;
        if let Some(file) = [".argocd-source.yaml".into(), format!(".argocd-source-{}.yaml", self.name)]
            .iter()
            .find(|name| directory.join(name).exists())
        {
            return Err(unsupported(file));
        }
        let has = |name: &str| directory.join(name).is_file();
        let given = ["helm", "kustomize", "directory"].into_iter().filter(|kind| !source[kind].is_null()).at_most_one();
        let mut options = match given.map_err(|_| Error::new("a source has the settings of several tools"))? {
            Some("helm") => self.helm_options(&source["helm"], Some((&root, &directory))).await?,
            Some("kustomize") => self.kustomize_options(&source["kustomize"])?,
            None if ["Chart.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization"].into_iter().any(has) => {
                json!({})
            }
            _ => self.directory_options(&source["directory"], &root)?,
        };
        let origin = match self.environment.local_checkout(url)? {
            Some(_) => json!({"path": directory}),
            None => json!({"repo": url, "revision": revision, "path": source["path"]}),
        };
        json_patch::merge(&mut options, &origin);
        Ok(options)
    }

    /// Expands the variables of Argo CD's build environment that give the app's name and namespace. Argo CD's other
    /// variables, such as those that depend on a commit, are rejected.
    fn expand_variables(&self, value: &Json) -> Result<String> {
        let variable = |name: &str| match name {
            "ARGOCD_APP_NAME" => Ok(Some(self.name)),
            "ARGOCD_APP_NAMESPACE" => Ok(Some(self.namespace)),
            _ if name.starts_with("ARGOCD_") || name.starts_with("KUBE_") => Err(()),
            _ => Ok(None),
        };
        let written = scalar_text(value);
        let expanded = shellexpand::env_with_context(&written, variable);
        expanded.map(String::from).map_err(|error| unsupported(&format!("${}", error.var_name)))
    }

    /// For a chart in Git, `chart_paths` holds the root of its repository and the chart's own directory.
    async fn helm_options(&self, helm: &Json, chart_paths: Option<(&Path, &Path)>) -> Result<Json> {
        let known = [
            "releaseName",
            "valueFiles",
            "ignoreMissingValueFiles",
            "values",
            "valuesObject",
            "parameters",
            "fileParameters",
            "skipCrds",
            "skipTests",
            "version",
        ];
        reject_unknown_fields(helm, "helm", &known)?;
        let mut files = Vec::new();
        for name in items(&helm["valueFiles"]) {
            match self.find_file(&self.expand_variables(name)?, chart_paths).await {
                Err(error) if error.fields.is_true(IS_MISSING) && helm["ignoreMissingValueFiles"] == true => {}
                file => files.push(file?),
            }
        }
        let values = match &helm["valuesObject"] {
            Json::Null => yaml::load_data(&SourceText::new("`helm.values`", text(&helm["values"])))?.to_json(),
            object => object.clone(),
        };
        let mut typed = Vec::new();
        let mut texts = Vec::new();
        for parameter in items(&helm["parameters"]) {
            let value = self.expand_variables(&parameter["value"])?;
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let lines = if parameter["forceString"] == true { &mut texts } else { &mut typed };
            lines.push(format!("{}={value}", text(&parameter["name"])));
        }
        for parameter in items(&helm["fileParameters"]) {
            let file = self.find_file(text(&parameter["path"]), chart_paths).await?;
            let content = &self.environment.context.controller().read_source(&file)?.text;
            let escaped = content.replace('\\', "\\\\").replace(',', "\\,").replace('{', "\\{");
            texts.push(format!("{}={escaped}", text(&parameter["name"])));
        }
        Ok(json!({"type": "helm", "release_name": helm["releaseName"], "values_files": files, "values": values,
            "set": typed, "set_string": texts, "skip_crds": helm["skipCrds"],
            "skip_missing_values_files": helm["ignoreMissingValueFiles"]}))
    }

    /// Finds a file relative to the chart. A name of the form `$name/path` is in the source whose `ref` is `name`.
    async fn find_file(&self, name: &str, chart_paths: Option<(&Path, &Path)>) -> Result<PathBuf> {
        match (name.strip_prefix('$').and_then(|rest| rest.split_once('/')), chart_paths) {
            (Some((reference, path)), _) => {
                let source = self.declared_sources.iter().find(|source| source["ref"] == reference);
                let root = self
                    .repository_root(
                        source.ok_or_else(|| Error::new(format!("no source has the `ref` `{reference}`")))?,
                    )
                    .await?;
                resolve_in_repository(&root, &root, path)
            }
            _ if name.contains("://") => Err(unsupported("valueFiles").hint("a file of values cannot be a URL")),
            (None, Some((root, directory))) => resolve_in_repository(root, directory, name),
            (None, None) if name.starts_with(['/', '~']) || name.contains("..") => {
                Err(Error::new(format!("`{name}` is not in the chart")))
            }
            (None, None) => Ok(name.into()),
        }
    }

    fn kustomize_options(&self, kustomize: &Json) -> Result<Json> {
        let copied_fields = ["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches", "components"];
        let others = [
            "images",
            "replicas",
            "commonLabels",
            "labelWithoutSelector",
            "forceCommonLabels",
            "forceCommonAnnotations",
        ];
        reject_unknown_fields(kustomize, "kustomize", &[copied_fields, others].concat())?;
        let mut overlay: Json =
            copied_fields.iter().filter_map(|field| Some((*field, kustomize.get(field)?.clone()))).collect();
        if let Some(pairs) = kustomize.get("commonLabels") {
            overlay["labels"] =
                json!([{"pairs": pairs, "includeSelectors": kustomize["labelWithoutSelector"] != true}]);
        }
        let replicas = items(&kustomize["replicas"]).iter().map(|replica| {
            let count: u32 = scalar_text(&replica["count"])
                .parse()
                .map_err(|_| Error::new("a `count` of replicas is not a number"))?;
            Ok::<_, Error>(json!({"name": replica["name"], "count": count}))
        });
        overlay["replicas"] = replicas.try_collect()?;
        let images: Vec<_> =
            items(&kustomize["images"]).iter().map(|image| self.expand_variables(image)).try_collect()?;
        Ok(json!({"type": "kustomize", "images": images, "kustomization": overlay}))
    }

    fn directory_options(&self, directory: &Json, root: &Path) -> Result<Json> {
        reject_unknown_fields(directory, "directory", &["recurse", "include", "exclude", "jsonnet"])?;
        let jsonnet = &directory["jsonnet"];
        reject_unknown_fields(jsonnet, "jsonnet", &["extVars", "tlas", "libs"])?;
        let libraries: Vec<_> = items(&jsonnet["libs"])
            .iter()
            .map(|library| resolve_in_repository(root, root, text(library)))
            .try_collect()?;
        let mut exclude = expand_braces(text(&directory["exclude"]));
        exclude.push("*.j2".into());
        let mut options = json!({"type": "directory", "recurse": directory["recurse"] == true, "jsonnet_libs": libraries,
            "include": expand_braces(text(&directory["include"])), "exclude": exclude});
        for (list, prefix) in [("extVars", "ext"), ("tlas", "tla")] {
            for entry in items(&jsonnet[list]) {
                let option = format!("{prefix}_{}", if entry["code"] == true { "code" } else { "vars" });
                options[option][text(&entry["name"])] = self.expand_variables(&entry["value"])?.into();
            }
        }
        Ok(options)
    }
}

/// Expands each `{a,b}` in a glob pattern, and returns all the resulting patterns.
fn expand_braces(pattern: &str) -> Vec<String> {
    match pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
        Some((start, (choices, end))) => {
            choices.split(',').flat_map(|choice| expand_braces(&format!("{start}{}{end}", choice.trim()))).collect()
        }
        None => Vec::from_iter((!pattern.is_empty()).then(|| pattern.into())),
    }
}
