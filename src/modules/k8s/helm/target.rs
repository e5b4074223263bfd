//! Helm as the target of a task: the releases in a cluster, or Helm's own repositories, registry credentials and
//! plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;

use super::options::{AUTH_OPTIONS, path_option};
use super::source::{self, ChartSource, KnownRepository};
use super::undo::{HelmUndo, UNDO};
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{
    HelmCli, HelmCommand, HelmConfigCopies, HelmOutput, ListedRelease, RELEASE_STATES, ReleaseDetails,
};
use crate::cluster::{self, ClusterAccess, ClusterClient, Json};
use crate::contract::{Action, ChangeDescription};
use crate::contract::{Applied, Args, Change, Context, Pool, Target, TargetRef, Transport, UndoRecord};
use crate::modules::k8s::auth::{CLUSTER_VARIABLES, auth_settings, task_environment};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The target of every Helm module. With `NEEDS_CLUSTER` it connects to a cluster. With `EDITS_SETTINGS`, check mode
/// works on a copy of Helm's configuration.
pub(crate) struct HelmTarget<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool>(HelmReader);
/// The target of the modules that manage or read releases in a cluster.
pub(crate) type ReleaseTarget = HelmTarget<true, false>;
/// The target of the modules that change Helm's repositories or registry credentials.
pub(super) type HelmConfigTarget = HelmTarget<false, true>;
/// The target of the modules that need no cluster and do not change Helm's repositories or registry credentials.
pub(super) type LocalHelm = HelmTarget<false, false>;

/// A handle to Helm that runs only commands which change neither the cluster nor the user's files.
pub(crate) struct HelmReader {
    helm: HelmCli,
    cluster: Option<cluster::ClusterReader>,
    /// The chart reference to pass to Helm: `chart_ref`, or its replacement from `prepare_chart`.
    pub chart: Option<String>,
    /// The repository URL to pass along with `chart`.
    pub repository: Option<String>,
    pub post_renderer: Option<String>,
}

impl<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool> Target for HelmTarget<NEEDS_CLUSTER, EDITS_SETTINGS> {
    type Reader = HelmReader;
    type Operation = HelmCommand;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        if !matches!(Transport::of(context)?, Transport::Local | Transport::NetworkCli) {
            return Err(Error::of_kind(
                ErrorKind::Unsupported,
                format!("runbook cannot yet run Helm on the remote host `{}`", context.host),
            )
            .hint("to run it on this machine, add `delegate_to: localhost` or `connection: local`"));
        }
        let directory = context.scope.search_path().last().map_or(Path::new("."), PathBuf::as_path);
        let program = path_option(args, "binary_path", context).unwrap_or_else(|| "helm".into());
        let helm = HelmCli::new(&program, task_environment(context), context.controller().absolute(directory));
        let mut helm = helm.map_err(|error| error.at(args.location("binary_path")))?;
        let mut cluster = None;
        if NEEDS_CLUSTER {
            let access = resolve_access(args, context)?;
            helm.use_cluster(&access)?;
            // The server's warnings are dropped, because Helm prints them itself.
            cluster = Some(cluster::ClusterReader::live(&ClusterClient::new(access), Arc::new(drop)));
        } else if ["kubeconfig", "context", "api_key"].iter().any(|name| args.get(name).is_some()) {
            // Only a plugin could use the cluster here, so a cluster that does not exist yet does not fail the task.
            if let Ok(access) = resolve_access(args, context) {
                helm.use_cluster(&access)?;
            }
        }
        if context.check_mode {
            let will_write = EDITS_SETTINGS || args.flag("update_repo_cache") || args.flag("dependency_update");
            context.run.pool::<HelmConfigCopies>().attach(&mut helm, will_write).await?;
        }
        let ChartSource { chart, repository } = source::prepare_chart(&mut helm, args, context).await?;
        let post_renderer = match path_option(args, "post_renderer", context) {
            Some(program) => Some(helm.post_renderer(&program).await?),
            None => None,
        };
        Ok(Self(HelmReader { helm, cluster, chart, repository, post_renderer }))
    }

    fn reader(&self) -> &HelmReader {
        &self.0
    }

    async fn apply(&self, change: &Change<HelmCommand>) -> Result<Applied> {
        Ok(Applied { stored: self.0.helm.run(&change.operation).await?.result_fields().into(), ..Applied::default() })
    }

    async fn undo_record(
        &self,
        change: &Change<HelmCommand>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let Some(undo) = change.undo.clone() else { return Ok(None) };
        let before =
            self.0.find_task_release(args, RELEASE_STATES).await?.filter(|listed| listed.status != "uninstalled");
        let state = HelmUndo {
            server: change.subject.target.clone(),
            name: args.required_text("release_name").into(),
            namespace: args.required_text("release_namespace").into(),
            revision: before.and_then(|listed| listed.revision.parse().ok()).unwrap_or(0),
            undo,
        };
        Ok(Some(UNDO.record(TargetRef::new(args, context, AUTH_OPTIONS, CLUSTER_VARIABLES)?, json!(state))))
    }

    fn identity(&self, _: &Context) -> Result<Json> {
        Ok(self.0.cluster.as_ref().map(cluster::ClusterReader::server).into())
    }

    fn action(_: &Change<HelmCommand>) -> Action {
        Action::Update
    }

    fn describe(&self, change: &Change<HelmCommand>, _: &Context) -> Result<ChangeDescription> {
        Ok(ChangeDescription { before: Json::Null, write: json!(change.operation.value_layers()) })
    }

    async fn simulate(&self, change: &Change<HelmCommand>) -> Result<Applied> {
        // An error is ignored, because an earlier task may not have started the repository's server yet. A later task
        // that needs the repository reports the problem.
        self.0.helm.simulate(&change.operation).await.ok();
        Ok(Applied { stored: self.0.result_if_not_run(&change.operation).into(), ..Applied::default() })
    }
}

