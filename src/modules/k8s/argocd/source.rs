//! Translates the sources of an Argo CD Application into the `sources` of `k8s_app`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::environment::ArgoEnvironment;
use super::variables::BuildVariables;
use crate::cluster::{Json, items, text};
use crate::modules::k8s::gitops::fields::{
    is_blank, parse_yaml, read_yaml, reject_unknown_fields, scalar_text, unsupported,
};
use crate::value::{Error, Result};

/// The error field that distinguishes a missing file from a repository that could not be read.
const IS_MISSING: &str = "is_missing";
const TOOLS: [&str; 3] = ["helm", "kustomize", "directory"];

/// Translates the sources of one Application into entries of the `sources` option of `k8s_app`.
pub(super) struct SourceTranslator<'a> {
    pub environment: &'a ArgoEnvironment<'a>,
    pub application: &'a Json,
    /// All of the Application's sources, including those that only provide a `ref`.
    pub declared_sources: &'a [Json],
}

/// Resolves a path that an Application gives: from `root` if it starts with `/`, and otherwise from `directory`. The
/// file must exist and be inside the repository.
fn resolve_in_repository(root: &Path, directory: &Path, name: &str) -> Result<PathBuf> {
    let path = name.strip_prefix('/').map_or_else(|| directory.join(name), |from_root| root.join(from_root));
    let found = path.canonicalize().ok().filter(|found| root.canonicalize().is_ok_and(|root| found.starts_with(root)));
    found.ok_or_else(|| Error::new(format!("there is no `{name}` in the repository")).field(IS_MISSING, true))
}

