//! Renders a HelmRelease's chart, and tells whether the release is like that already.

use super::commands::Commands;
use crate::cluster::helm::{HelmCommand, ReleaseDetails, stderr_of};
use crate::cluster::{ClusterReader, Json, text};
use crate::modules::k8s::app::Capabilities;
use crate::modules::k8s::helm::{
    ReleaseContent, ReleaseUpdate, is_difference_volatile, release_command, release_content, rendered_content,
    rendering_command,
};
use crate::value::{Error, Result};

pub(super) struct Rendering {
    pub update: ReleaseUpdate,
    /// Whether it is from `helm template`, which needs less of the cluster than a dry run, and proves less.
    pub is_preview: bool,
    /// The failure of the dry run, which CRDs that are yet to be applied may explain.
    pub obstacle: Option<Error>,
}

pub(super) fn lacks_kind(failure: &Error) -> bool {
    stderr_of(failure).contains("no matches for kind")
}

impl Commands<'_> {
    /// `cluster` has the kinds that earlier pushes of a check would add.
    pub(super) async fn render(&self, cluster: &ClusterReader) -> Result<Rendering> {
        // Helm refuses even the dry run of an upgrade while a revision is pending.
        let is_pending = self.stored.is_some_and(|(listed, _)| listed.is_pending());
        if is_pending || (self.stored.is_none() && !cluster.simulated_resources().is_empty()) {
            return Ok(Rendering { update: self.preview(cluster).await?, is_preview: true, obstacle: None });
        }
        match self.dry_run().await {
            Ok(update) => Ok(Rendering { update, is_preview: false, obstacle: None }),
            // A chart may refuse to render for a cluster that lacks an API.
            Err(failure) if lacks_kind(&failure) || stderr_of(&failure).contains("execution error") => {
                match self.preview(cluster).await {
                    Ok(update) => Ok(Rendering { update, is_preview: true, obstacle: Some(failure) }),
                    Err(_) => Err(failure),
                }
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn dry_run(&self) -> Result<ReleaseUpdate> {
        let call = self.rendering()?;
        self.update_to(self.helm.dry_run(call.clone()).await?, call)
    }

    pub(super) async fn preview(&self, cluster: &ClusterReader) -> Result<ReleaseUpdate> {
        let (release, call) = self.template(cluster, rendering_command("template", &self.options, self.helm)).await?;
        let metadata = self.helm.chart_metadata(self.helm.chart.as_deref().unwrap_or_default()).await?;
        self.update_to(release.rendered_from(&metadata, call.merged_values(Vec::new())), call)
    }

    fn update_to(&self, release: ReleaseDetails, rendering: HelmCommand) -> Result<ReleaseUpdate> {
        let before = self.stored.map(|(listed, stored)| release_content(&listed.chart, &listed.app_version, stored));
        let (before, after) = (before.transpose()?.unwrap_or_default(), rendered_content(&release)?);
        Ok(ReleaseUpdate { before, after, release, rendering, ..ReleaseUpdate::default() })
    }

    /// Runs `helm template` for the cluster's version and APIs. Returns also the command that has worked.
    async fn template(&self, cluster: &ClusterReader, call: HelmCommand) -> Result<(ReleaseDetails, HelmCommand)> {
        let capabilities = Capabilities::read(cluster, None, Vec::new()).await?;
        let call = (self.with_values(call.values(self.preserved_values()))?)
            .switch("is-upgrade", self.stored.is_some())
            .option("kube-version", &capabilities.version)
            .options("api-versions", capabilities.api_versions());
        if let Ok(release) = self.helm.dry_run(call.clone()).await {
            return Ok((release, call));
        }
        // The chart may need what its `lookup` finds.
        let call = call.option("dry-run", "server");
        Ok((self.helm.dry_run(call.clone()).await?, call))
    }

    /// The CRDs in the `crds` directories of the chart and of its enabled dependencies.
    pub(super) async fn definitions(&self, cluster: &ClusterReader) -> Result<Vec<Json>> {
        let call = release_command(&["template"], &self.options)
            .operand(self.helm.chart.as_deref().unwrap_or_default())
            .switch("skip-schema-validation", !self.settings.validates_values)
            .switch("no-hooks", true);
        let is_definition = |object: &Json| object["kind"] == "CustomResourceDefinition";
        let mut all = self.template(cluster, call.clone().switch("include-crds", true)).await?.0.documents()?;
        all.retain(is_definition);
        if !all.is_empty() {
            // Helm prints them first, and then those that are templates.
            let templates = self.template(cluster, call).await?.0.documents()?;
            all.truncate(all.len().saturating_sub(templates.into_iter().filter(is_definition).count()));
        }
        Ok(all)
    }

    /// Whether an upgrade would only repeat the deployed revision, which Flux or another version of Helm may have made.
    pub(super) async fn is_up_to_date(&self, update: &ReleaseUpdate) -> Result<bool> {
        let Some((_, stored)) = self.stored.filter(|(listed, _)| listed.status == "deployed") else { return Ok(false) };
        let (before, after) = (comparable(stored)?, comparable(&update.release)?);
        let has_same_source = before.chart == after.chart
            && before.values == after.values
            && stored.templates() == update.release.templates()
            && stored.crds() == update.release.crds();
        Ok(has_same_source
            && (before.objects == after.objects
                || is_difference_volatile(&self.options, self.context, self.helm, [&before, &after], comparable).await))
    }
}

/// The versions of Helm and of Flux differ in the order of the objects, and in whether they post-render hooks. A hook
/// follows from the templates and the values, which are compared too.
fn comparable(release: &ReleaseDetails) -> Result<ReleaseContent> {
    let mut objects = release.objects()?;
    objects.sort_by_cached_key(|object| {
        let metadata = &object["metadata"];
        [&object["kind"], &object["apiVersion"], &metadata["namespace"], &metadata["name"]]
            .map(|part| text(part).to_owned())
    });
    Ok(ReleaseContent { objects, ..rendered_content(release)? })
}
