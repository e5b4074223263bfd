//! Helm charts as sources. They are rendered with `helm template`, for the version and the APIs of the real cluster.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::program::temporary_file_error;
use super::{RenderedSource, SourceRenderer};
use crate::cluster::helm::{HelmCli, HelmCommand, SetFlag, copy_chart, parse_set_values, stand_in_layer};
use crate::cluster::{Json, items, text};
use crate::contract::Args;
use crate::controller::{Secrets, files_under};
use crate::map;
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::helm::prepare_chart;
use crate::modules::k8s::manifests::parse_documents;
use crate::modules::k8s::options::non_empty_text;
use crate::modules::k8s::random_fields::random_fields;
use crate::modules::k8s::task_environment;
use crate::text::is_in_range;
use crate::value::{Error, Result, SourceText, Value};

impl SourceRenderer<'_> {
    fn helm(&self) -> Result<HelmCli> {
        HelmCli::new("helm", task_environment(self.context), self.context.controller().working_directory.clone())
    }

    pub(super) async fn render_remote_chart(&self, chart: &str) -> Result<RenderedSource> {
        let mut helm = self.helm()?;
        let option = |name| non_empty_text(self.options, name);
        let (chart, repository) = match option("repo").map(|url| url.trim_end_matches('/')) {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => (chart.into(), Some(url)),
            Some(registry) => (format!("oci://{}/{chart}", registry.trim_start_matches("oci://")), None),
            None => (chart.to_owned(), None),
        };
        let chart_args = Args::unchecked(map! {
            "chart_ref" => chart.as_str(),
            "repo_url" => repository,
            "repo_username" => option("repo_username"),
            "repo_password" => option("repo_password"),
        });
        let source = prepare_chart(&mut helm, &chart_args, self.context).await?;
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
        let directory = metadata.parent().unwrap_or(&pulled);
        let rendered = self.run_helm_template(helm, directory, directory).await?;
        Ok(RenderedSource { revision: revision.unwrap_or_default(), ..rendered })
    }

    pub(super) async fn render_local_chart(&self, directory: &Path) -> Result<RenderedSource> {
        let helm = self.helm()?;
        let chart = self.with_dependencies(&helm, directory).await?;
        self.run_helm_template(helm, &chart, directory).await
    }

    /// Returns the chart's directory if it has all its dependencies. Otherwise returns a copy into which they have been
    /// fetched, in the versions of the chart's lock file.
    async fn with_dependencies(&self, helm: &HelmCli, directory: &Path) -> Result<PathBuf> {
        let load = |file: PathBuf| {
            if file.is_file() {
                self.context.controller().load(&file).map(|value| value.to_json())
            } else {
                Ok(Json::Null)
            }
        };
        let (declaration, lock) = if directory.join("requirements.yaml").is_file() {
            ("requirements.yaml", "requirements.lock")
        } else {
            ("Chart.yaml", "Chart.lock")
        };
        let archives = files_under(&directory.join("charts"), 1);
        let is_present = |dependency: &Json| {
            let name = text(&dependency["name"]);
            let is_matching_archive = |file: &PathBuf| {
                let version =
                    file.file_name().and_then(|file_name| file_name.to_str()?.strip_prefix(name)?.strip_prefix('-'));
                version
                    .and_then(|rest| rest.strip_suffix(".tgz"))
                    .is_some_and(|version| is_in_range(version, text(&dependency["version"])))
            };
            directory.join("charts").join(name).is_dir() || archives.iter().any(is_matching_archive)
        };
        if items(&load(directory.join(declaration))?["dependencies"]).iter().all(is_present) {
            return Ok(directory.into());
        }
        let copy = helm.private_path("chart");
        copy_chart(directory, &copy)?;
        // The locked versions are written into the copy's dependency list. `helm dependency build` would use the lock
        // file, but it works only with repositories that were added beforehand.
        let mut declared = load(copy.join(declaration))?;
        let locked = load(directory.join(lock))?;
        let dependencies = declared.get_mut("dependencies").and_then(Json::as_array_mut).into_iter().flatten();
        let pairs = dependencies.zip(items(&locked["dependencies"])).filter(|(dependency, pin)| {
            dependency["name"] == pin["name"] && is_in_range(text(&pin["version"]), text(&dependency["version"]))
        });
        if pairs.map(|(dependency, pin)| json_patch::merge(dependency, &json!({"version": pin["version"]}))).count() > 0
        {
            std::fs::write(copy.join(declaration), declared.to_string()).map_err(temporary_file_error)?;
        }
        let update = HelmCommand::new(&["dependency", "update"]).switch("plain-http", self.options.flag("plain_http"));
        helm.run(&update.operand(copy.display())).await?;
        Ok(copy)
    }

    /// Runs `helm template` on `chart`. Values files are looked for in `chart_directory` first.
    async fn run_helm_template(&self, helm: HelmCli, chart: &Path, chart_directory: &Path) -> Result<RenderedSource> {
        let (version, apis) = tokio::try_join!(self.cluster.server_version(), self.cluster.apis())?;
        let served = apis.as_object().into_iter().flatten().flat_map(|(version, kinds)| {
            let kinds = kinds.as_object().into_iter().flatten().map(move |(kind, _)| format!("{version}/{kind}"));
            kinds.chain([version.clone()])
        });
        let simulated = self.cluster.simulated_resources().into_iter();
        let served =
            served
                .chain(simulated.flat_map(|resource| {
                    [format!("{}/{}", resource.api_version, resource.kind), resource.api_version]
                }));
        let mut call = HelmCommand::new(&["template"])
            .operand(non_empty_text(self.options, "release_name").unwrap_or(self.app.required_text("name")))
            .operand(chart.display())
            .option("namespace", self.app.required_text("namespace"))
            .option("kube-version", text(&version["gitVersion"]))
            .option("api-versions", served.into_iter().join(","))
            .switch("include-crds", !self.options.flag("skip_crds"));
        let (mut lower_layers, mut files) = (json!({}), Vec::new());
        for (number, name) in self.options.texts("values_files").iter().enumerate() {
            let file = match self.find_file(name, Some(chart_directory)) {
                Err(_) if self.options.flag("skip_missing_values_files") => continue,
                found => found.map_err(|error| error.at(self.options.location("values_files")))?,
            };
            // Helm gets a private copy of the file's text, because the file may be encrypted, and because Helm parses
            // YAML in its own way.
            let source = self.context.controller().read_source(&file)?;
            call = call.option("values", helm.write_private(&format!("values-{number}.yaml"), &source.text)?.display());
            let layer = serde_yaml::from_str::<Option<Json>>(&source.text).ok().flatten().unwrap_or(json!({}));
            if source.is_confidential {
                self.context.secrets().add_all(&(&layer).into());
            }
            json_patch::merge(&mut lower_layers, &layer);
            files.push(layer);
        }
        let values = self.options.get("values").map_or(json!({}), Value::to_json);
        json_patch::merge(&mut lower_layers, &values);
        let lines = [(SetFlag::Typed, "set"), (SetFlag::Text, "set_string")]
            .map(|(kind, option)| self.options.texts(option).into_iter().map(move |line| (kind, line)));
        let no_file = |_: &str| Err(Error::new("a setting cannot name a file"));
        let settings = parse_set_values(&lines.into_iter().flatten().collect_vec(), &lower_layers, &no_file)?;
        let call = call.values(values).set_values(settings);
        let render = async || {
            let output = helm.run(&call).await.map_err(|failure| Error::new(&failure.message))?;
            parse_documents(&SourceText::new(format!("{} (rendered)", chart_directory.display()), output.stdout))
        };
        let is_bound = self.context.binding.is_some();
        // A saved plan cannot bind a random value, so it binds what the value is rendered from.
        let (mut documents, again) =
            if is_bound { tokio::try_join!(render(), render())? } else { (render().await?, Vec::new()) };
        for (document, again) in documents.iter_mut().zip(&again) {
            document.volatile.pointers = random_fields(&document.body, &again.body);
        }
        let random = documents.iter_mut().filter(|document| !document.volatile.pointers.is_empty()).collect_vec();
        if !random.is_empty() {
            let settings = ["set", "set_string"].map(|option| self.options.texts(option));
            let source = json!([helm.digest_chart(chart).await?, lower_layers, settings]);
            for document in random {
                document.volatile.source.clone_from(&source);
            }
        }
        let values = call.merged_values(files);
        let has_secret = stand_in_layer(&values, self.context.secrets()).is_some();
        let objects = || documents.iter().map(|document| document.body.clone()).collect();
        let charts = has_secret.then(|| ChartWithSecrets { helm, call, values, objects: objects() });
        Ok(RenderedSource { documents, charts: Vec::from_iter(charts), ..RenderedSource::default() })
    }
}

/// A rendered chart whose values hold a secret, with what is needed to render it again.
pub(in crate::modules::k8s::app) struct ChartWithSecrets {
    helm: HelmCli,
    call: HelmCommand,
    values: Json,
    objects: Vec<Json>,
}

impl ChartWithSecrets {
    /// Adds to `secrets` what the chart has computed from them.
    pub(in crate::modules::k8s::app) async fn find_secrets(&self, secrets: &Secrets) -> ChartSecrets {
        let render = |call| async move {
            let documents = parse_documents(&SourceText::new("a chart", self.helm.run(&call).await?.stdout))?;
            Ok(documents.into_iter().map(|document| document.body).collect())
        };
        ChartSecrets::find(secrets, &self.call, &self.values, &self.objects, render).await
    }
}
