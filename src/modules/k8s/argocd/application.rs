//! An Application as the options of `k8s_app`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::fields::{only, plain, unsupported};
use super::world::World;
use crate::cluster::{Json, items, text};
use crate::modules::k8s::app::{ALSO_PRUNE, WAITING};
use crate::value::{Error, Map, Result, SourceText, Value, yaml};

/// Tells a file that is not there from a repository that could not be read.
const IS_MISSING: &str = "is_missing";

/// What these ask for is what every sync does.
const HOW_IT_IS: &[&str] = &[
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

/// The outcome is the same without these: no client validates or sends a whole object, and deletions are awaited.
const WITHOUT_EFFECT: &[&str] = &["Validate=false", "Replace=true", "PrunePropagationPolicy=foreground"];

pub(super) async fn options(application: &Json, world: &World<'_>) -> Result<Map> {
    let (spec, name) = (&application["spec"], text(&application["metadata"]["name"]));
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
    only(spec, "spec", &known)?;
    let (destination, policy) = (&spec["destination"], &spec["syncPolicy"]);
    only(destination, "destination", &["server", "name", "namespace"])?;
    only(policy, "syncPolicy", &["automated", "syncOptions", "retry"])?;
    only(&policy["automated"], "automated", &["prune", "selfHeal", "enabled"])?;
    let mut creates_namespace = false;
    for option in items(&policy["syncOptions"]).iter().map(text) {
        creates_namespace |= option == "CreateNamespace=true";
        if option != "CreateNamespace=true" && !HOW_IT_IS.contains(&option) && !WITHOUT_EFFECT.contains(&option) {
            return Err(unsupported(option));
        }
    }
    if !policy["retry"].is_null() {
        world.context.warn("`syncPolicy.retry` is for a controller; to try again, give the task `retries`");
    }
    for rule in items(&spec["ignoreDifferences"]) {
        only(rule, "ignoreDifferences", &["group", "kind", "name", "namespace", "jsonPointers"])?;
    }
    let namespace = destination["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
    let declared =
        if spec["sources"].is_null() { std::slice::from_ref(&spec["source"]) } else { items(&spec["sources"]) };
    let reading = Reading { world, declared, name, namespace };
    let mut sources = Vec::new();
    for source in declared.iter().filter(|it| it["ref"].is_null() || !it["path"].is_null()) {
        sources.push(reading.source(source).await?);
    }
    let own = json!({
        "name": name,
        "namespace": namespace,
        "create_namespace": creates_namespace,
        "prune": policy["automated"]["prune"] == true && policy["automated"]["enabled"] != false,
        "ignore_differences": spec["ignoreDifferences"],
        "sources": sources,
    });
    let mut options = world.login(destination)?;
    options.overlay(&Value::from(own).into_map().unwrap_or_default());
    for param in WAITING.iter().chain([&ALSO_PRUNE]) {
        options.extend(world.args.get(param.name).map(|value| (param.name.into(), value.clone())));
    }
    Ok(options)
}

struct Reading<'a> {
    world: &'a World<'a>,
    declared: &'a [Json],
    name: &'a str,
    namespace: &'a str,
}

/// A file that a repository's own files name, which must be in that repository.
fn within(top: &Path, folder: &Path, name: &str) -> Result<PathBuf> {
    let path = name.strip_prefix('/').map_or_else(|| folder.join(name), |from_top| top.join(from_top));
    let found = path.canonicalize().ok().filter(|found| top.canonicalize().is_ok_and(|top| found.starts_with(top)));
    found.ok_or_else(|| Error::new(format!("there is no `{name}` in the repository")).field(IS_MISSING, true))
}

impl Reading<'_> {
    async fn top(&self, source: &Json) -> Result<PathBuf> {
        self.world.repository(text(&source["repoURL"]), &plain(&source["targetRevision"])).await
    }

    async fn source(&self, source: &Json) -> Result<Json> {
        let known = ["repoURL", "targetRevision", "path", "chart", "ref", "name", "helm", "kustomize", "directory"];
        only(source, "source", &known)?;
        let (url, revision) = (text(&source["repoURL"]), plain(&source["targetRevision"]));
        if url.is_empty() {
            return Err(Error::new("a source has no `repoURL`"));
        }
        if !source["chart"].is_null() {
            let mut options = self.helm(&source["helm"], None).await?;
            json_patch::merge(&mut options, &json!({"chart": source["chart"], "repo": url, "revision": revision}));
            return Ok(options);
        }
        let top = self.top(source).await?;
        let folder = within(&top, &top, text(&source["path"]))?;
        if let Some(file) = [".argocd-source.yaml".into(), format!(".argocd-source-{}.yaml", self.name)]
            .iter()
            .find(|it| folder.join(it).exists())
        {
            return Err(unsupported(file));
        }
        let has = |name: &str| folder.join(name).is_file();
        let given = ["helm", "kustomize", "directory"].into_iter().filter(|kind| !source[kind].is_null()).at_most_one();
        let mut options = match given.map_err(|_| Error::new("a source has the settings of several tools"))? {
            Some("helm") => self.helm(&source["helm"], Some((&top, &folder))).await?,
            Some("kustomize") => self.kustomize(&source["kustomize"])?,
            None if ["Chart.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization"].into_iter().any(has) => {
                json!({})
            }
            _ => self.directory(&source["directory"], &top)?,
        };
        let place = match self.world.local_checkout(url)? {
            Some(_) => json!({"path": folder}),
            None => json!({"repo": url, "revision": revision, "path": source["path"]}),
        };
        json_patch::merge(&mut options, &place);
        Ok(options)
    }

    /// With the variables of Argo CD's build environment that do not depend on a commit.
    fn expanded(&self, value: &Json) -> Result<String> {
        let variable = |name: &str| match name {
            "ARGOCD_APP_NAME" => Ok(Some(self.name)),
            "ARGOCD_APP_NAMESPACE" => Ok(Some(self.namespace)),
            _ if name.starts_with("ARGOCD_") || name.starts_with("KUBE_") => Err(()),
            _ => Ok(None),
        };
        let written = plain(value);
        let expanded = shellexpand::env_with_context(&written, variable);
        expanded.map(String::from).map_err(|error| unsupported(&format!("${}", error.var_name)))
    }

    /// `home` is the top of the chart's repository and its own folder, if it is in Git.
    async fn helm(&self, helm: &Json, home: Option<(&Path, &Path)>) -> Result<Json> {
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
        only(helm, "helm", &known)?;
        let mut files = Vec::new();
        for name in items(&helm["valueFiles"]) {
            match self.file(&self.expanded(name)?, home).await {
                Err(error) if error.fields.is_true(IS_MISSING) && helm["ignoreMissingValueFiles"] == true => {}
                file => files.push(file?),
            }
        }
        let values = match &helm["valuesObject"] {
            Json::Null => yaml::load_data(&SourceText::new("`helm.values`", text(&helm["values"])))?.to_json(),
            object => object.clone(),
        };
        let (mut typed, mut texts) = (Vec::new(), Vec::new());
        for parameter in items(&helm["parameters"]) {
            let value = self.expanded(&parameter["value"])?;
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let lines = if parameter["forceString"] == true { &mut texts } else { &mut typed };
            lines.push(format!("{}={value}", text(&parameter["name"])));
        }
        for parameter in items(&helm["fileParameters"]) {
            let file = self.file(text(&parameter["path"]), home).await?;
            let content = &self.world.context.controller().read_source(&file)?.text;
            let escaped = content.replace('\\', "\\\\").replace(',', "\\,").replace('{', "\\{");
            texts.push(format!("{}={escaped}", text(&parameter["name"])));
        }
        Ok(json!({"type": "helm", "release_name": helm["releaseName"], "values_files": files, "values": values,
            "set": typed, "set_string": texts, "skip_crds": helm["skipCrds"],
            "skip_missing_values_files": helm["ignoreMissingValueFiles"]}))
    }

    /// A file beside the chart, or as `$name/path`, in the source whose `ref` that is.
    async fn file(&self, name: &str, home: Option<(&Path, &Path)>) -> Result<PathBuf> {
        match (name.strip_prefix('$').and_then(|rest| rest.split_once('/')), home) {
            (Some((reference, path)), _) => {
                let source = self.declared.iter().find(|it| it["ref"] == reference);
                let top = self
                    .top(source.ok_or_else(|| Error::new(format!("no source has the `ref` `{reference}`")))?)
                    .await?;
                within(&top, &top, path)
            }
            _ if name.contains("://") => Err(unsupported("valueFiles").hint("a file of values cannot be a URL")),
            (None, Some((top, folder))) => within(top, folder, name),
            (None, None) if name.starts_with(['/', '~']) || name.contains("..") => {
                Err(Error::new(format!("`{name}` is not in the chart")))
            }
            (None, None) => Ok(name.into()),
        }
    }

    fn kustomize(&self, kustomize: &Json) -> Result<Json> {
        let as_they_are = ["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches", "components"];
        let others = [
            "images",
            "replicas",
            "commonLabels",
            "labelWithoutSelector",
            "forceCommonLabels",
            "forceCommonAnnotations",
        ];
        only(kustomize, "kustomize", &[as_they_are, others].concat())?;
        let mut overlay: Json = as_they_are.iter().filter_map(|it| Some((*it, kustomize.get(it)?.clone()))).collect();
        if let Some(pairs) = kustomize.get("commonLabels") {
            overlay["labels"] =
                json!([{"pairs": pairs, "includeSelectors": kustomize["labelWithoutSelector"] != true}]);
        }
        let replicas = items(&kustomize["replicas"]).iter().map(|it| {
            let count: u32 =
                plain(&it["count"]).parse().map_err(|_| Error::new("a `count` of replicas is not a number"))?;
            Ok::<_, Error>(json!({"name": it["name"], "count": count}))
        });
        overlay["replicas"] = replicas.try_collect()?;
        let images: Vec<_> = items(&kustomize["images"]).iter().map(|it| self.expanded(it)).try_collect()?;
        Ok(json!({"type": "kustomize", "images": images, "kustomization": overlay}))
    }

    fn directory(&self, directory: &Json, top: &Path) -> Result<Json> {
        only(directory, "directory", &["recurse", "include", "exclude", "jsonnet"])?;
        let jsonnet = &directory["jsonnet"];
        only(jsonnet, "jsonnet", &["extVars", "tlas", "libs"])?;
        let libraries: Vec<_> = items(&jsonnet["libs"]).iter().map(|it| within(top, top, text(it))).try_collect()?;
        let mut exclude = alternatives(text(&directory["exclude"]));
        exclude.push("*.j2".into());
        let mut options = json!({"type": "directory", "recurse": directory["recurse"] == true, "jsonnet_libs": libraries,
            "include": alternatives(text(&directory["include"])), "exclude": exclude});
        for (list, prefix) in [("extVars", "ext"), ("tlas", "tla")] {
            for entry in items(&jsonnet[list]) {
                let option = format!("{prefix}_{}", if entry["code"] == true { "code" } else { "vars" });
                options[option][text(&entry["name"])] = self.expanded(&entry["value"])?.into();
            }
        }
        Ok(options)
    }
}

/// The patterns that one with `{a,b}` stands for.
fn alternatives(pattern: &str) -> Vec<String> {
    match pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
        Some((start, (choices, end))) => {
            choices.split(',').flat_map(|choice| alternatives(&format!("{start}{}{end}", choice.trim()))).collect()
        }
        None => Vec::from_iter((!pattern.is_empty()).then(|| pattern.into())),
    }
}
