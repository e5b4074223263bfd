//! From an ApplicationSet to its Applications.

use std::path::Path;

use futures::FutureExt;
use futures::future::BoxFuture;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use serde_json::json;

use super::fields::{only, plain, unsupported};
use super::template::{Dialect, flattened, normalized};
use super::world::World;
use crate::cluster::{Json, LabelSelector, items, text};
use crate::value::{Error, Result, yaml};

const KINDS: [&str; 5] = ["list", "clusters", "git", "matrix", "merge"];

pub(super) async fn applications(set: &Json, world: &World<'_>) -> Result<Vec<Json>> {
    let spec = &set["spec"];
    // The last three say what a controller does to Applications in a cluster, and none is made.
    let known = [
        "generators",
        "template",
        "goTemplate",
        "goTemplateOptions",
        "syncPolicy",
        "preservedFields",
        "ignoreApplicationDifferences",
    ];
    only(spec, "spec", &known)?;
    let generating =
        Generating { world, dialect: if spec["goTemplate"] == true { Dialect::Go } else { Dialect::Flat } };
    let mut applications = Vec::new();
    for generator in items(&spec["generators"]) {
        let mut template = spec["template"].clone();
        KINDS.iter().filter_map(|kind| generator[kind].get("template")).for_each(|own| lay_over(&mut template, own));
        for parameters in generating.generate(generator, &json!({})).await? {
            applications.push(generating.dialect.render(&template, &parameters)?);
        }
    }
    if let Some(name) = applications.iter().map(|it| text(&it["metadata"]["name"])).duplicates().next() {
        return Err(Error::new(format!("it makes several applications with the name `{name}`")));
    } else if applications.is_empty() {
        world.context.warn(format!("the ApplicationSet `{}` makes no application", text(&set["metadata"]["name"])));
    }
    Ok(applications)
}

/// Argo CD's schema makes a generator's template spell out fields that it does not mean to set.
fn lay_over(below: &mut Json, above: &Json) {
    match above {
        Json::Object(fields) if below.is_object() => {
            fields.iter().for_each(|(key, inner)| lay_over(&mut below[key], inner))
        }
        _ if above.is_null() || above == "" => {}
        _ => below.clone_from(above),
    }
}

fn merged(mut below: Json, above: &Json) -> Json {
    json_patch::merge(&mut below, above);
    below
}

fn selector(written: &Json) -> Result<LabelSelector> {
    LabelSelector::of_selector(written).ok_or_else(|| Error::new(format!("`{written}` is not a label selector")))
}

struct Generating<'a> {
    world: &'a World<'a>,
    dialect: Dialect,
}

