//! Runs an ApplicationSet's generators to produce its Applications.

use std::path::Path;

use futures::FutureExt;
use futures::future::BoxFuture;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::json;

use super::environment::ArgoEnvironment;
use super::functions::to_dns_name;
use super::template::{AppSetSyntax, flatten};
use crate::cluster::{Json, LabelSelector, items, text};
use crate::modules::k8s::gitops::fields::{
    name_of, parse_yaml, read_yaml, reject_unknown_fields, scalar_text, unsupported,
};
use crate::value::{Error, Result, Value};

const GENERATOR_KINDS: [&str; 6] = ["list", "clusters", "git", "plugin", "matrix", "merge"];
/// The settings in which a matrix's second generator may use the parameters of its first.
const TEMPLATED_SETTINGS: [&str; 10] = [
    "repoURL",
    "revision",
    "directories",
    "files",
    "pathParamPrefix",
    "selector",
    "elements",
    "elementsYaml",
    "configMapRef",
    "input",
];

/// What an ApplicationSet generates.
pub(super) struct Generated {
    pub applications: Vec<Json>,
    /// The field of a generator that found nothing, which may mean that its input is missing.
    pub empty_generator: Option<&'static str>,
}

pub(super) async fn generate_applications(set: &Json, environment: &ArgoEnvironment<'_>) -> Result<Generated> {
    let spec = &set["spec"];
    // The last three fields concern edits to Applications in a cluster, where runbook stores none, and a restriction
    // that Argo CD has dropped.
    let known = [
        "generators",
        "template",
        "templatePatch",
        "goTemplate",
        "goTemplateOptions",
        "syncPolicy",
        "strategy",
        "preservedFields",
        "ignoreApplicationDifferences",
        "applyNestedSelectors",
    ];
    reject_unknown_fields(spec, "spec", &known)?;
    let runner = GeneratorRunner { environment, syntax: AppSetSyntax::of(spec)?, empty_generator: Mutex::default() };
    let mut applications = Vec::new();
    for generator in items(&spec["generators"]) {
        let mut template = spec["template"].clone();
        GENERATOR_KINDS
            .iter()
            .filter_map(|kind| generator[kind].get("template"))
            .for_each(|overrides| merge_non_empty(&mut template, overrides));
        for parameters in runner.generate(generator, &json!({})).await? {
            let mut application = runner.syntax.render(&template, &parameters)?;
            let patch = runner.syntax.render(&spec["templatePatch"], &parameters);
            apply_template_patch(&mut application, &patch.map_err(|error| error.context("in `templatePatch`"))?)?;
            let namespace = &set["metadata"]["namespace"];
            applications
                .push(merged(application, &json!({"kind": "Application", "metadata": {"namespace": namespace}})));
        }
    }
    if let Some(name) = applications.iter().map(name_of).duplicates().next() {
        return Err(Error::new(format!("it generates several applications with the name `{name}`")));
    } else if applications.is_empty() {
        environment.context.warn(format!("the ApplicationSet `{}` generates no application", name_of(set)));
    }
    let is_explicit = items(&spec["generators"]).iter().any(|generator| !generator["list"].is_null());
    let nothing = (applications.is_empty() && !is_explicit).then_some("generators");
    Ok(Generated { applications, empty_generator: runner.empty_generator.into_inner().or(nothing) })
}

/// Applies a rendered `templatePatch`. It is a strategic merge patch, in which only the finalizers are a merged list.
fn apply_template_patch(application: &mut Json, patch: &Json) -> Result<()> {
    let mut patch = match patch {
        Json::String(text) => parse_yaml("`templatePatch` (rendered)", text)?,
        Json::Null => Json::Null,
        _ => return Err(Error::new("`templatePatch` must be a string")),
    };
    if patch.is_null() {
        return Ok(());
    } else if !patch.is_object() {
        return Err(Error::new("`templatePatch` does not render to a mapping"));
    }
    if let Some(Json::Array(finalizers)) = patch.pointer_mut("/metadata/finalizers") {
        finalizers.extend_from_slice(items(&application["metadata"]["finalizers"]));
    }
    let project = json!({"spec": {"project": application["spec"]["project"]}});
    json_patch::merge(application, &patch);
    json_patch::merge(application, &project);
    Ok(())
}