/// Like [`resolve_in_repository`], for a name that may be a glob pattern. The part before the first wildcard is resolved.
fn resolve_pattern(root: &Path, directory: &Path, name: &str) -> Result<PathBuf> {
    let Some(wildcard) = name.find(['*', '?', '[']) else { return resolve_in_repository(root, directory, name) };
    let (start, pattern) = name.split_at(name[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    if pattern.split('/').any(|part| part == "..") {
        return Err(Error::new(format!("the pattern `{name}` may lead out of the repository")));
    }
    // A directory may have such characters in its own name.
    resolve_in_repository(root, directory, name).or_else(|_| {
        let start = resolve_in_repository(root, directory, start)?;
        Ok(Path::new(&glob::Pattern::escape(&start.to_string_lossy())).join(pattern))
    })
}

impl SourceTranslator<'_> {
    async fn repository_root(&self, source: &Json) -> Result<PathBuf> {
        self.environment.repository_root(text(&source["repoURL"]), &scalar_text(&source["targetRevision"])).await
    }

    pub(super) async fn translate_source(&self, source: &Json) -> Result<Json> {
        let known = ["repoURL", "targetRevision", "path", "chart", "ref", "name", "helm", "kustomize", "directory"];
        reject_unknown_fields(source, "source", &known)?;
        let url = text(&source["repoURL"]);
        let revision = scalar_text(&source["targetRevision"]);
        if url.is_empty() {
            return Err(Error::new("a source has no `repoURL`"));
        }
        let variables = async |source| BuildVariables::of(self.environment, self.application, source).await;
        if !is_blank(&source["chart"]) || url.starts_with("oci://") {
            let mut options = self.helm_options(&source["helm"], None, &variables(source).await?).await?;
            // An `oci://` URL is the chart's whole reference, unless the source names a chart beneath it.
            let is_whole = is_blank(&source["chart"])
                || (url.starts_with("oci://") && url.ends_with(&format!("/{}", text(&source["chart"]))));
            let chart = if is_whole { json!({"chart": url}) } else { json!({"chart": source["chart"], "repo": url}) };
            json_patch::merge(&mut options, &chart);
            options["revision"] = revision.into();
            return Ok(options);
        }
        let root = self.repository_root(source).await?;
        let directory = resolve_in_repository(&root, &root, text(&source["path"]))?;
        let source = &self.with_overrides(source, &directory)?;
        let variables = variables(source).await?;
        let has = |name: &str| directory.join(name).is_file();
        let given = TOOLS.into_iter().filter(|tool| !is_blank(&source[tool])).at_most_one();
        let tool = match given.map_err(|_| Error::new("a source has the settings of several tools"))? {
            Some(tool) => tool,
            None if ["kustomization.yaml", "kustomization.yml", "Kustomization"].into_iter().any(has) => "kustomize",
            None if has("Chart.yaml") => "helm",
            None => "directory",
        };
        let mut options = match tool {
            "helm" => self.helm_options(&source[tool], Some((&root, &directory)), &variables).await?,
            "kustomize" => self.kustomize_options(&source[tool], &directory, &variables)?,
            _ => directory_options(&source[tool], &root, &variables)?,
        };
        let origin = match self.environment.local_checkout(url)? {
            Some(_) => json!({"path": directory}),
            None => json!({"repo": url, "revision": revision, "path": source["path"]}),
        };
        json_patch::merge(&mut options, &origin);
        Ok(options)
    }

    /// The source with the settings of the `.argocd-source` files in its directory laid over it.
    fn with_overrides(&self, source: &Json, directory: &Path) -> Result<Json> {
        let mut source = source.clone();
        let own = format!(".argocd-source-{}.yaml", self.environment.instance_name(self.application));
        for name in [".argocd-source.yaml", &own].into_iter().filter(|name| directory.join(name).is_file()) {
            let overrides = read_yaml(&self.environment.context.controller().read_source(&directory.join(name))?)?;
            reject_unknown_fields(&overrides, name, &TOOLS)?;
            if !overrides.is_null() {
                json_patch::merge(&mut source, &overrides);
            }
        }
        Ok(source)
    }

    /// For a chart in Git, `chart_paths` holds the root of its repository and the chart's own directory.
    async fn helm_options(
        &self,
        helm: &Json,
        chart_paths: Option<(&Path, &Path)>,
        variables: &BuildVariables<'_>,
    ) -> Result<Json> {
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
            "skipSchemaValidation",
            "passCredentials",
            "kubeVersion",
            "apiVersions",
            "namespace",
            "version",
        ];
        reject_unknown_fields(helm, "helm", &known)?;
        let mut files = Vec::new();
        for name in items(&helm["valueFiles"]) {
            match self.find_file(text(name), chart_paths, variables).await {
                Err(error) if error.fields.is_true(IS_MISSING) && helm["ignoreMissingValueFiles"] == true => {}
                file => files.push(file?),
            }
        }
        let values = match &helm["valuesObject"] {
            Json::Null => parse_yaml("`helm.values`", text(&helm["values"]))?,
            object => object.clone(),
        };
        let mut typed = Vec::new();
        let mut texts = Vec::new();
        for parameter in items(&helm["parameters"]) {
            let value = variables.expand(&scalar_text(&parameter["value"]));
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let lines = if parameter["forceString"] == true { &mut texts } else { &mut typed };
            lines.push(format!("{}={value}", text(&parameter["name"])));
        }
        for parameter in items(&helm["fileParameters"]) {
            let file = self.find_file(text(&parameter["path"]), chart_paths, variables).await?;
            let content = &self.environment.context.controller().read_source(&file)?.text;
            let escaped = content.replace('\\', "\\\\").replace(',', "\\,").replace('{', "\\{");
            texts.push(format!("{}={escaped}", text(&parameter["name"])));
        }
        Ok(json!({"type": "helm", "release_name": helm["releaseName"], "values_files": files, "values": values,
            "set": typed, "set_string": texts, "skip_crds": helm["skipCrds"],
            "skip_missing_values_files": helm["ignoreMissingValueFiles"],
            "skip_schema_validation": helm["skipSchemaValidation"], "pass_credentials": helm["passCredentials"],
            "kube_version": helm["kubeVersion"], "api_versions": helm["apiVersions"],
            "release_namespace": helm["namespace"]}))
    }

    /// Finds a file relative to the chart. A name of the form `$name/path` is in the source whose `ref` is `name`.
    async fn find_file(
        &self,
        name: &str,
        chart_paths: Option<(&Path, &Path)>,
        variables: &BuildVariables<'_>,
    ) -> Result<PathBuf> {
        if let Some((reference, path)) = name.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            if let Some(source) = self.declared_sources.iter().find(|source| source["ref"] == reference) {
                let root = self.repository_root(source).await?;
                return resolve_pattern(&root, &root, &variables.expand(path));
            } else if !["ARGOCD_", "KUBE_", "{"].iter().any(|start| reference.starts_with(start)) {
                return Err(Error::new(format!("no source has the `ref` `{reference}`")));
            }
        }
        let name = variables.expand(name);
        match chart_paths {
            _ if name.contains("://") => Err(unsupported("valueFiles").hint("a file of values cannot be a URL")),
            Some((root, directory)) => resolve_pattern(root, directory, &name),
            None if name.starts_with(['/', '~']) || name.contains("..") => {
                Err(Error::new(format!("`{name}` is not in the chart")))
            }
            None => Ok(name.into()),
        }
    }

    fn kustomize_options(&self, kustomize: &Json, directory: &Path, variables: &BuildVariables<'_>) -> Result<Json> {
        let copied_fields = ["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches", "components"];
        let others = [
            "images",
            "replicas",
            "commonLabels",
            "labelWithoutSelector",
            "labelIncludeTemplates",
            "forceCommonLabels",
            "forceCommonAnnotations",
            "commonAnnotationsEnvsubst",
            "ignoreMissingComponents",
            "kubeVersion",
            "apiVersions",
        ];
        reject_unknown_fields(kustomize, "kustomize", &[&copied_fields[..], &others].concat())?;
        let given = copied_fields.iter().filter(|field| !is_blank(&kustomize[field]));
        let mut overlay: Json = given.map(|field| (*field, kustomize[field].clone())).collect();
        let expand_values = |map: &Json| -> Json {
            let fields = map.as_object().into_iter().flatten();
            fields.map(|(key, value)| (key.clone(), variables.expand(&scalar_text(value)))).collect()
        };
        if kustomize["commonLabels"].as_object().is_some_and(|labels| !labels.is_empty()) {
            overlay["labels"] = json!([{"pairs": expand_values(&kustomize["commonLabels"]),
                "includeSelectors": kustomize["labelWithoutSelector"] != true,
                "includeTemplates": kustomize["labelIncludeTemplates"] == true}]);
        }
        if let Some(annotations) = kustomize.get("commonAnnotations").filter(|annotations| annotations.is_object()) {
            let expands = kustomize["commonAnnotationsEnvsubst"] == true;
            overlay["commonAnnotations"] = if expands { expand_values(annotations) } else { annotations.clone() };
        }
        if let Some(Json::Array(components)) = overlay.get_mut("components") {
            components
                .retain(|path| kustomize["ignoreMissingComponents"] != true || directory.join(text(path)).exists());
        }
        let replicas = items(&kustomize["replicas"]).iter().map(|replica| {
            let count: u32 = scalar_text(&replica["count"])
                .parse()
                .map_err(|_| Error::new("a `count` of replicas is not a number"))?;
            Ok(json!({"name": replica["name"], "count": count}))
        });
        if !is_blank(&kustomize["replicas"]) {
            overlay["replicas"] = replicas.collect::<Result<_>>()?;
        }
        let images = items(&kustomize["images"]).iter().map(|image| with_new_name(variables.expand(text(image))));
        let images = images.collect_vec();
        Ok(json!({"type": "kustomize", "images": images, "kustomization": (overlay != json!({})).then_some(overlay),
            "build_options": self.environment.args.text("build_options").map(|flags| [flags]),
            "kube_version": kustomize["kubeVersion"], "api_versions": kustomize["apiVersions"]}))
    }
}

