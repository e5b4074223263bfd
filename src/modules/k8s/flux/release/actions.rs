//! A HelmRelease's settings for an install, an upgrade, a rollback and a test.

use std::time::Duration;

use super::section::Section;
use crate::value::{Error, Result};

/// The number of retries where Flux would never stop, since a run must end.
const ENDLESS_RETRIES: u32 = 3;

const DEPLOYMENT_FIELDS: &[&str] = &[
    "crds",
    "disableHooks",
    "disableOpenAPIValidation",
    "disableSchemaValidation",
    "disableTakeOwnership",
    "disableWait",
    "disableWaitForJobs",
    "remediation",
    "serverSideApply",
    "strategy",
    "timeout",
];
const REMEDIATION_FIELDS: &[&str] = &["ignoreTestFailures", "remediateLastFailure", "retries"];

/// How Helm writes objects and waits for them, in an install, an upgrade or a rollback.
pub(super) struct Writing {
    /// The field that holds the settings.
    pub field: &'static str,
    pub timeout: Duration,
    pub waits: bool,
    pub waits_for_jobs: bool,
    pub runs_hooks: bool,
    /// `None` leaves it to Helm's default, or to the earlier revision.
    pub server_side: Option<bool>,
    pub is_forced: bool,
    pub cleans_up_on_failure: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

/// What follows an attempt that has failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remedy {
    /// The next attempt is an upgrade of the failed revision.
    None,
    Rollback,
    Uninstall,
}

pub(super) struct Remediation {
    pub remedy: Remedy,
    pub retries: u32,
    pub covers_last_failure: bool,
    pub ignores_test_failures: Option<bool>,
}

/// An install or an upgrade.
pub(super) struct Deployment {
    pub writing: Writing,
    pub crds: CrdPolicy,
    pub remediation: Remediation,
    pub takes_ownership: bool,
    pub validates_values: bool,
    pub validates_objects: bool,
    pub creates_namespace: bool,
    pub replaces: bool,
    pub preserves_values: bool,
    /// Whether a chart of another name is an upgrade, and not an uninstall and an install.
    pub updates_in_place: bool,
}

pub(super) struct Rollback(pub Writing);

pub(super) struct Test {
    pub timeout: Duration,
    pub ignores_failures: bool,
    /// The names of tests, each with whether it is excluded.
    pub filters: Vec<(String, bool)>,
}

impl Writing {
    fn parse(section: &Section, field: &'static str, timeout: Duration) -> Result<Self> {
        let server_side = if field == "install" {
            section.optional_flag("serverSideApply")?
        } else {
            let mode = section.choice("serverSideApply", &["auto", "enabled", "disabled"])?;
            (mode != "auto").then_some(mode == "enabled")
        };
        Ok(Self {
            field,
            timeout: section.duration("timeout")?.unwrap_or(timeout),
            waits: !section.flag("disableWait")?,
            waits_for_jobs: !section.flag("disableWaitForJobs")?,
            runs_hooks: !section.flag("disableHooks")?,
            server_side,
            is_forced: section.flag("force")?,
            cleans_up_on_failure: section.flag("cleanupOnFail")?,
        })
    }
}

impl Deployment {
    pub(super) fn parse_install(spec: &Section, timeout: Duration) -> Result<Self> {
        let section =
            spec.section("install", &[DEPLOYMENT_FIELDS, &["createNamespace", "replace", "skipCRDs"]].concat())?;
        let crds = if section.flag("skipCRDs")? { "Skip" } else { "Create" };
        Self::parse(&section, Writing::parse(&section, "install", timeout)?, crds)
    }

    pub(super) fn parse_upgrade(spec: &Section, timeout: Duration) -> Result<Self> {
        let own = ["chartNameChangeStrategy", "cleanupOnFail", "force", "preserveValues"];
        let section = spec.section("upgrade", &[DEPLOYMENT_FIELDS, &own].concat())?;
        Self::parse(&section, Writing::parse(&section, "upgrade", timeout)?, "Skip")
    }