impl Pool for HelmConfigCopies {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.clear())
    }
}

/// Resolves the cluster's connection settings as the `k8s` modules do, and fills the gaps from the `HELM_KUBE*`
/// variables.
fn resolve_access(args: &Args, context: &Context) -> Result<ClusterAccess> {
    let mut settings = auth_settings(args, context)?;
    settings.context = settings.context.or_else(|| context.env("HELM_KUBECONTEXT"));
    settings.host = settings.host.or_else(|| context.env("HELM_KUBEAPISERVER"));
    settings.token = settings.token.or_else(|| context.env("HELM_KUBETOKEN"));
    settings.ca_cert =
        settings.ca_cert.or_else(|| Some(context.controller().absolute(context.env("HELM_KUBECAFILE")?)));
    let is_insecure = context.env("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").and_then(|text| Value::from(text).to_boolean());
    settings.validate_certs = settings.validate_certs.or(is_insecure.map(|is_insecure| !is_insecure));
    settings.resolve(context.controller())
}

impl HelmReader {
    pub(crate) fn directory(&self) -> &Path {
        self.helm.directory()
    }

    pub(crate) fn cluster(&self) -> Option<&cluster::ClusterReader> {
        self.cluster.as_ref()
    }

    pub(crate) async fn is_helm_4(&self) -> Result<bool> {
        self.helm.is_v4_or_later().await
    }

    /// Fails if one of `options` is set and this is Helm 3.
    pub(crate) async fn require_helm_4(&self, args: &Args, options: &[&str]) -> Result<()> {
        match options.iter().find(|name| args.get(name).is_some_and(Value::is_truthy)) {
            Some(name) if !self.is_helm_4().await? => {
                Err(Error::new(format!("`{name}` needs Helm 4, and this is Helm 3")).at(args.location(name)))
            }
            _ => Ok(()),
        }
    }

    /// The result fields for a command that is not run.
    pub(crate) fn result_if_not_run(&self, call: &HelmCommand) -> Map {
        HelmOutput { command: self.helm.display_command(call), ..HelmOutput::default() }.result_fields()
    }

    /// Reads the release that the task names, with its content, if it is in one of `states`.
    pub(crate) async fn release(
        &self,
        args: &Args,
        states: &[&str],
    ) -> Result<Option<(ListedRelease, ReleaseDetails)>> {
        let Some(listed) = self.find_task_release(args, states).await? else { return Ok(None) };
        let release = self.read_revision(&listed).await?;
        Ok(Some((listed, release)))
    }

    async fn find_task_release(&self, args: &Args, states: &[&str]) -> Result<Option<ListedRelease>> {
        self.find_release(args.required_text("release_name"), args.required_text("release_namespace"), states).await
    }

    pub(crate) async fn find_release(
        &self,
        name: &str,
        namespace: &str,
        states: &[&str],
    ) -> Result<Option<ListedRelease>> {
        self.helm.find_release(name, namespace, states).await
    }

    pub(crate) async fn read_revision(&self, listed: &ListedRelease) -> Result<ReleaseDetails> {
        match (self.helm.release(listed).await, &self.cluster) {
            // Helm 4 also looks up the release's objects, so it fails if the CRD of one has been deleted.
            (Err(failure), Some(cluster)) if stderr_of(&failure).contains("no matches for kind") => {
                listed.read_with_chart(cluster).await.ok_or(failure)
            }
            (result, _) => result,
        }
    }

    /// A release's values, merged with its chart's defaults.
    pub(crate) async fn all_values(&self, listed: &ListedRelease) -> Result<Json> {
        self.helm.run_json(listed.command(&["get", "values"]).switch("all", true)).await
    }

    /// Runs an install or an upgrade as a server-side dry run, and returns the release that it would store.
    pub(crate) async fn dry_run(&self, call: HelmCommand) -> Result<ReleaseDetails> {
        self.helm.run_json(call.option("dry-run", "server")).await
    }

    pub(crate) async fn template(
        &self,
        complete: impl FnOnce(HelmCommand) -> Result<HelmCommand>,
    ) -> Result<HelmOutput> {
        self.helm.run(&complete(HelmCommand::new(&["template"]))?).await
    }

    /// Runs `pull` into a temporary directory, and returns that directory.
    pub(crate) async fn pull_to_temporary_directory(&self, pull: HelmCommand) -> Result<PathBuf> {
        let directory = self.helm.private_path("pulled");
        std::fs::create_dir(&directory)
            .map_err(|cause| Error::new(format!("cannot create a temporary directory: {cause}")))?;
        self.helm.run(&pull.option("destination", directory.display())).await?;
        Ok(directory)
    }

    pub(crate) async fn repositories(&self) -> Result<Vec<KnownRepository>> {
        source::list_repositories(&self.helm).await
    }

    pub(crate) async fn registry_credentials(&self) -> Result<Json> {
        self.helm.registry_config().await
    }

    pub(crate) async fn list_plugins(&self) -> Result<HelmOutput> {
        self.helm.run(&HelmCommand::new(&["plugin", "list"])).await
    }

    pub(crate) async fn env_path(&self, name: &str) -> Result<PathBuf> {
        self.helm.env_path(name).await
    }
}