/// To Argo CD, a bare `name:tag` or `name@digest` also drops the `newName` that the kustomization gives the image.
fn with_new_name(image: String) -> String {
    let untagged = image.split('@').next().unwrap_or_default();
    let name = untagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(untagged, |(name, _)| name);
    if image.contains('=') || name == image { image } else { format!("{name}={image}") }
}

fn directory_options(directory: &Json, root: &Path, variables: &BuildVariables<'_>) -> Result<Json> {
    reject_unknown_fields(directory, "directory", &["recurse", "include", "exclude", "jsonnet"])?;
    let jsonnet = &directory["jsonnet"];
    reject_unknown_fields(jsonnet, "jsonnet", &["extVars", "tlas", "libs"])?;
    let libraries: Vec<_> =
        items(&jsonnet["libs"]).iter().map(|library| resolve_in_repository(root, root, text(library))).try_collect()?;
    let mut exclude = expand_braces(text(&directory["exclude"]));
    exclude.push("*.j2".into());
    let mut options = json!({"type": "directory", "recurse": directory["recurse"] == true, "jsonnet_libs": libraries,
            "include": expand_braces(text(&directory["include"])), "exclude": exclude});
    for (list, prefix) in [("extVars", "ext"), ("tlas", "tla")] {
        for entry in items(&jsonnet[list]) {
            let option = format!("{prefix}_{}", if entry["code"] == true { "code" } else { "vars" });
            options[option][text(&entry["name"])] = variables.expand(&scalar_text(&entry["value"])).into();
        }
    }
    Ok(options)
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
