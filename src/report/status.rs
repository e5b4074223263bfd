//! The applications of a run, and how each stands.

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

const FORMAT: u32 = 1;

#[derive(Default)]
pub struct Roll(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    apps: Vec<Row>,
    /// Of the tasks that told of no app. An app after one of them is not listed.
    failures: Vec<Error>,
    unjudged_tasks: usize,
}

#[derive(Serialize)]
struct Row {
    host: String,
    #[serde(flatten)]
    app: AppStatus,
}

impl Reporter for Roll {
    fn report(&self, event: Event) {
        let (Event::ItemDone(result) | Event::TaskDone(result)) = event else { return };
        if result.is_loop_summary {
            return;
        }
        let heard = &mut *self.0.lock();
        for mut app in result.outcome.apps.iter().cloned() {
            if result.no_log && !app.problems.is_empty() {
                app.problems = vec![Secrets::NO_LOG.into()];
            }
            heard.apps.push(Row { host: result.host.into(), app });
        }
        let tells_of_its_failure = result.outcome.apps.iter().any(|app| !app.problems.is_empty());
        if matches!(result.status, TaskStatus::Failed | TaskStatus::Unreachable)
            && !result.is_ignored
            && !tells_of_its_failure
        {
            let why = if result.no_log { Secrets::NO_LOG.into() } else { result.failure_text() };
            let failure = Error::new(format!("`{}` failed on {}: {why}", result.task_info.name, result.host));
            heard.failures.push(failure.at(&result.task_info.location));
        }
        heard.unjudged_tasks +=
            usize::from(matches!(result.plan_status, PlanStatus::Dependent(_)) && result.outcome.apps.is_empty());
    }
}

impl Roll {
    pub fn is_all_well(&self) -> bool {
        self.0.lock().apps.iter().all(|row| row.app.in_sync && row.app.health == Health::Healthy)
    }

    pub fn print(&self, console: &Console, as_json: bool) {
        let heard = &mut *self.0.lock();
        heard.apps.sort_by(|one, other| (&one.app.name, &one.host).cmp(&(&other.app.name, &other.host)));
        heard.failures.iter().for_each(|failure| console.error(failure));
        if heard.unjudged_tasks > 0 {
            let message = "some tasks depend on earlier ones and were left out; `runbook plan` names them".into();
            console.warning(Warning { message, location: None });
        }
        match (as_json, heard.apps.is_empty()) {
            (true, _) => console.print(&format!("{:#}", json!({"format": FORMAT, "apps": heard.apps}))),
            (false, true) => console.print("The playbooks deploy no app."),
            (false, false) => print_table(console, &heard.apps),
        }
    }
}

fn print_table(console: &Console, rows: &[Row]) {
    let cells = |Row { host, app }: &Row| {
        let short = |it: &str| if it.len() >= 40 { it.chars().take(8).collect() } else { it.to_owned() };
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
    let width = |column: usize| table.iter().chain([&heading]).map(|it| it[column].chars().count()).max().unwrap_or(0);
    let widths = (0..heading.len()).map(width).collect_vec();
    let line = |cells: &[String]| cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join("  ");
    console.print(line(&heading).trim_end());
    for (Row { app, .. }, cells) in rows.iter().zip(&table) {
        let colour = match app.health {
            Health::Healthy if app.in_sync => AnsiColor::Green,
            Health::Degraded | Health::Unknown => AnsiColor::Red,
            _ => AnsiColor::Yellow,
        };
        console.line(line(cells).trim_end(), colour);
        app.problems.iter().flat_map(|it| it.lines()).for_each(|problem| console.print(&format!("  {problem}")));
    }
}
