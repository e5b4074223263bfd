//! What is kept about a release while its HelmRelease is in the repository, and the uninstall that needs it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::commands::seconds;
use super::section::Section;
use super::simulation::record_removal;
use crate::cluster::helm::{HelmCommand, RELEASE_STATES};
use crate::cluster::{Json, ObjectAddress};
use crate::contract::{Args, ChangeSession, Outcome};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::gitops::fields::unsupported;
use crate::modules::k8s::helm::{
    FLUX_STORAGE, HelmReader, Release, ReleaseTarget, plan_change, plan_removal, uninstall_command,
};
use crate::value::{Result, Value};

/// All that is needed to uninstall a release once its HelmRelease has left the repository. It is stored in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::modules::k8s::flux) struct InstalledRelease {
    pub name: String,
    pub storage_namespace: String,
    pub target_namespace: String,
    /// The service account that is impersonated, by its name as a user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<String>,
    pub(super) uninstall: Uninstall,
}

/// The HelmRelease's field `uninstall`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Uninstall {
    timeout: String,
    deletion_propagation: String,
    disable_hooks: bool,
    disable_wait: bool,
    keep_history: bool,
}

impl Uninstall {
    pub(super) fn parse(spec: &Section, timeout: Duration) -> Result<Self> {
        let known = ["deletionPropagation", "disableHooks", "disableWait", "keepHistory", "timeout"];
        let section = spec.section("uninstall", &known)?;
        Ok(Self {
            timeout: seconds(section.duration("timeout")?.unwrap_or(timeout)),
            deletion_propagation: section
                .choice("deletionPropagation", &["background", "foreground", "orphan"])?
                .into(),
            disable_hooks: section.flag("disableHooks")?,
            disable_wait: section.flag("disableWait")?,
            keep_history: section.flag("keepHistory")?,
        })
    }
}

impl InstalledRelease {
    /// Whether both are one Helm release. If not, Flux uninstalls the earlier one before it installs the other.
    pub(in crate::modules::k8s::flux) fn is_same_release(&self, other: &Self) -> bool {
        self.name == other.name
            && self.storage_namespace == other.storage_namespace
            && self.target_namespace == other.target_namespace
    }

    /// The options of `helm` that reach the release, with the task's credentials.
    pub(super) fn options(&self, environment: &FluxEnvironment) -> Result<Args> {
        let options = (environment.args.only(environment.auth_options()))
            .with("release_name", self.name.as_str().into())
            .with("release_namespace", self.target_namespace.as_str().into())
            .with(FLUX_STORAGE, self.storage_namespace.as_str().into());
        let Some(user) = &self.user else { return Ok(options) };
        if ["impersonate_user", "impersonate_groups"].iter().any(|name| options.get(name).is_some_and(Value::is_truthy))
        {
            return Err(unsupported("spec.serviceAccountName")
                .context("a request can impersonate only one user, and the task has `impersonate_user`"));
        }
        Ok(options.with("impersonate_user", user.as_str().into()))
    }

    pub(super) fn uninstall_options(&self, options: Args) -> Args {
        let Uninstall { timeout, disable_hooks, disable_wait, keep_history, .. } = &self.uninstall;
        options
            .with("release_state", "absent".into())
            .with("purge", (!keep_history).into())
            .with("wait", (!disable_wait).into())
            .with("timeout", timeout.as_str().into())
            .with("disable_hook", (*disable_hooks).into())
    }

    pub(super) fn uninstall_command(&self, options: &Args) -> HelmCommand {
        uninstall_command(&self.uninstall_options(options.clone()))
            .option("cascade", &self.uninstall.deletion_propagation)
    }

    /// The latest revision, unless it is uninstalled or is that of another release of this name.
    pub(super) async fn read(&self, options: &Args, helm: &HelmReader) -> Result<Option<Release>> {
        let latest = helm.release(options, RELEASE_STATES).await?;
        Ok(latest.filter(|(listed, _)| listed.status != "uninstalled" && listed.namespace == self.target_namespace))
    }

    /// Uninstalls the release if it exists, but for the `spared` objects, and adds that to `outcome`.
    pub(super) async fn remove(
        &self,
        environment: &FluxEnvironment<'_>,
        spared: &[(ObjectAddress, Json)],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (options, context) = (self.uninstall_options(self.options(environment)?), environment.context);
        let session = ChangeSession::<ReleaseTarget>::open(&options, context).await?;
        let Some(stored) = self.read(&options, session.reader()).await? else { return Ok(()) };
        let (mut removal, call) = (plan_removal(&stored)?, self.uninstall_command(&options));
        removal.retention = Box::pin(self.retention_on_removal(environment, &stored, spared)).await?;
        let latest = (Some(stored.clone()), None);
        let change = plan_change(&options, context, session.reader(), latest, call, Some(&removal)).await?;
        session.make(&change).await?;
        outcome.absorb(session.finish());
        if context.check_mode {
            record_removal(&environment.cluster, &stored, &removal.retention.kept).await?;
        }
        Ok(())
    }
}