    fn parse(section: &Section, writing: Writing, default_crds: &str) -> Result<Self> {
        let given_crds = section.text("crds")?.map(|_| section.choice("crds", &["Skip", "Create", "CreateReplace"]));
        Ok(Self {
            crds: match given_crds.transpose()?.unwrap_or(default_crds) {
                "Skip" => CrdPolicy::Skip,
                "Create" => CrdPolicy::Create,
                _ => CrdPolicy::CreateReplace,
            },
            remediation: Remediation::parse(section, writing.field == "upgrade")?,
            writing,
            takes_ownership: !section.flag("disableTakeOwnership")?,
            validates_values: !section.flag("disableSchemaValidation")?,
            validates_objects: !section.flag("disableOpenAPIValidation")?,
            creates_namespace: section.flag("createNamespace")?,
            replaces: section.flag("replace")?,
            preserves_values: section.flag("preserveValues")?,
            updates_in_place: section.choice("chartNameChangeStrategy", &["Reinstall", "InPlaceUpdate"])?
                != "Reinstall",
        })
    }
}

impl Remediation {
    fn parse(action: &Section, is_upgrade: bool) -> Result<Self> {
        let own: &[&str] = if is_upgrade { &["strategy"] } else { &[] };
        let section = action.section("remediation", &[REMEDIATION_FIELDS, own].concat())?;
        let strategy = action.section("strategy", &["name", "retryInterval"])?;
        strategy.duration("retryInterval")?;
        let retries = section.number("retries")?.unwrap_or(0);
        let rolls_back = section.choice("strategy", &["rollback", "uninstall"])? == "rollback" && is_upgrade;
        let remediation = Self {
            remedy: if rolls_back { Remedy::Rollback } else { Remedy::Uninstall },
            retries: if retries < 0 { ENDLESS_RETRIES } else { retries.try_into().unwrap_or(u32::MAX) },
            covers_last_failure: section.optional_flag("remediateLastFailure")?.unwrap_or(is_upgrade && retries > 0),
            ignores_test_failures: section.optional_flag("ignoreTestFailures")?,
        };
        Ok(match strategy.choice("name", &["RemediateOnFailure", "RetryOnFailure"])? {
            "RetryOnFailure" => Self { remedy: Remedy::None, retries: ENDLESS_RETRIES, ..remediation },
            _ => remediation,
        })
    }
}

impl Rollback {
    pub(super) fn parse(spec: &Section, timeout: Duration) -> Result<Self> {
        // Since Flux 2.8, `recreate` has no effect.
        let known = [
            "cleanupOnFail",
            "disableHooks",
            "disableWait",
            "disableWaitForJobs",
            "force",
            "recreate",
            "serverSideApply",
            "timeout",
        ];
        Writing::parse(&spec.section("rollback", &known)?, "rollback", timeout).map(Self)
    }
}

impl Test {
    /// Returns `None` if the tests are not enabled.
    pub(super) fn parse(spec: &Section, timeout: Duration) -> Result<Option<Self>> {
        let section = spec.section("test", &["enable", "filters", "ignoreFailures", "timeout"])?;
        let filter = |filter: &Section| match filter.required_text("name")? {
            // Helm splits its flag at these.
            name if name.contains([',', '"']) => Err(Error::new(format!("`{name}` is not the name of a test"))),
            name => Ok((name.to_owned(), filter.flag("exclude")?)),
        };
        let test = Self {
            timeout: section.duration("timeout")?.unwrap_or(timeout),
            ignores_failures: section.flag("ignoreFailures")?,
            filters: section.sections("filters", &["exclude", "name"])?.iter().map(filter).collect::<Result<_>>()?,
        };
        Ok(section.flag("enable")?.then_some(test))
    }

    pub(super) fn selects(&self, test: &str) -> bool {
        let has = |is_excluded| self.filters.contains(&(test.to_owned(), is_excluded));
        !has(true) && (has(false) || self.filters.iter().all(|(_, is_excluded)| *is_excluded))
    }
}
