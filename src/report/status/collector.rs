//! Collects the status of every application from the events of a run, and takes the secrets out of it.

use parking_lot::Mutex;

use super::{AppRow, FleetStatus, LeftOutTask};
use crate::cluster::helm::split_url_credentials;
use crate::cluster::mentions_denied_read;
use crate::contract::AppStatus;
use crate::controller::Secrets;
use crate::engine::{Event, PlanStatus, Reporter, TaskResult};
use crate::report::Console;
use crate::value::Error;

const APP_MODULES: &[&str] = &["k8s_app", "argocd_app", "flux_app", "helm"];

#[derive(Default)]
pub(crate) struct StatusCollector(Mutex<FleetStatus>);

impl Reporter for StatusCollector {
    fn report(&self, event: Event) {
        match event {
            Event::ItemDone(result) | Event::TaskDone(result) if !result.is_loop_summary => self.add_result(&result),
            Event::Recap { hosts, .. } => self.0.lock().has_failed_host = hosts.values().any(|stats| stats.failed > 0),
            _ => {}
        }
    }
}

impl StatusCollector {
    fn add_result(&self, result: &TaskResult) {
        let fleet = &mut *self.0.lock();
        let (apps, host, task) = (&result.outcome.apps, result.host, &result.task_info.name);
        fleet.apps.extend(apps.iter().map(|app| AppRow { host: host.into(), app: without_secrets(app, result) }));
        let hide = |text: &str| if result.no_log { Secrets::NO_LOG.into() } else { result.hide(text) };
        if result.status.is_failure() && !result.is_ignored {
            fleet.has_failed_app_task |= !apps.is_empty();
            let why = result.outcome.failure.as_ref().map_or("", |failure| &failure.message);
            // The failure of a task with many apps puts the application's name before that application's problem.
            if !apps.iter().filter_map(|app| app.problems.last()).any(|problem| why.ends_with(problem)) {
                let failure = Error::new(format!("`{task}` failed on {host}: {}", hide(&result.failure_text())));
                fleet.failures.push(failure.at(&result.task_info.location));
            }
        }
        let PlanStatus::Dependent { reason, .. } = result.plan_status else { return };
        let module = result.call.and_then(|call| call.split(':').next()).unwrap_or_default();
        let deploys_apps = APP_MODULES.contains(&module);
        if apps.iter().any(|app| !app.problems.is_empty()) {
            return;
        }
        if deploys_apps || mentions_denied_read(reason) {
            fleet.left_out.push(LeftOutTask {
                host: host.into(),
                task: task.clone(),
                reason: hide(reason),
                deploys_apps,
            });
        } else {
            fleet.dependent_tasks += 1;
        }
    }

    /// `errors` have ended the run. The run's secrets are hidden only now, as a later task may have revealed one.
    pub(crate) fn finish(&self, console: &Console, errors: &[Error]) -> FleetStatus {
        let mut fleet = std::mem::take(&mut *self.0.lock());
        fleet.errors = fleet.failures.iter().chain(errors).map(|error| error.message.clone()).collect();
        let of_apps = fleet.apps.iter_mut().flat_map(|row| row.app.texts_mut().chain([&mut row.host]));
        let of_tasks = fleet.left_out.iter_mut().flat_map(|task| [&mut task.host, &mut task.task, &mut task.reason]);
        for text in of_apps.chain(of_tasks).chain(&mut fleet.errors) {
            *text = console.secrets.hide(text).into_owned();
        }
        fleet.apps.sort_by(|one, other| (&one.app.name, &one.host).cmp(&(&other.app.name, &other.host)));
        fleet
    }
}

fn without_secrets(app: &AppStatus, result: &TaskResult) -> AppStatus {
    let mut app = AppStatus { cluster: split_url_credentials(&app.cluster).0, ..app.clone() };
    if result.no_log {
        app.details.objects.clear();
        for lines in [&mut app.problems, &mut app.details.unchecked].into_iter().filter(|lines| !lines.is_empty()) {
            *lines = vec![Secrets::NO_LOG.into()];
        }
    }
    for text in app.texts_mut() {
        *text = result.hide(text);
    }
    app
}
