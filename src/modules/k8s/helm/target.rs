//! Helm as the target of a task: the releases in a cluster, or its own repositories, logins and plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;

use super::options::{LOGIN, path_option};
use super::source::{self, KnownRepository, Source};
use super::undo::{Trace, UNDO};
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{
    HelmCli, HelmCommand, HelmConfigCopies, HelmOutput, ListedRelease, RELEASE_STATES, ReleaseDetails,
};
use crate::cluster::{self, ClusterAccess, ClusterClient, Json};
use crate::contract::{Applied, Args, Change, Context, Pool, Target, TargetRef, Transport, UndoRecord};
use crate::modules::k8s::login::{CLUSTER_VARIABLES, environment, login};
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub struct Program<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool>(Reader);
pub type Releases = Program<true, false>;
/// Helm's repositories and logins.
pub(super) type Settings = Program<false, true>;
pub(super) type Workstation = Program<false, false>;

/// Runs only commands that leave the cluster and the user's files as they are.
pub struct Reader {
    helm: HelmCli,
    cluster: Option<cluster::ClusterReader>,
    /// `chart_ref`, or what stands in for it.
    pub chart: Option<String>,
    /// The repository to name beside `chart`.
    pub repository: Option<String>,
    pub post_renderer: Option<String>,
}

