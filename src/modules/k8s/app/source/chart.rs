//! Helm charts as sources: fetches a chart and its dependencies, and turns the source's options into Helm's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::chart_content::ChartContent;
use super::cluster_view::{Capabilities, ClusterView};
use super::helm_template::{HelmTemplate, RenderedChart};
use super::program::temporary_file_error;
use super::{RenderedSource, SourceRenderer};
use crate::cluster::helm::{HelmCli, HelmCommand, SetFlag, copy_chart, parse_set_values};
use crate::cluster::{Json, items, text};
use crate::contract::Args;
use crate::controller::files_under;
use crate::map;
use crate::modules::k8s::app::record::ApplySet;
use crate::modules::k8s::decryption::decrypt_values;
use crate::modules::k8s::helm::prepare_chart;
use crate::modules::k8s::task_environment;
use crate::text::is_in_range;
use crate::value::{Error, Result, Value, vault, yaml};

impl SourceRenderer<'_> {
    fn helm(&self) -> Result<HelmCli> {
        HelmCli::new("helm", task_environment(self.context), self.context.controller().working_directory.clone())
    }

    pub(super) async fn render_remote_chart(&self, chart: &str) -> Result<RenderedSource> {
        let mut helm = self.helm()?;
        let option = |name| self.options.non_empty_text(name);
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
            "pass_credentials" => self.options.flag("pass_credentials"),
        });
        let source = prepare_chart(&mut helm, &chart_args, self.context).await?;
        let pulled = helm.private_path("pulled");
        let pull = HelmCommand::new(&["pull"])
            .operand(source.chart.unwrap_or(chart))
            .options("repo", source.repository)
            .options("version", option("revision"))
            .switch("plain-http", self.options.flag("plain_http"))
            .switch("pass-credentials", self.options.flag("pass_credentials"))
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

    /// Returns `chart`, or a private copy of it in which the `encrypted` files are decrypted.
    fn with_decrypted_files(&self, helm: &HelmCli, chart: &Path, encrypted: &[PathBuf]) -> Result<PathBuf> {
        let mut decrypted = Vec::new();
        for file in encrypted {
            let (path, is_template) = (chart.join(file), file.iter().any(|part| part == "templates"));
            // A manifest that SOPS has encrypted is decrypted once it is rendered, so its values are no templates.
            let is_vault = || std::fs::read(&path).is_ok_and(|content| vault::is_encrypted(&content));
            if is_template && !self.decryptor.note_file(&path) && !is_vault() {
                continue;
            }
            match self.decryptor.read(&path) {
                Ok(plain) => decrypted.push((file, plain)),
                Err(error) if file.ends_with("values.yaml") || is_template => return Err(error),
                // The file may be for another environment. If the chart does use it, its cipher text is refused.
                Err(_) => {}
            }
        }
        if decrypted.is_empty() {
            return Ok(chart.into());
        }
        let copy = helm.private_path("decrypted");
        copy_chart(chart, &copy)?;
        for (file, plain) in decrypted {
            std::fs::write(copy.join(file), plain).map_err(temporary_file_error)?;
        }
        Ok(copy)
    }

    /// Adds the source's values to `call`. Also returns them merged, and what a saved plan binds of them.
    fn with_values(
        &self,
        helm: &HelmCli,
        mut call: HelmCommand,
        files: &[PathBuf],
    ) -> Result<(HelmCommand, Json, [Json; 2])> {
        let (mut lower_layers, mut layers) = (json!({}), Vec::new());
        for (number, file) in files.iter().enumerate() {
            // Helm gets a private copy of the file's text, because the file may be encrypted, and because Helm parses
            // YAML in its own way.
            let stored = self.context.controller().read_source(file)?;
            let source = self.decryptor.decrypt_source(stored.clone())?;
            let mut documents: Json =
                yaml::load_as_kubectl(&source).unwrap_or_default().iter().map(Value::to_json).collect();
            let decrypted = decrypt_values(&mut documents, self.context);
            let has_vault_values = decrypted.map_err(|error| error.context(format!("`{}`", file.display())))?;
            let content = if has_vault_values { items(&documents).iter().join("\n---\n") } else { source.text.clone() };
            call = call.option("values", helm.write_private(&format!("values-{number}.yaml"), &content)?.display());
            if stored.is_confidential {
                self.context.secrets().add_all(&(&documents).into());
            }
            for layer in items(&documents).iter().filter(|layer| layer.is_object()) {
                json_patch::merge(&mut lower_layers, layer);
                layers.push(layer.clone());
            }
        }
        let mut values = self.options.get("values").map_or(json!({}), Value::to_json);
        decrypt_values(&mut values, self.context).map_err(|error| error.at(self.options.location("values")))?;
        json_patch::merge(&mut lower_layers, &values);
        let lines = [(SetFlag::Typed, "set"), (SetFlag::Text, "set_string")]
            .map(|(kind, option)| self.options.texts(option).into_iter().map(move |line| (kind, line)));
        let no_file = |_: &str| Err(Error::new("a setting cannot name a file"));
        let settings = parse_set_values(&lines.into_iter().flatten().collect_vec(), &lower_layers, &no_file)?;
        let call = call.values(values).set_values(settings);
        let merged = call.merged_values(layers);
        Ok((call, merged, [lower_layers, json!(["set", "set_string"].map(|option| self.options.texts(option)))]))
    }

    /// Runs `helm template` on `chart`. Values files are looked for in `chart_directory` first.
    async fn run_helm_template(
        &self,
        mut helm: HelmCli,
        chart: &Path,
        chart_directory: &Path,
    ) -> Result<RenderedSource> {
        let option = |name| self.options.non_empty_text(name);
        let release = option("release_name").unwrap_or(self.app.required_text("name"));
        let files = self.find_values_files(chart_directory)?;
        let mut content = tokio::task::block_in_place(|| ChartContent::read(chart))?;
        content
            .encrypted_files
            .retain(|file| file.ends_with("values.yaml") || !files.contains(&chart_directory.join(file)));
        let readable = self.with_decrypted_files(&helm, chart, &content.encrypted_files)?;
        if readable != chart {
            content = tokio::task::block_in_place(|| ChartContent::read(&readable))?;
        }
        let call = HelmCommand::new(&["template"])
            .operand(release)
            .operand(readable.display())
            .option("namespace", option("release_namespace").unwrap_or(self.app.required_text("namespace")))
            .switch("skip-schema-validation", self.options.flag("skip_schema_validation"))
            .switch("include-crds", !self.options.flag("skip_crds"));
        let (call, values, bound_values) = self.with_values(&helm, call, &files)?;
        // A chart may render its values as templates.
        content.scan(values.to_string().as_bytes());
        let capabilities = Capabilities::read(self.cluster, option("kube_version"), self.options.texts("api_versions"));
        let capabilities = capabilities.await?;
        let mut view = None;
        if content.has_lookup && !self.options.flag("skip_lookups") {
            helm.set_variable("KUBECACHEDIR", &helm.private_path("discovery"));
            view = Some(ClusterView::new(self.cluster, ApplySet::from_args(self.app)?, self.context));
        }
        let template = HelmTemplate {
            helm,
            call,
            chart: readable,
            name: chart_directory.display().to_string(),
            content,
            values,
            bound_values,
            capabilities,
            view,
            is_upgrade: self.is_upgrade,
            context: self.context.clone(),
            decryptor: self.decryptor.clone(),
        };
        let rendered = RenderedChart::new(template).await?;
        Ok(RenderedSource {
            documents: rendered.documents.clone(),
            charts: vec![Arc::new(rendered)],
            releases: vec![release.into()],
            ..RenderedSource::default()
        })
    }
}
