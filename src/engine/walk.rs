//! Walks a set of hosts through a play's steps. The linear strategy walks them all at once; the others, each alone.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::batch::Batch;
use super::job::{Finished, Job};
use super::{Event, Status, Title, selection};
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::{ActionKind, Block, PlayStep, Role, Task};
use crate::value::{Error, Result};

/// Where in the play the walk is.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// A block around it has a `rescue`.
    pub rescuable: bool,
    pub in_handler: bool,
}

impl Batch {
    pub async fn run_play(self: &Arc<Self>, hosts: &[HostId]) -> Result<()> {
        let top = Position::default();
        self.gather_facts(hosts).await?;
        let flush_tags = [&self.play.inherited.tags[..], &["always".into()]].concat();
        for section in &self.play.sections {
            let started = self.going(hosts);
            self.steps(section, &started, top).await?;
            if selection::is_selected(&flush_tags, &self.run.controller.config) {
                let forced = if self.policy.force_handlers { self.catch(&started) } else { Vec::new() };
                self.flush_handlers(&started, top).await?;
                self.progress.lock().failing.extend(forced);
            }
        }
        Ok(())
    }

    async fn gather_facts(self: &Arc<Self>, hosts: &[HostId]) -> Result<()> {
        let (task, config) = (&self.play.gather_facts_task, &self.run.controller.config);
        let gathering = config.text(config::DEFAULT_GATHERING);
        let is_wanted = self.policy.gather_facts.unwrap_or(gathering != Some("explicit"));
        if !is_wanted || !selection::is_selected(&task.inherited.tags, config) {
            return Ok(());
        }
        let mut hosts = self.going(hosts);
        if gathering == Some("smart") {
            hosts.retain(|host| !self.run.hosts.read().get(*host).is_some_and(|state| state.gathered));
        }
        self.task(task, &hosts, Position::default()).await?;
        self.going(&hosts).into_iter().for_each(|host| self.run.hosts.write().get_mut(host).gathered = true);
        Ok(())
    }