impl<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool> Target for Program<NEEDS_CLUSTER, EDITS_SETTINGS> {
    type Reader = Reader;
    type Operation = HelmCommand;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        if !matches!(Transport::of(context)?, Transport::Local | Transport::NetworkCli) {
            return Err(Error::of_kind(
                ErrorKind::Unsupported,
                format!("runbook cannot yet run Helm on the remote host `{}`", context.host),
            )
            .hint("to run it on this machine, add `delegate_to: localhost` or `connection: local`"));
        }
        let folder = context.scope.search_path().last().map_or(Path::new("."), PathBuf::as_path);
        let program = path_option(args, "binary_path", context).unwrap_or_else(|| "helm".into());
        let helm = HelmCli::new(&program, environment(context), context.controller().absolute(folder));
        let (mut helm, mut cluster) = (helm.map_err(|error| error.at(args.location("binary_path")))?, None);
        if NEEDS_CLUSTER {
            let access = access(args, context)?;
            helm.use_cluster(&access)?;
            // Helm shows the server's warnings itself.
            cluster = Some(cluster::ClusterReader::live(&ClusterClient::new(access), Arc::new(drop)));
        } else if ["kubeconfig", "context", "api_key"].iter().any(|name| args.get(name).is_some()) {
            // Only a plugin could use it, so a cluster that is yet to be made does not stop the task.
            access(args, context).iter().try_for_each(|access| helm.use_cluster(access))?;
        }
        if context.check_mode {
            let will_write = EDITS_SETTINGS || args.flag("update_repo_cache") || args.flag("dependency_update");
            context.run.pool::<HelmConfigCopies>().attach(&mut helm, will_write).await?;
        }
        let Source { chart, repository } = source::prepare(&mut helm, args, context).await?;
        let post_renderer = match path_option(args, "post_renderer", context) {
            Some(program) => Some(helm.post_renderer(&program).await?),
            None => None,
        };
        Ok(Self(Reader { helm, cluster, chart, repository, post_renderer }))
    }

    fn reader(&self) -> &Reader {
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
        let before = self.0.listed(args, RELEASE_STATES).await?.filter(|listed| listed.status != "uninstalled");
        let trace = Trace {
            server: change.subject.target.clone(),
            name: args.required_text("release_name").into(),
            namespace: args.required_text("release_namespace").into(),
            revision: before.and_then(|listed| listed.revision.parse().ok()).unwrap_or(0),
            undo,
        };
        Ok(Some(UNDO.record(TargetRef::new(args, context, LOGIN, CLUSTER_VARIABLES)?, json!(trace))))
    }

    fn fingerprint_data(change: &Change<HelmCommand>) -> Json {
        json!(change.operation.value_layers())
    }

    async fn simulate(&self, change: &Change<HelmCommand>) -> Result<Applied> {
        // The repository's server may be yet to come. A task that needs it says so.
        self.0.helm.simulate(&change.operation).await.ok();
        Ok(Applied { stored: self.0.not_run(&change.operation).into(), ..Applied::default() })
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

/// The login of the cluster's own modules, with Helm's variables where that says nothing.
fn access(args: &Args, context: &Context) -> Result<ClusterAccess> {
    let mut login = login(args, context)?;
    login.context = login.context.or_else(|| context.env("HELM_KUBECONTEXT"));
    login.host = login.host.or_else(|| context.env("HELM_KUBEAPISERVER"));
    login.token = login.token.or_else(|| context.env("HELM_KUBETOKEN"));
    login.ca_cert = login.ca_cert.or_else(|| Some(context.controller().absolute(context.env("HELM_KUBECAFILE")?)));
    let is_insecure = context.env("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").and_then(|it| Value::from(it).to_boolean());
    login.validate_certs = login.validate_certs.or(is_insecure.map(|is_insecure| !is_insecure));
    login.resolve(context.controller())
}

impl Reader {
    pub fn folder(&self) -> &Path {
        self.helm.directory()
    }

    pub fn cluster(&self) -> Option<&cluster::ClusterReader> {
        self.cluster.as_ref()
    }

    pub async fn is_4(&self) -> Result<bool> {
        self.helm.is_v4_or_later().await
    }

    /// Refuses these options, if one is set and this is Helm 3.
    pub async fn require_4(&self, args: &Args, options: &[&str]) -> Result<()> {
        match options.iter().find(|name| args.get(name).is_some_and(Value::is_truthy)) {
            Some(name) if !self.is_4().await? => {
                Err(Error::new(format!("`{name}` needs Helm 4, and this is Helm 3")).at(args.location(name)))
            }
            _ => Ok(()),
        }
    }

    /// The result of a command that is not run.
    pub fn not_run(&self, call: &HelmCommand) -> Map {
        HelmOutput { command: self.helm.display_command(call), ..HelmOutput::default() }.result_fields()
    }

    /// The release that the task names with its content, if it is in one of these states.
    pub async fn release(&self, args: &Args, states: &[&str]) -> Result<Option<(ListedRelease, ReleaseDetails)>> {
        let Some(listed) = self.listed(args, states).await? else { return Ok(None) };
        let release = self.revision(&listed).await?;
        Ok(Some((listed, release)))
    }

    async fn listed(&self, args: &Args, states: &[&str]) -> Result<Option<ListedRelease>> {
        self.find(args.required_text("release_name"), args.required_text("release_namespace"), states).await
    }

    pub async fn find(&self, name: &str, namespace: &str, states: &[&str]) -> Result<Option<ListedRelease>> {
        self.helm.find_release(name, namespace, states).await
    }

    pub async fn revision(&self, listed: &ListedRelease) -> Result<ReleaseDetails> {
        match (self.helm.release(listed).await, &self.cluster) {
            // Helm 4 also looks the objects up, and so fails if the definition of one has gone.
            (Err(failure), Some(cluster)) if stderr_of(&failure).contains("no matches for kind") => {
                listed.read_with_chart(cluster).await.ok_or(failure)
            }
            (answer, _) => answer,
        }
    }

    /// A release's values with those of its chart.
    pub async fn all_values(&self, listed: &ListedRelease) -> Result<Json> {
        self.helm.run_json(listed.command(&["get", "values"]).switch("all", true)).await
    }

    /// What an install or an upgrade would store.
    pub async fn rehearse(&self, call: HelmCommand) -> Result<ReleaseDetails> {
        self.helm.run_json(call.option("dry-run", "server")).await
    }

    pub async fn template(&self, complete: impl FnOnce(HelmCommand) -> Result<HelmCommand>) -> Result<HelmOutput> {
        self.helm.run(&complete(HelmCommand::new(&["template"]))?).await
    }

    /// Pulls into a temporary folder, and returns that.
    pub async fn pull_aside(&self, pull: HelmCommand) -> Result<PathBuf> {
        let folder = self.helm.private_path("pulled");
        std::fs::create_dir(&folder).map_err(|cause| Error::new(format!("cannot make a temporary folder: {cause}")))?;
        self.helm.run(&pull.option("destination", folder.display())).await?;
        Ok(folder)
    }

    pub async fn repositories(&self) -> Result<Vec<KnownRepository>> {
        source::repositories(&self.helm).await
    }

    pub async fn logins(&self) -> Result<Json> {
        self.helm.registry_config().await
    }

    pub async fn plugins(&self) -> Result<HelmOutput> {
        self.helm.run(&HelmCommand::new(&["plugin", "list"])).await
    }

    pub async fn setting(&self, name: &str) -> Result<PathBuf> {
        self.helm.env_path(name).await
    }
}
