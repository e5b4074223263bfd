//! Helm as the target of a task: the releases in a cluster, or Helm's own repositories, registry credentials and
//! plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;

use super::attempts::AttemptRunner;
use super::description::HelmSettings;
use super::operation::HelmOperation;
use super::options::{AUTH_OPTIONS, FLUX_STORAGE, KUSTOMIZATIONS, POST_RENDER_HOOKS, path_option};
use super::source::{self, ChartSource, KnownRepository};
use super::undo::{HelmUndo, UNDO, unrecoverable_loss};
use crate::cluster::helm::{
    HelmCli, HelmCommand, HelmConfigCopies, HelmOutput, HelmProcess, ListedRelease, PostRenderer, ReleaseDetails,
    ReleaseStorage, StoredRevision,
};
use crate::cluster::helm::{parse_manifest, stderr_of};
use crate::cluster::{self, ClusterAccess, ClusterClient, ClusterWriter, Json, ObjectAddress, items};
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, Journaling, Pool, SideEffects,
    Target, TargetRef, Transport, UndoRecord,
};
use crate::modules::k8s::auth::{self, CLUSTER_VARIABLES, auth_settings, helm_auth_settings, task_environment};
use crate::modules::k8s::identity::ClusterIdentity;
use crate::modules::k8s::target::ClientPool;
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The target of every Helm module. With `NEEDS_CLUSTER` it connects to a cluster. With `EDITS_SETTINGS`, check mode
/// works on a copy of Helm's configuration.
pub(crate) struct HelmTarget<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool> {
    reader: HelmReader,
    /// For the parts of an undo that Helm cannot make. It is `None` in check mode, and without a cluster.
    writer: Option<ClusterWriter>,
    settings: HelmSettings,
    /// The cluster's identity, or that of the controller for a target that needs no cluster.
    identity: Json,
    context_name: Option<String>,
    /// The copy of Helm's configuration that a task with `check_mode: true` changes, which ends with the task.
    _own_config: HelmConfigCopies,
}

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
    /// In check mode, the cluster as the earlier tasks would leave it.
    simulated: Option<cluster::ClusterReader>,
    /// The chart reference to pass to Helm: `chart_ref`, or its replacement from `prepare_chart`.
    pub chart: Option<String>,
    /// The repository URL to pass along with `chart`.
    pub repository: Option<String>,
    pub post_renderer: Option<PostRenderer>,
    /// The namespace in which the release is stored, if it is one of Flux's.
    flux_storage: Option<String>,
}

/// A revision of a release, with its content.
pub(in crate::modules::k8s) type Release = (ListedRelease, ReleaseDetails);

