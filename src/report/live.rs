//! On a terminal, under the plain report: how far the play is, what each host is busy with, and what has failed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anstyle::AnsiColor;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Console;
use crate::engine::{Event, Reporter, TaskStatus};

const REDRAW: Duration = Duration::from_millis(100);
const MOST_HOSTS: usize = 6;
const MOST_FAILURES: usize = 3;
const BAR: usize = 12;

#[derive(Default)]
pub struct Live(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    play: String,
    /// The latest task's id, its hosts, and how many of them are done.
    task: (usize, usize, usize),
    ok: usize,
    changed: usize,
    /// The one that has been busy longest comes first.
    busy: IndexMap<String, Busy>,
    failures: Vec<String>,
}

struct Busy {
    task: String,
    activity: Option<String>,
    since: Instant,
}

/// The view is on the screen until this is dropped.
pub struct Showing {
    console: Console,
    _redrawing: AbortOnDropHandle<()>,
}

impl Live {
    pub fn show(self: &Arc<Self>, console: &Console) -> Showing {
        let (live, screen, started) = (self.clone(), console.clone(), Instant::now());
        let redrawing = tokio::spawn(async move {
            loop {
                tokio::time::sleep(REDRAW).await;
                let (columns, rows) = screen_size();
                let mut lines = live.0.lock().lines(&screen, started.elapsed(), columns);
                lines.truncate(usize::saturating_sub(rows, 1));
                screen.set_footer(lines);
            }
        });
        console.open_footer();
        Showing { console: console.clone(), _redrawing: AbortOnDropHandle::new(redrawing) }
    }

    pub fn note(&self, host: &str, activity: String) {
        if let Some(busy) = self.0.lock().busy.get_mut(host) {
            busy.activity = Some(activity);
        }
    }
}

impl Drop for Showing {
    fn drop(&mut self) {
        self.console.close_footer();
    }
}

impl Reporter for Live {
    fn report(&self, event: Event) {
        let progress = &mut *self.0.lock();
        match event {
            Event::PlayStarted { name } => progress.play = name.into(),
            Event::HostStarted { task_info, host } => {
                if progress.task.0 != task_info.id || progress.task.1 == 0 {
                    progress.task = (task_info.id, task_info.host_count, 0);
                }
                let busy = Busy { task: task_info.name.clone(), activity: None, since: Instant::now() };
                progress.busy.insert(host.into(), busy);
            }
            Event::Retrying { host, retries_left, .. } => {
                progress
                    .busy
                    .get_mut(host)
                    .into_iter()
                    .for_each(|it| it.activity = Some(format!("{retries_left} tries left")));
            }
            Event::Included { hosts, .. } => {
                hosts.iter().for_each(|host| _ = progress.busy.shift_remove(host.as_str()))
            }
            Event::TaskDone(result) => {
                progress.busy.shift_remove(result.host);
                progress.task.2 += usize::from(progress.task.0 == result.task_info.id);
                match result.status {
                    TaskStatus::Failed | TaskStatus::Unreachable if !result.is_ignored => {
                        let why = if result.no_log { String::new() } else { format!(": {}", result.failure_text()) };
                        progress.failures.push(format!("{}  {}{why}", result.host, result.task_info.name));
                    }
                    TaskStatus::Changed => progress.changed += 1,
                    TaskStatus::Skipped => {}
                    _ => progress.ok += 1,
                }
            }
            _ => {}
        }
    }
}

impl Progress {
    fn lines(&self, console: &Console, elapsed: Duration, columns: usize) -> Vec<String> {
        let (_, hosts, done) = self.task;
        let filled = (BAR * done).checked_div(hosts).unwrap_or(0).min(BAR);
        let bar = if columns < 70 {
            String::new()
        } else {
            format!("{}{} ", "━".repeat(filled), "┄".repeat(BAR - filled))
        };
        let counts = format!("ok={} changed={} failed={}", self.ok, self.changed, self.failures.len());
        let mut lines =
            vec![(format!("{} {bar}{done}/{hosts}  {counts}  {}", clock(elapsed), self.play), AnsiColor::Cyan)];
        for (host, busy) in self.busy.iter().take(MOST_HOSTS) {
            let doing = match &busy.activity {
                Some(activity) => format!("{activity}  ({})", busy.task),
                None => busy.task.clone(),
            };
            lines.push((format!("{} {host}  {doing}", clock(busy.since.elapsed())), AnsiColor::White));
        }
        let more = |count: usize, most, what| (count > most).then(|| format!("      and {} more {what}", count - most));
        lines.extend(more(self.busy.len(), MOST_HOSTS, "hosts").map(|line| (line, AnsiColor::White)));
        let failures = self.failures.iter().take(MOST_FAILURES).map(|failure| format!(" FAIL {failure}"));
        lines.extend(
            failures.chain(more(self.failures.len(), MOST_FAILURES, "failures")).map(|line| (line, AnsiColor::Red)),
        );
        let painted = |(line, colour): (String, _)| {
            let line = fitted(&console.hide(&line).replace(['\n', '\t'], " "), columns);
            if colour == AnsiColor::White { line } else { console.paint(&line, colour) }
        };
        [String::new()].into_iter().chain(lines.into_iter().map(painted)).collect()
    }
}

/// Columns, of which there is at least one, and rows.
pub(super) fn screen_size() -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

fn clock(time: Duration) -> String {
    format!("{:2}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

fn fitted(line: &str, columns: usize) -> String {
    if line.chars().count() <= columns {
        return line.into();
    }
    line.chars().take(columns.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::TaskInfo;

    #[test]
    fn a_narrow_view_keeps_the_time_and_what_is_waited_for() {
        let live = Live::default();
        let title = TaskInfo { id: 0, name: "Deploy\nit".into(), is_handler: false, host_count: 2, location: None };
        live.report(Event::PlayStarted { name: "Shop" });
        live.report(Event::HostStarted { task_info: &title, host: "web1" });
        live.note("web1", "waiting for Deployment shop/web".into());
        let lines = live.0.lock().lines(&Console::default(), Duration::from_secs(75), 48);
        assert_eq!(
            lines[1..],
            [" 1:15 0/2  ok=0 changed=0 failed=0  Shop", " 0:00 web1  waiting for Deployment shop/web  (D…"]
        );
    }
}
