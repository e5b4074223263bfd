//! Helm as the target of a task: the releases in a cluster, or its own repositories, logins and plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;

use super::options::{LOGIN, path_option};
use super::source::{self, KnownRepository, Source};
use super::undo::{Trace, UNDO};
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{Drafts, Helm, Invocation, Listed, Output, Release, STATES};
use crate::cluster::{self, Access, Client, Json};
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
    helm: Helm,
    cluster: Option<cluster::Reader>,
    /// `chart_ref`, or what stands in for it.
    pub chart: Option<String>,
    /// The repository to name beside `chart`.
    pub repository: Option<String>,
    pub post_renderer: Option<String>,
}

impl<const NEEDS_CLUSTER: bool, const EDITS_SETTINGS: bool> Target for Program<NEEDS_CLUSTER, EDITS_SETTINGS> {
    type Reader = Reader;
    type Operation = Invocation;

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
        let helm = Helm::new(&program, environment(context), context.controller().absolute(folder));
        let (mut helm, mut cluster) = (helm.map_err(|error| error.at(args.place("binary_path")))?, None);
        if NEEDS_CLUSTER {
            let access = access(args, context)?;
            helm.log_in(&access)?;
            // Helm shows the server's warnings itself.
            cluster = Some(cluster::Reader::live(&Client::new(access), Arc::new(drop)));
        } else if ["kubeconfig", "context", "api_key"].iter().any(|name| args.get(name).is_some()) {
            // Only a plugin could use it, so a cluster that is yet to be made does not stop the task.
            access(args, context).iter().try_for_each(|access| helm.log_in(access))?;
        }
        if context.check_mode {
            let will_write = EDITS_SETTINGS || args.flag("update_repo_cache") || args.flag("dependency_update");
            context.run.pool::<Drafts>().lend(&mut helm, will_write).await?;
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

    async fn apply(&self, change: &Change<Invocation>) -> Result<Applied> {
        Ok(Applied { stored: self.0.helm.run(&change.operation).await?.fields().into(), ..Applied::default() })
    }

    async fn undo_record(
        &self,
        change: &Change<Invocation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let Some(undo) = change.undo.clone() else { return Ok(None) };
        let before = self.0.listed(args, STATES).await?.filter(|listed| listed.status != "uninstalled");
        let trace = Trace {
            server: change.subject.target.clone(),
            name: args.required_text("release_name").into(),
            namespace: args.required_text("release_namespace").into(),
            revision: before.and_then(|listed| listed.revision.parse().ok()).unwrap_or(0),
            undo,
        };
        Ok(Some(UNDO.record(TargetRef::new(args, context, LOGIN, CLUSTER_VARIABLES)?, json!(trace))))
    }

    fn fingerprint_data(change: &Change<Invocation>) -> Json {
        json!(change.operation.layers())
    }

    async fn simulate(&self, change: &Change<Invocation>) -> Result<Applied> {
        // The repository's server may be yet to come. A task that needs it says so.
        self.0.helm.assume(&change.operation).await.ok();
        Ok(Applied { stored: self.0.not_run(&change.operation).into(), ..Applied::default() })
    }
}

impl Pool for Drafts {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.discard())
    }
}

/// The login of the cluster's own modules, with Helm's variables where that says nothing.
fn access(args: &Args, context: &Context) -> Result<Access> {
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
        self.helm.folder()
    }

    pub fn cluster(&self) -> Option<&cluster::Reader> {
        self.cluster.as_ref()
    }

    pub async fn is_4(&self) -> Result<bool> {
        self.helm.is_4().await
    }

    /// Refuses these options, if one is set and this is Helm 3.
    pub async fn require_4(&self, args: &Args, options: &[&str]) -> Result<()> {
        match options.iter().find(|name| args.get(name).is_some_and(Value::is_truthy)) {
            Some(name) if !self.is_4().await? => {
                Err(Error::new(format!("`{name}` needs Helm 4, and this is Helm 3")).at(args.place(name)))
            }
            _ => Ok(()),
        }
    }

    /// The result of a command that is not run.
    pub fn not_run(&self, call: &Invocation) -> Map {
        Output { command: self.helm.shown(call), ..Output::default() }.fields()
    }

    /// The release that the task names with its content, if it is in one of these states.
    pub async fn release(&self, args: &Args, states: &[&str]) -> Result<Option<(Listed, Release)>> {
        let Some(listed) = self.listed(args, states).await? else { return Ok(None) };
        let release = self.revision(&listed).await?;
        Ok(Some((listed, release)))
    }

    async fn listed(&self, args: &Args, states: &[&str]) -> Result<Option<Listed>> {
        self.find(args.required_text("release_name"), args.required_text("release_namespace"), states).await
    }

    pub async fn find(&self, name: &str, namespace: &str, states: &[&str]) -> Result<Option<Listed>> {
        self.helm.find_release(name, namespace, states).await
    }

    pub async fn revision(&self, listed: &Listed) -> Result<Release> {
        match (self.helm.release(listed).await, &self.cluster) {
            // Helm 4 also looks the objects up, and so fails if the definition of one has gone.
            (Err(failure), Some(cluster)) if stderr_of(&failure).contains("no matches for kind") => {
                listed.with_chart(cluster).await.ok_or(failure)
            }
            (answer, _) => answer,
        }
    }

    /// A release's values with those of its chart.
    pub async fn all_values(&self, listed: &Listed) -> Result<Json> {
        self.helm.ask(listed.about(&["get", "values"]).switch("all", true)).await
    }

    /// What an install or an upgrade would store.
    pub async fn rehearse(&self, call: Invocation) -> Result<Release> {
        self.helm.ask(call.option("dry-run", "server")).await
    }

    pub async fn template(&self, complete: impl FnOnce(Invocation) -> Result<Invocation>) -> Result<Output> {
        self.helm.run(&complete(Invocation::new(&["template"]))?).await
    }

    /// Pulls into a temporary folder, and returns that.
    pub async fn pull_aside(&self, pull: Invocation) -> Result<PathBuf> {
        let folder = self.helm.private_path("pulled");
        std::fs::create_dir(&folder).map_err(|cause| Error::new(format!("cannot make a temporary folder: {cause}")))?;
        self.helm.run(&pull.option("destination", folder.display())).await?;
        Ok(folder)
    }

    pub async fn repositories(&self) -> Result<Vec<KnownRepository>> {
        source::repositories(&self.helm).await
    }

    pub async fn logins(&self) -> Result<Json> {
        self.helm.logins().await
    }

    pub async fn plugins(&self) -> Result<Output> {
        self.helm.run(&Invocation::new(&["plugin", "list"])).await
    }

    pub async fn setting(&self, name: &str) -> Result<PathBuf> {
        self.helm.setting(name).await
    }
}
