//! Builds Helm's commands for a HelmRelease.

use std::time::Duration;

use serde_json::json;

use super::actions::{Deployment, Remedy, Test, Writing};
use super::spec::ReleaseSpec;
use crate::cluster::Json;
use crate::cluster::helm::HelmCommand;
use crate::contract::{Args, Context};
use crate::modules::k8s::helm::{
    Attempts, HelmReader, Release, read_last_deployed, release_command, rendering_command, with_values,
};
use crate::value::Result;

/// The first versions of Helm that have a flag.
const TAKE_OWNERSHIP: (u64, u64) = (3, 17);
const SKIP_SCHEMA_VALIDATION: (u64, u64) = (3, 16);
const HELM_4: (u64, u64) = (4, 0);

/// A time as Helm's flags take it.
pub(super) fn seconds(time: Duration) -> String {
    format!("{}s", time.as_secs_f64())
}

/// The install or the upgrade of one release.
#[derive(Clone)]
pub(super) struct Commands<'a> {
    pub spec: &'a ReleaseSpec,
    pub context: &'a Context,
    pub helm: &'a HelmReader,
    /// The revision that is upgraded, or `None` for an install.
    pub stored: Option<&'a Release>,
    pub settings: &'a Deployment,
    /// The options of `helm` that mean the same as the settings.
    pub options: Args,
    is_helm_4: bool,
}

impl<'a> Commands<'a> {
    pub(super) async fn new(
        spec: &'a ReleaseSpec,
        options: &Args,
        context: &'a Context,
        helm: &'a HelmReader,
        stored: Option<&'a Release>,
    ) -> Result<Self> {
        let is_helm_4 = helm.is_helm_4().await?;
        let commands =
            Self { spec, context, helm, stored, settings: &spec.install, options: options.clone(), is_helm_4 };
        Ok(commands.with_settings(if stored.is_some() { &spec.upgrade } else { &spec.install }))
    }

    fn with_settings(self, settings: &'a Deployment) -> Self {
        let options = (self.options)
            .with("timeout", seconds(settings.writing.timeout).into())
            .with("disable_hook", (!settings.writing.runs_hooks).into())
            .with("force", settings.writing.is_forced.into())
            .with("create_namespace", settings.creates_namespace.into())
            .with("take_ownership", settings.takes_ownership.into())
            .with("skip_schema_validation", (!settings.validates_values).into());
        Self { settings, options, ..self }
    }

    /// Fails if the HelmRelease asks for something that this Helm cannot do.
    pub(super) async fn require_features(&self) -> Result<()> {
        let Deployment { writing, takes_ownership, validates_values, .. } = self.settings;
        let field = |writing: &Writing, name: &str| format!("`spec.{}.{name}`", writing.field);
        let rollback = &self.spec.rollback.0;
        let needs = [
            (*takes_ownership, TAKE_OWNERSHIP, format!("a release without {}", field(writing, "disableTakeOwnership"))),
            (!validates_values, SKIP_SCHEMA_VALIDATION, field(writing, "disableSchemaValidation")),
            (writing.server_side == Some(true), HELM_4, field(writing, "serverSideApply")),
            (rollback.server_side == Some(true), HELM_4, field(rollback, "serverSideApply")),
            (self.spec.post_rendering.strategy != "nohooks", HELM_4, "`spec.postRenderStrategy`".into()),
        ];
        for (is_needed, version, what) in needs {
            if is_needed {
                self.helm.require_version(version, &what).await?;
            }
        }
        Ok(())
    }

    /// The values that an upgrade keeps from the release, under the HelmRelease's own.
    pub(super) fn preserved_values(&self) -> Json {
        self.stored.filter(|_| self.settings.preserves_values).map_or(json!({}), |(_, release)| release.values())
    }

    pub(super) fn with_values(&self, call: HelmCommand) -> Result<HelmCommand> {
        with_values(call, &self.options, self.context, self.helm.directory())
    }

    fn is_install(&self) -> bool {
        self.settings.writing.field == "install"
    }

    /// The command with the flags that decide what is rendered.
    pub(super) fn rendering(&self) -> Result<HelmCommand> {
        let Deployment { writing, replaces, preserves_values, validates_objects, .. } = self.settings;
        let call = rendering_command(writing.field, &self.options, self.helm)
            .switch("disable-openapi-validation", !validates_objects)
            .switch("replace", *replaces)
            .switch(if *preserves_values { "reuse-values" } else { "reset-values" }, !self.is_install());
        self.with_values(call)
    }

