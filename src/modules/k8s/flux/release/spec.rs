//! A HelmRelease's `spec`, checked and with Flux's defaults.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use sha2::{Digest, Sha256};

use super::actions::{Deployment, Rollback, Test};
use super::drift::DriftDetection;
use super::installed::{InstalledRelease, Uninstall};
use super::post_render::PostRendering;
use super::section::Section;
use super::values::ValueSources;
use crate::cluster::text;
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::flux::object::FluxObject;
use crate::modules::k8s::flux::tenancy::user_name;
use crate::modules::k8s::gitops::fields::unsupported;
use crate::value::{Error, Result, Value};

const VERSIONS: &[&str] = &["v2", "v2beta2", "v2beta1"];
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
const DEFAULT_MAX_HISTORY: i64 = 5;
/// Helm's limit.
const MAX_NAME_LENGTH: usize = 53;
const NAME_DIGEST_LENGTH: usize = 12;

const FIELDS: &[&str] = &[
    "chart",
    "chartRef",
    "commonMetadata",
    "dependsOn",
    "driftDetection",
    "healthCheckExprs",
    "install",
    "interval",
    "maxHistory",
    "persistentClient",
    "postRenderStrategy",
    "postRenderers",
    "releaseName",
    "rollback",
    "serviceAccountName",
    "storageNamespace",
    "suspend",
    "targetNamespace",
    "test",
    "timeout",
    "uninstall",
    "upgrade",
    "values",
    "valuesFrom",
    "waitStrategy",
];

pub(super) struct ReleaseSpec {
    pub installed: InstalledRelease,
    pub values: ValueSources,
    pub install: Deployment,
    pub upgrade: Deployment,
    pub rollback: Rollback,
    pub test: Option<Test>,
    pub max_history: i64,
    /// Whether a wait also covers custom resources, as Flux's strategy `poller` does.
    pub polls: bool,
    pub health_checks: Option<HealthChecks>,
    pub drift: DriftDetection,
    pub post_rendering: PostRendering,
}

impl ReleaseSpec {
    pub(super) fn parse(release: &FluxObject) -> Result<Self> {
        let api_version = text(&release.body["apiVersion"]);
        if !api_version.rsplit_once('/').is_some_and(|(_, version)| VERSIONS.contains(&version)) {
            return Err(unsupported(&format!("apiVersion: {api_version}")));
        }
        if !release.spec()["kubeConfig"].is_null() {
            return Err(unsupported("spec.kubeConfig").hint(
                "push to that cluster with a task of its own, and leave the release out of this one with `skip`",
            ));
        }
        let spec = Section::new(release.spec(), "spec".into(), FIELDS)?;
        let timeout = spec.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
        let max_history = spec.number("maxHistory")?.unwrap_or(DEFAULT_MAX_HISTORY);
        if max_history < 0 {
            return Err(spec.invalid("maxHistory", "0 or more"));
        }
        let rules: Vec<_> = spec.list("healthCheckExprs")?.iter().map(Value::from).collect();
        let checks = HealthChecks::parse(&rules).map_err(|error| error.context("`spec.healthCheckExprs`"))?;
        let polls = spec.section("waitStrategy", &["name"])?.choice("name", &["poller", "legacy"])? == "poller";
        Ok(Self {
            installed: parse_installed(release, &spec, timeout)?,
            values: ValueSources::parse(&spec, &release.id.namespace)?,
            install: Deployment::parse_install(&spec, timeout)?,
            upgrade: Deployment::parse_upgrade(&spec, timeout)?,
            rollback: Rollback::parse(&spec, timeout)?,
            test: Test::parse(&spec, timeout)?,
            max_history,
            polls,
            health_checks: (polls && !rules.is_empty()).then_some(checks),
            drift: DriftDetection::parse(&spec)?,
            post_rendering: PostRendering::parse(&spec, &release.id)?,
        })
    }
}

fn parse_installed(release: &FluxObject, spec: &Section, timeout: Duration) -> Result<InstalledRelease> {
    let own_namespace = release.id.namespace.as_str();
    let name_in = |field| spec.text(field)?.map(|name| checked_name(name, &spec.path_of(field))).transpose();
    let target = name_in("targetNamespace")?;
    let name = match (name_in("releaseName")?, target) {
        (Some(name), _) => name.into(),
        (None, Some(target)) => format!("{target}-{}", release.id.name),
        (None, None) => release.id.name.clone(),
    };
    let account = name_in("serviceAccountName")?;
    Ok(InstalledRelease {
        name: shortened(checked_name(&name, "metadata.name")?),
        storage_namespace: name_in("storageNamespace")?.unwrap_or(own_namespace).into(),
        target_namespace: target.unwrap_or(own_namespace).into(),
        user: account.map(|account| user_name(own_namespace, account)),
        uninstall: Uninstall::parse(spec, timeout)?,
    })
}

fn checked_name<'a>(name: &'a str, field: &str) -> Result<&'a str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$").expect("a valid pattern"));
    if NAME.is_match(name) {
        return Ok(name);
    }
    Err(Error::new(format!("`{field}` must be a name of lower-case letters, digits, `-` and `.`, not `{name}`")))
}

/// Flux replaces the end of a name that is too long for Helm with a digest of the whole.
fn shortened(name: &str) -> String {
    if name.len() <= MAX_NAME_LENGTH {
        return name.into();
    }
    let digest = hex::encode(Sha256::digest(name));
    format!("{}-{}", &name[..MAX_NAME_LENGTH - NAME_DIGEST_LENGTH - 1], &digest[..NAME_DIGEST_LENGTH])
}