    pub fn steps<'a>(
        self: &'a Arc<Self>,
        steps: &'a [PlayStep],
        hosts: &'a [HostId],
        at: Position,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for step in steps {
                let hosts = self.going(hosts);
                match step {
                    _ if hosts.is_empty() => break,
                    PlayStep::Task(task) if at.in_handler || self.is_wanted(task) => {
                        self.task(task, &hosts, at).await?
                    }
                    PlayStep::Task(_) => {}
                    PlayStep::Block(block) => self.block(block, &hosts, at).await?,
                    PlayStep::Role(role, steps) => self.role(role, steps, hosts, at).await?,
                }
            }
            Ok(())
        })
    }

    fn is_wanted(&self, task: &Task) -> bool {
        let mut awaiting_start = self.run.awaiting_start.lock();
        if let Some(start) = self.run.options.start_at_task.as_deref().filter(|_| *awaiting_start) {
            *awaiting_start = !selection::is_start(task, start);
        }
        !*awaiting_start && selection::is_selected(&task.inherited.tags, &self.run.controller.config)
    }

    fn is_confirmed(&self, task: &Task) -> Result<bool> {
        if !self.run.stepping.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let question =
            format!("Perform task: {} (N)o/(y)es/(c)ontinue: ", task.with_role_prefix(&task.name().to_string()));
        let answer = self.run.shared.prompt(&question, true)?.ok_or_else(|| Error::new("`--step` needs a terminal"))?;
        let answer = answer.trim().to_lowercase();
        let stops_asking = matches!(answer.as_str(), "c" | "continue");
        self.run.stepping.store(!stops_asking, Ordering::Relaxed);
        Ok(stops_asking || matches!(answer.as_str(), "y" | "yes"))
    }

    async fn block(self: &Arc<Self>, block: &Block, hosts: &[HostId], at: Position) -> Result<()> {
        let rescues = !block.rescue.is_empty();
        self.steps(&block.body, hosts, Position { rescuable: at.rescuable || rescues, ..at }).await?;
        if rescues {
            self.steps(&block.rescue, &self.catch(hosts), at).await?;
        }
        if !block.always.is_empty() {
            let failing = self.catch(hosts);
            self.steps(&block.always, hosts, at).await?;
            self.progress.lock().failing.extend(failing);
        }
        Ok(())
    }

    async fn role(
        self: &Arc<Self>,
        role: &Role,
        steps: &[PlayStep],
        mut hosts: Vec<HostId>,
        at: Position,
    ) -> Result<()> {
        let before: Vec<_> = {
            let progress = self.progress.lock();
            if let Some(done) = role.dedup_key.as_ref().and_then(|identity| progress.roles_run.get(identity)) {
                hosts.retain(|host| !done.contains(host));
            }
            hosts.iter().map(|host| progress.tasks_run.get(host).copied()).collect()
        };
        self.steps(steps, &hosts, at).await?;
        let mut progress = self.progress.lock();
        for (host, before) in hosts.into_iter().zip(before) {
            progress.leaving_role.remove(&host);
            let completed = progress.tasks_run.get(&host).copied() != before && !progress.failing.contains(&host);
            if let Some(identity) = role.dedup_key.clone().filter(|_| completed) {
                progress.roles_run.entry(identity).or_default().insert(host);
            }
        }
        Ok(())
    }

    pub async fn task(self: &Arc<Self>, task: &Arc<Task>, hosts: &[HostId], at: Position) -> Result<()> {
        let Some(first) = hosts.first().copied() else { return Ok(()) };
        if let ActionKind::Meta(action) = task.action.kind {
            return self.meta(task, action, hosts, at).await;
        }
        let scope = self.variables(task, Some(first))?.into_scope();
        if !self.is_confirmed(task)? {
            return Ok(());
        }
        let run_once = task.inherited.flag("run_once", &scope)? == Some(true);
        if run_once && !self.in_step() {
            self.run
                .controller
                .warn("`run_once` needs the linear strategy: the task runs for every host", task.location());
        }
        let shares_result = run_once && self.in_step();
        let module_runs_once = matches!(task.action.kind, ActionKind::Native(entry) if entry.spec.runs_once);
        let runners = if shares_result || module_runs_once { &hosts[..1] } else { hosts };
        let throttle = task.inherited.count("throttle", &scope)?.filter(|throttle| *throttle > 0);
        let title = self.announce(task, &scope, runners.len());

        let mut left_to_do = Vec::new();
        let mut any_failed = false;
        let runners = runners.iter().copied().take_while(|_| !self.run.is_halting());
        let jobs = runners.enumerate().map(|(order, host)| self.job(task, &title, host, order, throttle));
        let mut finishing =
            stream::iter(jobs).buffer_unordered(throttle.unwrap_or(usize::MAX).min(self.forks())).boxed();
        while let Some(finished) = finishing.next().await {
            let (order, finished) = finished?;
            if finished.was_stopped_idle() {
                continue;
            }
            let alone = [finished.host];
            let status = self.record(task, &title, &finished, if shares_result { hosts } else { &alone }, at)?;
            any_failed |= matches!(status, Status::Failed | Status::Unreachable);
            if status.is_success() && finished.has_more_to_do() {
                left_to_do.push((order, finished));
            }
        }
        drop(finishing);
        // In the order of the hosts, so that the inventory and the includes do not depend on which was fastest.
        left_to_do.sort_by_key(|(order, _)| *order);
        let left_to_do: Vec<Finished> = left_to_do.into_iter().map(|(_, finished)| finished).collect();
        self.change_inventory(&left_to_do).map_err(|error| error.at(task.location()))?;
        if any_failed {
            let is_fatal = task.inherited.flag("any_errors_fatal", &scope)?;
            let is_fatal =
                is_fatal.unwrap_or(self.run.controller.config.flag(config::ANY_ERRORS_FATAL)) && self.in_step();
            self.spread_failure(if is_fatal || shares_result { hosts } else { &[] }, is_fatal, at);
        }
        self.include(task, &title, left_to_do, at).await
    }

    /// Runs the task for one host, on a thread of the pool.
    async fn job(
        self: &Arc<Self>,
        task: &Arc<Task>,
        title: &Arc<Title>,
        host: HostId,
        order: usize,
        throttle: Option<usize>,
    ) -> Result<(usize, Finished)> {
        let gate = throttle.filter(|_| !self.in_step()).map(|throttle| {
            let mut progress = self.progress.lock();
            progress
                .throttles
                .entry(Arc::as_ptr(task).addr())
                .or_insert_with(|| Arc::new(Semaphore::new(throttle.min(self.forks()))))
                .clone()
        });
        let _turn = futures::future::OptionFuture::from(gate.as_ref().map(|gate| gate.acquire())).await;
        let _worker = self.workers.acquire().await;
        let job = Job::new(self, task, title, host)?;
        self.run.reporter.report(Event::HostStarted { title, host: &job.host_name });
        let finished = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(job.run())).await;
        Ok((order, finished.map_err(|cause| Error::new(format!("runbook has a bug: {cause}")).at(task.location()))?))
    }

    /// A failure under `run_once` or `any_errors_fatal` is one for the `others` too.
    fn spread_failure(&self, others: &[HostId], is_fatal: bool, at: Position) {
        let ends_run = is_fatal && !at.rescuable;
        for host in self.going(if ends_run { &self.hosts } else { others }) {
            self.fail(host, at.rescuable);
        }
        if ends_run && !std::mem::replace(&mut self.progress.lock().fatal, true) {
            self.run.reporter.report(Event::NoHostsLeft);
        }
        self.view.hosts.write().forget_names();
        self.check_failures();
    }
}
