//! Helm charts, rendered with `helm template` for what the cluster really serves.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::program::unwritable;
use super::{Job, Rendered};
use crate::cluster::helm::{HelmCli, HelmCommand, SetFlag, copy_chart, parse_set_values};
use crate::cluster::{Json, items, text};
use crate::contract::Args;
use crate::controller::files_under;
use crate::map;
use crate::modules::k8s::environment;
use crate::modules::k8s::helm::prepare;
use crate::modules::k8s::manifests::{Document, documents_in};
use crate::modules::k8s::options::filled;
use crate::text::is_in_range;
use crate::value::{Error, Result, SourceText, Value};

impl Job<'_> {
    fn helm(&self) -> Result<HelmCli> {
        HelmCli::new("helm", environment(self.context), self.context.controller().working_directory.clone())
    }

    pub(super) async fn remote_chart(&self, chart: &str) -> Result<Rendered> {
        let (mut helm, option) = (self.helm()?, |name| filled(self.options, name));
        let (chart, repository) = match option("repo").map(|url| url.trim_end_matches('/')) {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => (chart.into(), Some(url)),
            Some(registry) => (format!("oci://{}/{chart}", registry.trim_start_matches("oci://")), None),
            None => (chart.to_owned(), None),
        };
        let login = Args::unchecked(map! {
            "chart_ref" => chart.as_str(),
            "repo_url" => repository,
            "repo_username" => option("repo_username"),
            "repo_password" => option("repo_password"),
        });
        let source = prepare(&mut helm, &login, self.context).await?;
        let pulled = helm.private_path("pulled");
        let pull = HelmCommand::new(&["pull"])
            .operand(source.chart.unwrap_or(chart))
            .options("repo", source.repository)
            .options("version", option("revision"))
            .switch("plain-http", self.options.flag("plain_http"))
            .switch("untar", true)
            .option("untardir", pulled.display());
        helm.run(&pull).await?;
        let metadata = files_under(&pulled, 2).into_iter().find(|file| file.ends_with("Chart.yaml"));
        let metadata = metadata.ok_or_else(|| Error::new("what Helm pulled has no `Chart.yaml`"))?;
        let revision = self.context.controller().load(&metadata)?.get("version").map(Value::to_string);
        let folder = metadata.parent().unwrap_or(&pulled);
        Ok(Rendered { documents: self.template(&helm, folder, folder).await?, revision: revision.unwrap_or_default() })
    }

    pub(super) async fn local_chart(&self, folder: &Path) -> Result<Vec<Document>> {
        let helm = self.helm()?;
        self.template(&helm, &self.with_dependencies(&helm, folder).await?, folder).await
    }

    /// The chart, or if it lacks a dependency, a copy that has them all in the versions of its lock file.
    async fn with_dependencies(&self, helm: &HelmCli, folder: &Path) -> Result<PathBuf> {
        let load = |file: PathBuf| match file.is_file() {
            true => self.context.controller().load(&file).map(|it| it.to_json()),
            false => Ok(Json::Null),
        };
        let (declaration, lock) = match folder.join("requirements.yaml").is_file() {
            true => ("requirements.yaml", "requirements.lock"),
            false => ("Chart.yaml", "Chart.lock"),
        };
        let archives = files_under(&folder.join("charts"), 1);
        let is_there = |dependency: &Json| {
            let name = text(&dependency["name"]);
            let is_its = |file: &PathBuf| {
                let version = file.file_name().and_then(|it| it.to_str()?.strip_prefix(name)?.strip_prefix('-'));
                version
                    .and_then(|it| it.strip_suffix(".tgz"))
                    .is_some_and(|it| is_in_range(it, text(&dependency["version"])))
            };
            folder.join("charts").join(name).is_dir() || archives.iter().any(is_its)
        };
        if items(&load(folder.join(declaration))?["dependencies"]).iter().all(is_there) {
            return Ok(folder.into());
        }
        let copy = helm.private_path("chart");
        copy_chart(folder, &copy)?;
        // `helm dependency build` would heed the lock, but only for repositories that were added beforehand.
        let (mut declared, locked) = (load(copy.join(declaration))?, load(folder.join(lock))?);
        let dependencies = declared.get_mut("dependencies").and_then(Json::as_array_mut).into_iter().flatten();
        let pairs = dependencies.zip(items(&locked["dependencies"])).filter(|(one, pin)| {
            one["name"] == pin["name"] && is_in_range(text(&pin["version"]), text(&one["version"]))
        });
        if pairs.map(|(dependency, pin)| json_patch::merge(dependency, &json!({"version": pin["version"]}))).count() > 0
        {
            std::fs::write(copy.join(declaration), declared.to_string()).map_err(unwritable)?;
        }
        let update = HelmCommand::new(&["dependency", "update"]).switch("plain-http", self.options.flag("plain_http"));
        helm.run(&update.operand(copy.display())).await?;
        Ok(copy)
    }

    /// `home` is where files of values are looked for.
    async fn template(&self, helm: &HelmCli, chart: &Path, home: &Path) -> Result<Vec<Document>> {
        let (version, apis) = tokio::try_join!(self.cluster.server_version(), self.cluster.apis())?;
        let served = apis.as_object().into_iter().flatten().flat_map(|(version, kinds)| {
            let kinds = kinds.as_object().into_iter().flatten().map(move |(kind, _)| format!("{version}/{kind}"));
            kinds.chain([version.clone()])
        });
        let supposed = self.cluster.simulated_resources().into_iter();
        let served = served.chain(supposed.flat_map(|it| [format!("{}/{}", it.api_version, it.kind), it.api_version]));
        let mut call = HelmCommand::new(&["template"])
            .operand(filled(self.options, "release_name").unwrap_or(self.app.required_text("name")))
            .operand(chart.display())
            .option("namespace", self.app.required_text("namespace"))
            .option("kube-version", text(&version["gitVersion"]))
            .option("api-versions", served.into_iter().join(","))
            .switch("include-crds", !self.options.flag("skip_crds"));
        let mut below = json!({});
        for (number, name) in self.options.texts("values_files").iter().enumerate() {
            let file = match self.find(name, Some(home)) {
                Err(_) if self.options.flag("skip_missing_values_files") => continue,
                found => found.map_err(|error| error.at(self.options.location("values_files")))?,
            };
            // It may be encrypted, and Helm has its own reading of YAML.
            let source = self.context.controller().read_source(&file)?;
            call = call.option("values", helm.write_private(&format!("values-{number}.yaml"), &source.text)?.display());
            json_patch::merge(
                &mut below,
                &serde_yaml::from_str::<Option<Json>>(&source.text).ok().flatten().unwrap_or(json!({})),
            );
        }
        let values = self.options.get("values").map_or(json!({}), Value::to_json);
        json_patch::merge(&mut below, &values);
        let lines = [(SetFlag::Typed, "set"), (SetFlag::Text, "set_string")]
            .map(|(kind, option)| self.options.texts(option).into_iter().map(move |line| (kind, line)));
        let no_file = |_: &str| Err(Error::new("a setting cannot name a file"));
        let settings = parse_set_values(&lines.into_iter().flatten().collect_vec(), &below, &no_file)?;
        let output = helm
            .run(&call.values(values).set_values(settings))
            .await
            .map_err(|failure| Error::new(&failure.message))?;
        documents_in(&SourceText::new(format!("{} (rendered)", home.display()), output.stdout))
    }
}
