//! Runs `helm template`, and keeps what is needed to run it again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use super::Rendering;
use super::chart_content::ChartContent;
use super::cluster_view::{Capabilities, ClusterView, Endpoint, Visibility};
use super::program::{create_scratch_directory, temporary_file_error};
use crate::cluster::helm::{HelmCli, HelmCommand, stand_in_layer};
use crate::cluster::{ApiResource, Json};
use crate::contract::Context;
use crate::controller::Secrets;
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::decryption::Decryptor;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::value::{Error, Result, SourceText};

/// Helm puts this before each manifest, with the name of its file.
const MANIFEST_HEADER: &str = "---\n# Source: ";

/// A chart with all that it is rendered from.
pub(super) struct HelmTemplate {
    pub helm: HelmCli,
    pub call: HelmCommand,
    pub chart: PathBuf,
    /// The chart's name in errors.
    pub name: String,
    pub content: ChartContent,
    pub values: Json,
    /// The values as a saved plan binds them.
    pub bound_values: [Json; 2],
    pub capabilities: Capabilities,
    /// It is `None` if the chart has no `lookup`.
    pub view: Option<ClusterView>,
    pub is_upgrade: bool,
    pub context: Context,
    pub decryptor: Decryptor,
}

impl HelmTemplate {
    async fn print(&self, call: HelmCommand, visibility: Visibility) -> Result<String> {
        let call = call
            .option("kube-version", &self.capabilities.version)
            .option("api-versions", self.capabilities.api_versions().join(","))
            .switch("is-upgrade", self.is_upgrade && visibility != Visibility::WithoutOwnObjects);
        let Some(view) = &self.view else { return self.run(&call).await };
        let endpoint = Endpoint::open().await?;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "view", "cluster": {"server": endpoint.url}}],
            "contexts": [{"name": "view", "context": {"cluster": "view"}}],
        });
        let file = format!("kubeconfig-{}", rand::random::<u64>());
        // The empty options override Helm's environment variables.
        let call = call
            .option("dry-run", "server")
            .option("kubeconfig", self.helm.write_private(&file, &kubeconfig.to_string())?.display())
            .option("kube-context", "view")
            .option("kube-apiserver", "")
            .option("kube-ca-file", "")
            .option("burst-limit", 10_000);
        tokio::select! {
            printed = self.print_without_validation(call) => printed,
            failure = view.serve(&endpoint, &self.capabilities, visibility) => Err(failure),
        }
    }

    /// With a cluster, Helm 4 refuses to print an object of an unknown kind, or one that is not its release's. It does
    /// not check what it writes to files.
    async fn print_without_validation(&self, call: HelmCommand) -> Result<String> {
        if !self.helm.is_v4_or_later().await? {
            return self.run(&call).await;
        }
        let directory = create_scratch_directory()?;
        let call = call.switch("disable-openapi-validation", true).option("output-dir", directory.path().display());
        join_written_manifests(&self.run(&call).await?)
    }

    async fn run(&self, call: &HelmCommand) -> Result<String> {
        self.helm.run(call).await.map(|output| output.stdout).map_err(|failure| Error::new(&failure.message))
    }

    fn parse(&self, printed: &str) -> Result<Vec<Document>> {
        let documents = parse_documents(&SourceText::new(format!("{} (rendered)", self.name), printed))?;
        self.decryptor.decrypt_documents(documents)
    }

    async fn render(&self, call: HelmCommand, visibility: Visibility) -> Result<Vec<Document>> {
        self.parse(&self.print(call, visibility).await?)
    }
}

/// Puts the manifests back in the order in which Helm would print them. It reports the file once for each manifest.
fn join_written_manifests(report: &str) -> Result<String> {
    let files = report.lines().filter_map(|line| line.strip_prefix("wrote ")).map(Path::new).collect_vec();
    let mut contents = HashMap::new();
    for file in files.iter().unique() {
        contents.insert(file, std::fs::read_to_string(file).map_err(temporary_file_error)?);
    }
    let mut remaining = files.iter().counts();
    let mut joined = String::new();
    for file in &files {
        let (Some(content), Some(count)) = (contents.get_mut(file), remaining.get_mut(file)) else { continue };
        *count -= 1;
        let next = content.find(&format!("\n{MANIFEST_HEADER}")).filter(|_| *count > 0);
        joined.extend(content.drain(..next.map_or(content.len(), |at| at + 1)));
    }
    Ok(joined)
}

