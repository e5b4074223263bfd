//! What a survey says of the app's state.

use super::prune::Reprieve;
use super::record::UNFINISHED;
use super::survey::Survey;
use crate::cluster::{ClusterReader, health_problem};
use crate::contract::{AppStatus, Health};

/// With `is_synced`, the state after the survey's changes.
pub(super) async fn describe(survey: &Survey, cluster: &ClusterReader, is_synced: bool, standing: &mut AppStatus) {
    let record = survey.stored.as_ref().map(|(_, record)| record);
    standing.revision = match is_synced && survey.needs_sync() {
        true => Some(survey.revision.clone()),
        false => record.map(|record| record.revision.clone()),
    };
    let (mut differences, mut ailments, mut health) = (Vec::new(), Vec::new(), Health::Healthy);
    for item in survey.items.iter().filter(|item| item.hook.is_none()) {
        let address = item.step.address();
        let Some(object) = &item.current else {
            differences.push(format!("{address} is missing"));
            health = health.max(Health::Missing);
            continue;
        };
        differences.extend((item.differs && !is_synced).then(|| format!("{address} differs from the source")));
        if let Some(lack) = health_problem(&address.resource, object) {
            let doom = if is_synced { None } else { cluster.permanent_failure(address, object).await };
            health = health.max(if doom.is_some() { Health::Degraded } else { Health::Progressing });
            ailments.push(doom.unwrap_or_else(|| format!("{address}: {lack}")));
        }
    }
    differences.extend(survey.leftovers.iter().filter_map(|leftover| match &leftover.stays {
        None if !is_synced => Some(format!("{} is to be deleted", leftover.address)),
        Some(Reprieve::Because(why)) => Some(format!("{} has left the source, and stays: {why}", leftover.address)),
        _ => None,
    }));
    match record.map(|record| record.hooks.as_str()).filter(|_| !is_synced) {
        Some(UNFINISHED) => differences.push("the last sync did not finish".into()),
        Some(digest) if digest != survey.hooks_digest => differences.push("its hooks have changed".into()),
        None if differences.is_empty() && !is_synced && survey.needs_sync() => {
            differences.push("its hooks have not run".into())
        }
        _ => {}
    }
    (standing.in_sync, standing.health) = (differences.is_empty(), health);
    standing.problems = [differences, ailments].concat();
}