impl<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool> Target for HelmTarget<NEEDS_CLUSTER, EDITS_SETTINGS> {
    type Reader = HelmReader;
    type Operation = HelmOperation;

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
        let (mut cluster, mut identity, mut context_name) = (None, json!("controller"), None);
        let (mut simulated, mut writer) = (None, None);
        let flux_storage = args.text(FLUX_STORAGE).map(String::from);
        if NEEDS_CLUSTER {
            let access = resolve_access(args, context)?;
            let shared = context.run.pool::<ClientPool>().get(resolve_access(args, context)?);
            if context.check_mode {
                simulated = Some(cluster::ClusterReader::for_check_mode(&shared, Arc::new(drop)));
            }
            (identity, context_name) = (access.identity(), access.context().map(String::from));
            let client = if let Some(storage_namespace) = flux_storage.clone() {
                let [name, namespace] =
                    ["release_name", "release_namespace"].map(|option| args.required_text(option).to_owned());
                helm.use_flux_storage(&shared, ReleaseStorage { name, namespace, storage_namespace }).await?;
                shared
            } else {
                helm.use_cluster(&access)?;
                ClusterClient::new(access)
            };
            let controller = context.controller().clone();
            // The server's warnings about reads are dropped, because Helm prints them itself.
            cluster = Some(cluster::ClusterReader::live(&client, Arc::new(drop)));
            let warn = Arc::new(move |message: String| controller.warn(message, None));
            writer = (!context.check_mode).then(|| ClusterWriter::new(&client, warn));
        } else if ["kubeconfig", "context", "api_key"].iter().any(|name| args.get(name).is_some()) {
            // Only a plugin could use the cluster here, so a cluster that does not exist yet does not fail the task.
            if let Ok(access) = resolve_access(args, context) {
                helm.use_cluster(&access)?;
            }
        }
        let own_config = HelmConfigCopies::default();
        if context.check_mode {
            let will_write = EDITS_SETTINGS || args.flag("update_repo_cache") || args.flag("dependency_update");
            let is_kept = context.keeps_simulated_changes;
            context.run.pool::<HelmConfigCopies>().attach(&mut helm, will_write && is_kept).await?;
            own_config.attach(&mut helm, will_write && !is_kept).await?;
        }
        let ChartSource { chart, repository } = source::prepare_chart(&mut helm, args, context).await?;
        let post_renderer = match path_option(args, "post_renderer", context) {
            Some(program) => Some(helm.post_renderer(&program).await?),
            None if let Some(stages) = args.get(KUSTOMIZATIONS) => {
                let hooks = args.required_text(POST_RENDER_HOOKS);
                Some(helm.kustomize_post_renderer(items(&stages.to_json()), hooks).await?)
            }
            None => None,
        };
        let reader = HelmReader { helm, cluster, simulated, chart, repository, post_renderer, flux_storage };
        Ok(Self {
            reader,
            writer,
            settings: HelmSettings::of(args, context),
            identity,
            context_name,
            _own_config: own_config,
        })
    }

    fn reader(&self) -> &HelmReader {
        &self.reader
    }

    async fn apply(&self, change: &Change<HelmOperation>) -> Result<Applied> {
        let HelmOperation { command, earlier, object, attempts, .. } = &change.operation;
        if let Some((operation, writer)) = object.as_ref().zip(self.writer.as_ref()) {
            return operation.send(writer).await.map(|_| Applied::default());
        }
        let earlier = earlier.as_ref().filter(|_| Self::action(change) != Action::Delete);
        let mut command = command.clone();
        if let Some((earlier, writer)) = earlier.zip(self.writer.as_ref()) {
            if let Some(abandoned) = &earlier.abandoned {
                writer.write(&abandoned.write).await?;
                writer.warn(abandoned.warning());
            }
            if let Some(attempts) = attempts {
                let runner =
                    AttemptRunner { attempts, earlier, program: &self.reader.helm, helm: &self.reader, writer };
                return Box::pin(runner.make(change)).await;
            }
            command = command.labelled_as_ours(earlier.next_revision());
        }
        let mut result = self.reader.helm.run(&command).await?.result_fields();
        let mut undo = None;
        if let Some(earlier) = earlier {
            // The status is read as a part of the write, because a signal cancels what comes after that. If this fails, the
            // module tries again and reports the cause.
            let (status, amendment) = tokio::join!(earlier.read_status(&self.reader), earlier.amendment(&self.reader));
            result.extend(status.map(|status| ("status".into(), status.into())));
            undo = amendment;
        }
        Ok(Applied { stored: result.into(), undo, ..Applied::default() })
    }

    /// Repositories, credentials, plugins and downloaded charts belong to the controller, and not to an environment.
    fn journaling(_: &Change<HelmOperation>) -> Journaling {
        if NEEDS_CLUSTER { Journaling::Change } else { Journaling::Omitted }
    }

    async fn undo_record(
        &self,
        change: &Change<HelmOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        // The run's shared client reads the cluster's uid only once.
        let shared = context.run.pool::<ClientPool>().get(resolve_access(args, context)?);
        let shared = cluster::ClusterReader::live(&shared, Arc::new(drop));
        let identity = ClusterIdentity::of(&shared, self.context_name.as_deref()).await?;
        let Some(state) = HelmUndo::of(identity, &self.reader, change, args, context).await? else { return Ok(None) };
        let options = if self.reader.flux_storage.is_some() { auth::AUTH_OPTIONS } else { AUTH_OPTIONS };
        let record = UNDO.record(TargetRef::new(args, context, options, CLUSTER_VARIABLES)?, json!(state));
        Ok(Some(UndoRecord { lost: unrecoverable_loss(&change.operation.summaries), ..record }))
    }

    fn identity(&self, _: &Context) -> Result<Json> {
        Ok(self.identity.clone())
    }

    fn action(change: &Change<HelmOperation>) -> Action {
        change.operation.action.unwrap_or(Action::Run)
    }

    fn describe(&self, change: &Change<HelmOperation>, _: &Context) -> Result<ChangeDescription> {
        Ok(self.settings.describe(&change.operation, &self.reader))
    }

    fn summarize(&self, change: &Change<HelmOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        let mut summaries = change.operation.summaries.clone();
        // After a failure, it is not known which of the objects have changed.
        if *effect != change.effect {
            summaries.clear();
        }
        if summaries.is_empty() {
            let whole = ChangeSummary::new(change.subject.clone(), Self::action(change), effect.clone());
            summaries.push(ChangeSummary { can_be_undone: change.undo.is_some(), ..whole });
        }
        let named = |summary| ChangeSummary { target_name: self.context_name.clone(), ..summary };
        summaries.into_iter().map(named).collect()
    }

    async fn simulate(&self, change: &Change<HelmOperation>) -> Result<Applied> {
        if change.operation.object.is_some() {
            return Ok(Applied::default());
        }
        // An error is ignored, because an earlier task may not have started the repository's server yet. A later task
        // that needs the repository reports the problem.
        self.reader.helm.simulate(&change.operation.command).await.ok();
        Ok(Applied {
            stored: self.reader.result_if_not_run(&change.operation.command).into(),
            side_effects: if NEEDS_CLUSTER { SideEffects::Target } else { SideEffects::None },
            ..Applied::default()
        })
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

fn resolve_access(args: &Args, context: &Context) -> Result<ClusterAccess> {
    let settings = if args.get(FLUX_STORAGE).is_some() { auth_settings } else { helm_auth_settings };
    settings(args, context)?.resolve(context.controller())
}

impl HelmReader {
    pub(crate) fn directory(&self) -> &Path {
        self.helm.directory()
    }

    /// Where the chart is if it is a local one. The path need not exist.
    pub(crate) fn chart_path(&self) -> Option<PathBuf> {
        self.chart.as_ref().filter(|_| self.repository.is_none()).map(|chart| self.directory().join(chart))
    }

    pub(crate) fn cluster(&self) -> Option<&cluster::ClusterReader> {
        self.cluster.as_ref()
    }

    pub(crate) fn required_cluster(&self) -> Result<&cluster::ClusterReader> {
        self.cluster().ok_or_else(|| Error::new("a release needs a cluster"))
    }

    pub(crate) fn field_manager(&self) -> String {
        self.helm.field_manager()
    }

    pub(super) fn find_process(&self, listed: &ListedRelease, label: &str) -> HelmProcess {
        self.helm.find_process(listed, label)
    }

    pub(super) fn is_changed_by_earlier_task(&self, address: &ObjectAddress) -> bool {
        self.simulated.as_ref().is_some_and(|cluster| cluster.is_simulated(address))
    }

    pub(crate) async fn is_helm_4(&self) -> Result<bool> {
        self.helm.is_v4_or_later().await
    }

    pub(crate) async fn require_version(&self, wanted: (u64, u64), what: &str) -> Result<()> {
        self.helm.require_version(wanted, what).await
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
        self.read_latest(args.required_text("release_name"), args.required_text("release_namespace"), states).await
    }

    /// A release of Flux's is found in any state, and without starting Helm.
    pub(super) async fn read_latest(&self, name: &str, namespace: &str, states: &[&str]) -> Result<Option<Release>> {
        if let Some(storage) = &self.flux_storage {
            let Some(stored) = StoredRevision::read_latest(self.required_cluster()?, name, storage).await? else {
                return Ok(None);
            };
            return self.as_helm_reads(stored).await.map(Some);
        }
        let Some(listed) = self.helm.find_release(name, namespace, states).await? else { return Ok(None) };
        let release = self.read_revision(&listed).await?;
        Ok(Some((listed, release)))
    }

    async fn as_helm_reads(&self, stored: StoredRevision) -> Result<Release> {
        let (listed, release) = stored.into_release();
        Ok((listed, if self.is_helm_4().await? { release } else { release.without_apply_method() }))
    }

    pub(crate) async fn read_revision(&self, listed: &ListedRelease) -> Result<ReleaseDetails> {
        if self.flux_storage.is_some() {
            let stored = listed.read_stored(self.required_cluster()?).await;
            let stored = stored.ok_or_else(|| Error::new(format!("cannot read {}", listed.storage_address())))?;
            return Ok(self.as_helm_reads(stored).await?.1);
        }
        match (self.helm.release(listed).await, &self.cluster) {
            // Helm 4 also looks up the release's objects, so it fails if the CRD of one has been deleted.
            (Err(failure), Some(cluster)) if stderr_of(&failure).contains("no matches for kind") => {
                listed.read_with_chart(cluster).await.ok_or(failure)
            }
            (result, _) => result,
        }
    }

    /// The chart and the app version of one of the release's revisions.
    pub(super) async fn chart_of(&self, latest: &ListedRelease, revision: u64) -> Option<(String, String)> {
        let listed = ListedRelease { revision: revision.to_string(), ..latest.clone() };
        if let Some(stored) = listed.read_with_chart(self.cluster()?).await {
            let (chart, app_version) = stored.chart();
            return Some((chart, app_version.into()));
        }
        let history: Vec<Json> = self.helm.run_json(listed.command(&["history"])).await.ok()?;
        let entry = history.iter().find(|entry| entry["revision"] == revision)?;
        Some((cluster::text(&entry["chart"]).into(), cluster::text(&entry["app_version"]).into()))
    }

    /// A release's values, merged with its chart's defaults.
    pub(crate) async fn all_values(&self, listed: &ListedRelease) -> Result<Json> {
        self.helm.run_json(listed.command(&["get", "values"]).switch("all", true)).await
    }

    /// Runs an install or an upgrade as a server-side dry run, and returns the release that it would store. Of a
    /// `template` command, it returns only the objects and the hooks.
    pub(crate) async fn dry_run(&self, call: HelmCommand) -> Result<ReleaseDetails> {
        if call.is_template() {
            return ReleaseDetails::from_template(&self.helm.run(&call).await?.stdout);
        }
        self.helm.run_json(call.option("dry-run", "server")).await
    }

    pub(crate) async fn template(
        &self,
        complete: impl FnOnce(HelmCommand) -> Result<HelmCommand>,
    ) -> Result<HelmOutput> {
        self.helm.run(&complete(HelmCommand::new(&["template"]))?).await
    }

    /// The content of a chart's `Chart.yaml`.
    pub(crate) async fn chart_metadata(&self, chart: &str) -> Result<Json> {
        let printed = self.helm.run(&HelmCommand::new(&["show", "chart"]).operand(chart)).await?.stdout;
        Ok(parse_manifest(&printed)?.into_iter().next().unwrap_or_default())
    }

    /// Runs `pull` into a temporary directory, and returns that directory.
    pub(crate) async fn pull_to_temporary_directory(&self, pull: HelmCommand) -> Result<PathBuf> {
        let directory = self.helm.private_path("pulled");
        std::fs::create_dir(&directory)
            .map_err(|cause| Error::new(format!("cannot create a temporary directory: {cause}")))?;
        self.helm.run(&pull.option("destination", directory.display())).await?;
        Ok(directory)
    }

    pub(crate) async fn digest_chart(&self, chart: &Path) -> Result<Json> {
        self.helm.digest_chart(chart).await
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