/// Merges `overrides` into `base`, skipping nulls and empty strings. Argo CD's schema forces a generator's template to
/// include fields that it does not mean to set.
fn merge_non_empty(base: &mut Json, overrides: &Json) {
    match overrides {
        Json::Object(fields) if base.is_object() => {
            fields.iter().for_each(|(key, inner)| merge_non_empty(&mut base[key], inner));
        }
        _ if overrides.is_null() || overrides == "" => {}
        _ => base.clone_from(overrides),
    }
}

fn merged(mut base: Json, overrides: &Json) -> Json {
    json_patch::merge(&mut base, overrides);
    base
}

/// Labels and annotations are strings, though the task may give one as `true` or `3`.
fn as_strings(map: &Json) -> Json {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), scalar_text(value))).collect()
}

pub(super) fn parse_selector(definition: &Json) -> Result<LabelSelector> {
    LabelSelector::of_selector(definition).ok_or_else(|| Error::new(format!("`{definition}` is not a label selector")))
}

/// Runs the generators of one ApplicationSet. Each generator returns one set of parameters for each Application.
struct GeneratorRunner<'a> {
    environment: &'a ArgoEnvironment<'a>,
    syntax: AppSetSyntax,
    empty_generator: Mutex<Option<&'static str>>,
}

impl GeneratorRunner<'_> {
    /// `outer` holds the parameters of a matrix's first generator, which its second generator may use.
    fn generate<'a>(&'a self, generator: &'a Json, outer: &'a Json) -> BoxFuture<'a, Result<Vec<Json>>> {
        async move {
            reject_unknown_fields(generator, "generators", &[&GENERATOR_KINDS[..], &["selector"]].concat())?;
            let kind = GENERATOR_KINDS.into_iter().filter(|kind| generator.get(kind).is_some()).exactly_one();
            let kind = kind.map_err(|_| Error::new("an entry of `generators` must hold one generator"))?;
            let mut settings = generator[kind].clone();
            for field in TEMPLATED_SETTINGS {
                if let Some(value) = settings.get_mut(field).filter(|_| *outer != json!({})) {
                    *value = self.syntax.render(value, outer)?;
                }
            }
            let mut sets = match kind {
                "list" => self.list(&settings)?,
                "clusters" => self.clusters(&settings)?,
                "git" => self.git(&settings).await?,
                "plugin" => self.plugin(&settings)?,
                "matrix" => self.matrix(&settings, outer).await?,
                _ => self.merge(&settings, outer).await?,
            };
            // A selector that matches none of the task's clusters is no sign of a missing input.
            let lacks_input = match kind {
                "clusters" => self.environment.listed_clusters().is_empty() && sets.is_empty(),
                "git" | "plugin" => sets.is_empty(),
                _ => false,
            };
            if lacks_input {
                self.empty_generator.lock().get_or_insert(kind);
            }
            for set in sets.iter_mut().filter(|_| !settings["values"].is_null()) {
                let values = self.syntax.render(&settings["values"], &merged(outer.clone(), set))?;
                json_patch::merge(set, &self.syntax.parameters(json!({"values": values})));
            }
            if settings["flatList"] == true {
                sets = vec![json!({"clusters": sets})];
            }
            let selector = &generator["selector"];
            let labels = parse_selector(&if *outer == json!({}) {
                selector.clone()
            } else {
                self.syntax.render(selector, outer)?
            })?;
            sets.retain(|set| labels.matches(&json!({"metadata": {"labels": flatten(set)}})));
            Ok(sets)
        }
        .boxed()
    }

    fn list(&self, list: &Json) -> Result<Vec<Json>> {
        reject_unknown_fields(list, "list", &["elements", "elementsYaml", "template"])?;
        let more = parse_yaml("`elementsYaml`", text(&list["elementsYaml"]))?;
        items(&list["elements"])
            .iter()
            .chain(items(&more))
            .map(|element| self.to_parameters(element, "an element"))
            .collect()
    }

    fn to_parameters(&self, parameters: &Json, what: &str) -> Result<Json> {
        match parameters {
            Json::Object(_) => Ok(self.syntax.parameters(parameters.clone())),
            _ => Err(Error::new(format!("{what} is not a mapping"))),
        }
    }

    fn clusters(&self, settings: &Json) -> Result<Vec<Json>> {
        reject_unknown_fields(settings, "clusters", &["selector", "values", "template", "flatList"])?;
        let cluster_selector = parse_selector(&settings["selector"])?;
        // In Argo CD only registered clusters have labels, so a selector never matches the implicit local cluster. Each
        // registered cluster has the `secret-type` label.
        let clusters = if cluster_selector.matches_all() {
            self.environment.clusters()
        } else {
            self.environment.listed_clusters()
        };
        let described = clusters.iter().map(|cluster| {
            let mut labels = json!({"argocd.argoproj.io/secret-type": "cluster"});
            merge_non_empty(&mut labels, &cluster["labels"]);
            json!({"name": cluster["name"], "nameNormalized": to_dns_name(text(&cluster["name"])),
                "project": text(&cluster["project"]), "server": cluster["server"],
                "metadata": {"labels": as_strings(&labels), "annotations": as_strings(&cluster["annotations"])}})
        });
        Ok(described
            .filter(|cluster| cluster_selector.matches(cluster))
            .map(|cluster| self.syntax.parameters(cluster))
            .collect())
    }

    /// The task's `plugins` stand in for the plugin's service.
    fn plugin(&self, plugin: &Json) -> Result<Vec<Json>> {
        reject_unknown_fields(
            plugin,
            "plugin",
            &["configMapRef", "input", "values", "template", "requeueAfterSeconds"],
        )?;
        let (name, input) = (text(&plugin["configMapRef"]["name"]), &plugin["input"]["parameters"]);
        let answer = self.environment.args.list("plugins").iter().map(Value::to_json).find(|answer| {
            let mut wanted = answer["input"].as_object().into_iter().flatten();
            answer["name"] == name && wanted.all(|(key, value)| scalar_text(&input[key]) == scalar_text(value))
        });
        let answer = answer.ok_or_else(|| {
            Error::new(format!("`plugins` has no parameters for the plugin generator `{name}`"))
                .hint("runbook calls no plugin; give what it would answer in the task")
        })?;
        let echo = json!({"generator": {"input": {"parameters": input}}});
        let with_input = |set: &Json| self.to_parameters(&merged(set.clone(), &echo), "a plugin's set of parameters");
        items(&answer["parameters"]).iter().map(with_input).collect()
    }

    async fn git(&self, git: &Json) -> Result<Vec<Json>> {
        let known = [
            "repoURL",
            "revision",
            "directories",
            "files",
            "pathParamPrefix",
            "values",
            "template",
            "requeueAfterSeconds",
        ];
        reject_unknown_fields(git, "git", &known)?;
        let root = self.environment.repository_root(text(&git["repoURL"]), &scalar_text(&git["revision"])).await?;
        let selects_files = git["directories"].is_null();
        let rules = items(&git[if selects_files { "files" } else { "directories" }]).iter().map(|rule| {
            let path = text(&rule["path"]);
            let pattern = Pattern::new(path.trim_start_matches("./").trim_end_matches('/'));
            Ok::<_, Error>((
                pattern.map_err(|_| Error::new(format!("`{path}` is not a pattern")))?,
                rule["exclude"] == true,
            ))
        });
        let rules: Vec<_> = rules.try_collect()?;
        // In a pattern for files, Argo CD's `*` also matches `/`.
        let options = MatchOptions { require_literal_separator: !selects_files, ..MatchOptions::new() };
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.file_type().is_file() || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut sets = Vec::new();
        for entry in walkdir::WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_visible)
        {
            let entry = entry.map_err(|cause| Error::new(format!("cannot read the repository: {cause}")))?;
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            let matching_rules = rules.iter().filter(|(pattern, _)| pattern.matches_path_with(path, options));
            if matching_rules.map(|(_, excludes)| *excludes).max() != Some(false)
                || entry.file_type().is_dir() == selects_files
            {
                continue;
            }
            let path_fields = self.path_parameters(path, selects_files, text(&git["pathParamPrefix"]));
            let content = if selects_files {
                read_yaml(&self.environment.context.controller().read_source(entry.path())?)?
            } else {
                Json::Null
            };
            let contents = match content {
                Json::Array(several) => several,
                Json::Null => vec![json!({})],
                one => vec![one],
            };
            for content in contents {
                sets.push(merged(self.to_parameters(&content, &format!("`{}`", path.display()))?, &path_fields));
            }
        }
        Ok(sets)
    }

    /// The parameters that the Git generator derives from the path of a file or a directory.
    fn path_parameters(&self, path: &Path, is_file: bool, prefix: &str) -> Json {
        let basename = |path: &Path| path.file_name().map_or(".".into(), |name| name.to_string_lossy().into_owned());
        let directory = path.parent().filter(|_| is_file).unwrap_or(path);
        let full_path = Some(directory.to_string_lossy()).filter(|name| !name.is_empty()).unwrap_or(".".into());
        let mut fields =
            json!({"basename": basename(directory), "basenameNormalized": to_dns_name(&basename(directory))});
        if is_file {
            fields = merged(
                fields,
                &json!({"filename": basename(path), "filenameNormalized": to_dns_name(&basename(path))}),
            );
        }
        let parameters = match self.syntax {
            AppSetSyntax::Go(_) => {
                json!({"path": merged(fields, &json!({"path": full_path, "segments": full_path.split('/').collect_vec()}))})
            }
            AppSetSyntax::Flat => {
                let segments =
                    full_path.split('/').enumerate().map(|(index, segment)| (format!("path[{index}]"), segment));
                merged(flatten(&json!({"path": fields})), &segments.chain([("path".into(), &*full_path)]).collect())
            }
        };
        if prefix.is_empty() { parameters } else { self.syntax.parameters(json!({prefix: parameters})) }
    }

    async fn matrix(&self, matrix: &Json, outer: &Json) -> Result<Vec<Json>> {
        reject_unknown_fields(matrix, "matrix", &["generators", "template"])?;
        let [first, second] = items(&matrix["generators"]) else {
            return Err(Error::new("a matrix takes two generators"));
        };
        let mut sets = Vec::new();
        for row in self.generate(first, outer).await? {
            for column in self.generate(second, &merged(outer.clone(), &row)).await? {
                let mut fields = row.as_object().into_iter().flatten().filter(|_| self.syntax == AppSetSyntax::Flat);
                if let Some((key, _)) = fields.find(|(key, value)| column.get(key).is_some_and(|other| other != *value))
                {
                    return Err(Error::new(format!("both generators of a matrix give `{key}`, with different values")));
                }
                sets.push(merged(column, &row));
            }
        }
        Ok(sets)
    }

    async fn merge(&self, merge: &Json, outer: &Json) -> Result<Vec<Json>> {
        reject_unknown_fields(merge, "merge", &["generators", "mergeKeys", "template"])?;
        let keys = items(&merge["mergeKeys"]);
        let generators = items(&merge["generators"]);
        let identity = |set: &Json| keys.iter().map(|key| scalar_text(&flatten(set)[text(key)])).collect_vec();
        let ([base, later @ ..], [_, ..]) = (generators, keys) else {
            return Err(unsupported("merge").hint("it needs `generators` and `mergeKeys`"));
        };
        let mut sets = self.generate(base, outer).await?;
        // The later generators only override, so they remove no application if they find nothing.
        let empty_generator = *self.empty_generator.lock();
        for generator in later {
            let overrides = self.generate(generator, outer).await?;
            *self.empty_generator.lock() = empty_generator;
            if let Some(twice) = overrides.iter().map(identity).duplicates().next() {
                return Err(Error::new(format!("a generator of a merge gives `{}` twice", twice.join(", "))));
            }
            for set in &mut sets {
                let merge_key = identity(set);
                overrides
                    .iter()
                    .filter(|candidate| identity(candidate) == merge_key)
                    .for_each(|candidate| json_patch::merge(set, candidate));
            }
        }
        Ok(sets)
    }
}