impl Generating<'_> {
    /// `outer` holds the parameters of a matrix's first generator, which its second may use.
    fn generate<'a>(&'a self, generator: &'a Json, outer: &'a Json) -> BoxFuture<'a, Result<Vec<Json>>> {
        async move {
            only(generator, "generators", &[&KINDS[..], &["selector"]].concat())?;
            let kind = KINDS.into_iter().filter(|kind| generator.get(kind).is_some()).exactly_one();
            let kind = kind.map_err(|_| Error::new("an entry of `generators` must hold one generator"))?;
            let mut settings = generator[kind].clone();
            for field in ["repoURL", "revision", "directories", "files", "selector", "elements", "elementsYaml"] {
                if let Some(value) = settings.get_mut(field).filter(|_| *outer != json!({})) {
                    *value = self.dialect.render(value, outer)?;
                }
            }
            let mut sets = match kind {
                "list" => self.list(&settings)?,
                "clusters" => self.clusters(&settings)?,
                "git" => self.git(&settings).await?,
                "matrix" => self.matrix(&settings, outer).await?,
                _ => self.merge(&settings, outer).await?,
            };
            for set in sets.iter_mut().filter(|_| !settings["values"].is_null()) {
                let values = self.dialect.render(&settings["values"], &merged(outer.clone(), set))?;
                json_patch::merge(set, &self.dialect.parameters(json!({"values": values})));
            }
            let wanted = selector(&generator["selector"])?;
            sets.retain(|set| wanted.matches(&json!({"metadata": {"labels": flattened(set)}})));
            Ok(sets)
        }
        .boxed()
    }

    fn list(&self, list: &Json) -> Result<Vec<Json>> {
        only(list, "list", &["elements", "elementsYaml", "template"])?;
        let more =
            yaml::load_data(&crate::value::SourceText::new("`elementsYaml`", text(&list["elementsYaml"])))?.to_json();
        items(&list["elements"]).iter().chain(items(&more)).map(|element| self.mapping(element, "an element")).collect()
    }

    fn mapping(&self, parameters: &Json, what: &str) -> Result<Json> {
        match parameters {
            Json::Object(_) => Ok(self.dialect.parameters(parameters.clone())),
            _ => Err(Error::new(format!("{what} is not a mapping"))),
        }
    }

    fn clusters(&self, settings: &Json) -> Result<Vec<Json>> {
        only(settings, "clusters", &["selector", "values", "template"])?;
        let wanted = selector(&settings["selector"])?;
        // In Argo CD only a registered cluster has labels, and each has this one.
        let clusters = if wanted.matches_all() { self.world.clusters() } else { self.world.listed_clusters() };
        let described = clusters.iter().map(|cluster| {
            let mut labels = json!({"argocd.argoproj.io/secret-type": "cluster"});
            lay_over(&mut labels, &cluster["labels"]);
            json!({"name": cluster["name"], "nameNormalized": normalized(text(&cluster["name"])), "project": "",
                "server": cluster["server"], "metadata": {"labels": labels, "annotations": cluster["annotations"]}})
        });
        Ok(described.filter(|it| wanted.matches(it)).map(|it| self.dialect.parameters(it)).collect())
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
        only(git, "git", &known)?;
        let top = self.world.repository(text(&git["repoURL"]), &plain(&git["revision"])).await?;
        let is_of_files = git["directories"].is_null();
        let rules = items(&git[if is_of_files { "files" } else { "directories" }]).iter().map(|rule| {
            let path = text(&rule["path"]);
            let pattern = Pattern::new(path.trim_start_matches("./").trim_end_matches('/'));
            Ok::<_, Error>((
                pattern.map_err(|_| Error::new(format!("`{path}` is not a pattern")))?,
                rule["exclude"] == true,
            ))
        });
        let rules: Vec<_> = rules.try_collect()?;
        // In a pattern for files, Argo CD's `*` spans folders.
        let options = MatchOptions { require_literal_separator: !is_of_files, ..MatchOptions::new() };
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.file_type().is_file() || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut sets = Vec::new();
        for entry in walkdir::WalkDir::new(&top).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|cause| Error::new(format!("cannot read the repository: {cause}")))?;
            let path = entry.path().strip_prefix(&top).unwrap_or(entry.path());
            let verdicts = rules.iter().filter(|(pattern, _)| pattern.matches_path_with(path, options));
            if verdicts.map(|(_, excludes)| *excludes).max() != Some(false) || entry.file_type().is_dir() == is_of_files
            {
                continue;
            }
            let about = self.about_path(path, is_of_files, text(&git["pathParamPrefix"]));
            let content = match is_of_files {
                true => yaml::load_data(&self.world.context.controller().read_source(entry.path())?)?.to_json(),
                false => Json::Null,
            };
            let contents = match content {
                Json::Array(several) => several,
                Json::Null => vec![json!({})],
                one => vec![one],
            };
            for content in contents {
                sets.push(merged(self.mapping(&content, &format!("`{}`", path.display()))?, &about));
            }
        }
        Ok(sets)
    }

    fn about_path(&self, path: &Path, is_file: bool, prefix: &str) -> Json {
        let last = |path: &Path| path.file_name().map_or(".".into(), |name| name.to_string_lossy().into_owned());
        let folder = path.parent().filter(|_| is_file).unwrap_or(path);
        let whole = Some(folder.to_string_lossy()).filter(|it| !it.is_empty()).unwrap_or(".".into());
        let mut about = json!({"basename": last(folder), "basenameNormalized": normalized(&last(folder))});
        if is_file {
            about = merged(about, &json!({"filename": last(path), "filenameNormalized": normalized(&last(path))}));
        }
        let parameters = match self.dialect {
            Dialect::Go => {
                json!({"path": merged(about, &json!({"path": whole, "segments": whole.split('/').collect_vec()}))})
            }
            Dialect::Flat => {
                let segments = whole.split('/').enumerate().map(|(at, segment)| (format!("path[{at}]"), segment));
                merged(flattened(&json!({"path": about})), &segments.chain([("path".into(), &*whole)]).collect())
            }
        };
        if prefix.is_empty() { parameters } else { self.dialect.parameters(json!({prefix: parameters})) }
    }

    async fn matrix(&self, matrix: &Json, outer: &Json) -> Result<Vec<Json>> {
        only(matrix, "matrix", &["generators", "template"])?;
        let [first, second] = items(&matrix["generators"]) else {
            return Err(Error::new("a matrix takes two generators"));
        };
        let mut sets = Vec::new();
        for row in self.generate(first, outer).await? {
            for column in self.generate(second, &merged(outer.clone(), &row)).await? {
                let mut fields = row.as_object().into_iter().flatten().filter(|_| self.dialect == Dialect::Flat);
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
        only(merge, "merge", &["generators", "mergeKeys", "template"])?;
        let (keys, generators) = (items(&merge["mergeKeys"]), items(&merge["generators"]));
        let identity = |set: &Json| keys.iter().map(|key| plain(&flattened(set)[text(key)])).collect_vec();
        let ([base, later @ ..], [_, ..]) = (generators, keys) else {
            return Err(unsupported("merge").hint("it needs `generators` and `mergeKeys`"));
        };
        let mut sets = self.generate(base, outer).await?;
        for generator in later {
            let overrides = self.generate(generator, outer).await?;
            if let Some(twice) = overrides.iter().map(identity).duplicates().next() {
                return Err(Error::new(format!("a generator of a merge gives `{}` twice", twice.join(", "))));
            }
            for set in &mut sets {
                let own = identity(set);
                overrides.iter().filter(|it| identity(it) == own).for_each(|it| json_patch::merge(set, it));
            }
        }
        Ok(sets)
    }
}