    /// `was_server_side` is how the release has been applied so far.
    fn with_writing(&self, call: HelmCommand, writing: &Writing, was_server_side: bool) -> HelmCommand {
        let is_server_side = self.is_server_side(writing, was_server_side);
        // Helm 4's own strategy would also judge the kinds for which the HelmRelease has rules.
        let is_legacy = self.is_helm_4 && (!self.spec.polls || self.spec.health_checks.is_some());
        call.switch(if is_legacy { "wait=legacy" } else { "wait" }, writing.waits)
            .switch("wait-for-jobs", writing.waits && writing.waits_for_jobs)
            .option("timeout", seconds(writing.timeout))
            .options("server-side", self.is_helm_4.then_some(is_server_side))
            .switch("force-conflicts", is_server_side)
            .switch(if self.is_helm_4 { "force-replace" } else { "force" }, writing.is_forced && !is_server_side)
            .switch("cleanup-on-fail", writing.cleans_up_on_failure)
    }

    fn is_server_side(&self, writing: &Writing, was_server_side: bool) -> bool {
        self.is_helm_4 && writing.server_side.unwrap_or(was_server_side)
    }

    pub(super) fn deployment(&self) -> Result<HelmCommand> {
        let was_server_side = self.stored.map_or_else(
            || self.is_server_side(&self.spec.install.writing, true),
            |(_, release)| release.uses_server_side_apply(),
        );
        Ok(self
            .with_writing(self.rendering()?, &self.settings.writing, was_server_side)
            .switch("create-namespace", self.settings.creates_namespace)
            .options("history-max", (!self.is_install()).then_some(self.spec.max_history)))
    }

    pub(super) fn test(&self, test: &Test) -> HelmCommand {
        let filter =
            |(name, is_excluded): &(String, bool)| format!("{}name={name}", if *is_excluded { "!" } else { "" });
        let call = release_command(&["test"], &self.options).option("timeout", seconds(test.timeout));
        call.options("filter", test.filters.iter().map(filter))
    }

    pub(super) fn ignores_test_failure(&self, test: &Test) -> bool {
        self.settings.remediation.ignores_test_failures.unwrap_or(test.ignores_failures)
    }

    /// The rollback to the last revision that has been deployed, if there is one.
    async fn rollback(&self) -> Result<Option<HelmCommand>> {
        let Some((listed, _)) = self.stored else { return Ok(None) };
        let Some((listed, earlier)) = read_last_deployed(self.helm, listed).await? else { return Ok(None) };
        let writing = &self.spec.rollback.0;
        let call = release_command(&["rollback"], &self.options).operand(listed.revision);
        let call = call.switch("no-hooks", !writing.runs_hooks).option("history-max", self.spec.max_history);
        Ok(Some(self.with_writing(call, writing, earlier.uses_server_side_apply())))
    }

    /// What follows the first attempt. An uninstall after a failed upgrade is a change of its own, and no part of this.
    pub(super) async fn attempts(&self, inputs: &str) -> Result<Attempts> {
        let Deployment { writing, remediation, .. } = self.settings;
        let (retries, remedy) = match remediation.remedy {
            Remedy::None => (remediation.retries, None),
            Remedy::Rollback => (remediation.retries, self.rollback().await?),
            Remedy::Uninstall if self.is_install() => {
                (remediation.retries, Some(self.spec.installed.uninstall_command(&self.options)))
            }
            Remedy::Uninstall => (0, None),
        };
        let retry = if remedy.is_none() { self.clone().with_settings(&self.spec.upgrade) } else { self.clone() };
        // Helm 3 does not wait for custom resources.
        let checks = self.spec.health_checks.clone().or((self.spec.polls && !self.is_helm_4).then(Default::default));
        let test = self.spec.test.as_ref();
        Ok(Attempts {
            inputs: inputs.into(),
            health: checks.filter(|_| writing.waits).map(|checks| (checks, writing.timeout)),
            test: test.map(|test| self.test(test)),
            ignores_test_failure: test.is_some_and(|test| self.ignores_test_failure(test)),
            retries,
            retry: retry.deployment()?,
            remediation: remedy,
            remediates_last_failure: remediation.covers_last_failure,
            run: self.context.run.clone(),
        })
    }
}
