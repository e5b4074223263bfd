//! The output of `runbook status`: whether each application is in sync and healthy.

use anstyle::AnsiColor;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::Console;
use crate::contract::{AppStatus, Health};
use crate::controller::{Secrets, Warning};
use crate::engine::{Event, PlanStatus, Reporter, TaskStatus};
use crate::value::Error;

const FORMAT_VERSION: u32 = 1;

/// The reporter that collects the status of every application in a run.
#[derive(Default)]
pub(crate) struct StatusReport(Mutex<CollectedStatus>);

#[derive(Default)]
struct CollectedStatus {
    apps: Vec<AppRow>,
    /// The failures that no application's problems explain. Applications after such a failure are not listed.
    failures: Vec<Error>,
    /// How many tasks without an application were skipped because they depend on an earlier task.
    dependent_tasks: usize,
}

#[derive(Serialize)]
struct AppRow {
    host: String,
    #[serde(flatten)]
    app: AppStatus,
}

impl Reporter for StatusReport {
    fn report(&self, event: Event) {
        let (Event::ItemDone(result) | Event::TaskDone(result)) = event else { return };
        if result.is_loop_summary {
            return;
        }
        let collected = &mut *self.0.lock();
        for mut app in result.outcome.apps.iter().cloned() {
            if result.no_log && !app.problems.is_empty() {
                app.problems = vec![Secrets::NO_LOG.into()];
            }
            collected.apps.push(AppRow { host: result.host.into(), app });
        }
        let has_app_problems = result.outcome.apps.iter().any(|app| !app.problems.is_empty());
        if matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable)
            && !result.is_ignored
            && !has_app_problems
        {
            let why = if result.no_log { Secrets::NO_LOG.into() } else { result.failure_text() };
            let failure = Error::new(format!("`{}` failed on {}: {why}", result.task_info.name, result.host));
            collected.failures.push(failure.at(&result.task_info.location));
        }
        collected.dependent_tasks +=
            usize::from(matches!(result.plan_status, PlanStatus::Dependent { .. }) && result.outcome.apps.is_empty());
    }
}

impl StatusReport {
    pub(crate) fn is_all_synced_and_healthy(&self) -> bool {
        self.0.lock().apps.iter().all(|row| row.app.in_sync && row.app.health == Health::Healthy)
    }

    pub(crate) fn print(&self, console: &Console, as_json: bool) {
        let collected = &mut *self.0.lock();
        collected.apps.sort_by(|one, other| (&one.app.name, &one.host).cmp(&(&other.app.name, &other.host)));
        collected.failures.iter().for_each(|failure| console.error(failure));
        if collected.dependent_tasks > 0 {
            let message = "some tasks depend on earlier ones and were left out; `runbook plan` names them".into();
            console.warning(Warning { message, location: None });
        }
        match (as_json, collected.apps.is_empty()) {
            (true, _) => console.print(&format!("{:#}", json!({"format": FORMAT_VERSION, "apps": collected.apps}))),
            (false, true) => console.print("The playbooks deploy no app."),
            (false, false) => print_table(console, &collected.apps),
        }
    }
}

fn print_table(console: &Console, rows: &[AppRow]) {
    let cells = |AppRow { host, app }: &AppRow| {
        let short = |revision: &str| {
            if revision.len() >= 40 { revision.chars().take(8).collect() } else { revision.to_owned() }
        };
        [
            format!("{}/{}", app.namespace, app.name),
            host.clone(),
            app.cluster.clone(),
            if app.in_sync { "in sync" } else { "out of sync" }.into(),
            format!("{:?}", app.health).to_lowercase(),
            app.revision.as_ref().map_or("-".into(), |all| all.split(", ").map(short).join(", ")),
        ]
    };
    let heading = ["APP", "HOST", "CLUSTER", "SYNC", "HEALTH", "REVISION"].map(String::from);
    let table = rows.iter().map(cells).collect_vec();
    let width =
        |column: usize| table.iter().chain([&heading]).map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = (0..heading.len()).map(width).collect_vec();
    let line = |cells: &[String]| cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join("  ");
    console.print(line(&heading).trim_end());
    for (AppRow { app, .. }, cells) in rows.iter().zip(&table) {
        let colour = match app.health {
            Health::Healthy if app.in_sync => AnsiColor::Green,
            Health::Degraded | Health::Unknown => AnsiColor::Red,
            _ => AnsiColor::Yellow,
        };
        console.print_coloured(line(cells).trim_end(), colour);
        app.problems
            .iter()
            .flat_map(|problem| problem.lines())
            .for_each(|problem| console.print(&format!("  {problem}")));
    }
}