/// A chart's first rendering.
pub(in crate::modules::k8s::app) struct RenderedChart {
    template: HelmTemplate,
    pub(super) documents: Vec<Document>,
    rendered_at: Timestamp,
}

impl RenderedChart {
    pub(super) async fn new(mut template: HelmTemplate) -> Result<Self> {
        let printed = template.print(template.call.clone(), Visibility::Everything).await?;
        let mut documents = template.parse(&printed)?;
        // Helm installs a chart's `crds` directory first, so the templates find those kinds in `Capabilities`.
        let is_in_crds = |file: &str| file.split('/').contains(&"crds") && !file.split('/').contains(&"templates");
        let manifests = printed.split(MANIFEST_HEADER).filter_map(|manifest| manifest.split_once('\n'));
        let definitions = manifests.filter(|(file, _)| is_in_crds(file)).map(|(_, body)| body).collect_vec();
        let is_new = |new: &ApiResource| {
            !template
                .capabilities
                .resources
                .iter()
                .any(|old| old.api_version == new.api_version && old.kind == new.kind)
        };
        let is_from_crds = |document: &&Document| definitions.iter().any(|body| body.contains(document.name()));
        let new_kinds = documents.iter().filter(|document| document.kind() == "CustomResourceDefinition");
        let new_kinds = new_kinds.filter(|document| ApiResource::from_crd(&document.body).any(|kind| is_new(&kind)));
        let new_kinds =
            new_kinds.filter(is_from_crds).flat_map(|document| ApiResource::from_crd(&document.body)).collect_vec();
        if !new_kinds.is_empty() {
            template.capabilities.resources.extend(new_kinds);
            documents = template.render(template.call.clone(), Visibility::Everything).await?;
        }
        Ok(Self { template, documents, rendered_at: Timestamp::now() })
    }

    pub(super) async fn render_again(&self, rendering: Rendering) -> Result<Vec<Document>> {
        let template = &self.template;
        if template.content.reads_clock {
            // A time shows as a generated value only if the two renderings are in different seconds.
            let subsecond = Timestamp::now().subsec_nanosecond().unsigned_abs();
            if rendering == Rendering::AsInstalled || Timestamp::now().as_second() == self.rendered_at.as_second() {
                tokio::time::sleep(Duration::from_secs(1).saturating_sub(Duration::from_nanos(subsecond.into()))).await;
            }
        }
        let visibility =
            if rendering == Rendering::AsInstalled { Visibility::WithoutOwnObjects } else { Visibility::Everything };
        template.render(template.call.clone(), visibility).await
    }

    pub(in crate::modules::k8s::app) fn encrypts(&self) -> bool {
        self.template.content.encrypts
    }

    pub(super) fn may_differ_from_installation(&self) -> bool {
        let HelmTemplate { is_upgrade, content, view, .. } = &self.template;
        *is_upgrade && (content.asks_if_upgrade || view.as_ref().is_some_and(ClusterView::has_shown_own_object))
    }

    pub(in crate::modules::k8s::app) fn values(&self) -> &Json {
        &self.template.values
    }

    pub(super) async fn describe(&self) -> Result<Json> {
        let HelmTemplate { helm, chart, bound_values: [values, settings], .. } = &self.template;
        Ok(json!([helm.digest_chart(chart).await?, values, settings]))
    }

    /// Adds to `secrets` what the chart has computed from them, and from the Secrets that it has looked up.
    pub(in crate::modules::k8s::app) async fn find_secrets(&self, secrets: &Secrets) -> ChartSecrets {
        let template = &self.template;
        let call = match stand_in_layer(&template.values, secrets) {
            Some(layer) => template.call.clone().with_stand_ins(layer, secrets),
            None if template.view.as_ref().is_some_and(ClusterView::has_shown_secret) => template.call.clone(),
            None => return ChartSecrets::Absent,
        };
        let bodies = |documents: &[Document]| documents.iter().map(|document| document.body.clone()).collect_vec();
        let other = template.render(call, Visibility::WithStandIns).await;
        ChartSecrets::compare(secrets, &bodies(&self.documents), other.map(|documents| bodies(&documents)))
    }
}
