//! Reports whether a release matches its HelmRelease, and how healthy its objects are.

use super::drift::Drift;
use super::installed::InstalledRelease;
use crate::cluster::Json;
use crate::contract::{AppKind, AppStatus};
use crate::modules::k8s::app::HealthChecks;
use crate::modules::k8s::findings::Findings;
use crate::modules::k8s::helm::{
    Expectation, HelmReader, Release, ReleasePrediction, expect_by_prediction, expect_by_state, inspect_objects,
};
use crate::value::Result;

/// What the release is compared with.
pub(super) enum Goal<'a> {
    Absent,
    /// What the chart renders, and the objects whose drift counts.
    Present(&'a ReleasePrediction, &'a [Drift]),
}

/// The status of a release about which nothing is known yet.
pub(super) fn unknown(release: &InstalledRelease, server: &str) -> AppStatus {
    let (name, namespace) = (release.name.clone(), release.target_namespace.clone());
    let mut status = AppStatus { name, namespace, cluster: server.into(), ..AppStatus::default() };
    status.details.kind = AppKind::HelmRelease;
    status
}

pub(super) async fn fill(
    status: &mut AppStatus,
    helm: &HelmReader,
    stored: Option<&Release>,
    goal: Goal<'_>,
    rules: &HealthChecks,
) -> Result<()> {
    let mut findings = Findings::default();
    status.revision = stored.map(|(listed, _)| listed.revision.clone());
    status.details.chart = stored.map(|(listed, _)| listed.chart.clone());
    let by_state = expect_by_state(stored, matches!(goal, Goal::Absent), &mut findings)?;
    let (expected, drift) = match (goal, by_state) {
        (Goal::Present(prediction, drift), None) => (expect_by_prediction(stored, prediction, &mut findings)?, drift),
        (_, expected) => (expected.unwrap_or_default(), &[][..]),
    };
    // Only `driftDetection` says which differences from the manifest count.
    let compared = |(manifest, expectation): (Json, Expectation)| {
        let has_drifted = drift.iter().any(|drift| drift.manifest == manifest);
        (manifest, if expectation == Expectation::Stored { Expectation::Compared { has_drifted } } else { expectation })
    };
    let expected = expected.into_iter().map(compared).collect();
    inspect_objects(helm.required_cluster()?, &status.namespace, expected, rules, &mut findings).await?;
    findings.fill(status);
    Ok(())
}
