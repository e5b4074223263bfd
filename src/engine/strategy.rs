//! Runs a set of hosts through a play's steps. The linear strategy passes all hosts of a batch through this code
//! together. The `free` and `host_pinned` strategies pass each host through it alone.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::{BoxFuture, OptionFuture};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::batch::Batch;
use super::host_task::{FinishedTask, HostTask};
use super::suspended::PlayWalk;
use super::{Event, TaskInfo, TaskStatus, selection, task_modules};
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::{ActionKind, Block, PlayStep, Role, Task};
use crate::template::Scope;
use crate::value::{Error, Result};

/// What encloses the step that is running.
#[derive(Clone, Copy, Default)]
pub(super) struct StepContext {
    /// Whether an enclosing block has a `rescue`.
    pub is_rescuable: bool,
    pub is_in_handler: bool,
}

impl Batch {
    pub(super) async fn run_play(self: &Arc<Self>, hosts: &[HostId]) -> Result<()> {
        self.walk_play(PlayWalk::new(hosts)).await
    }

    pub(super) async fn walk_play(self: &Arc<Self>, mut walk: PlayWalk) -> Result<()> {
        let top_level = StepContext::default();
        self.clear_preconditions(&walk.hosts);
        self.gather_facts(&walk.hosts).await?;
        self.end_outermost_step(&mut walk).await?;
        let flush_tags = [&self.play.inherited.tags[..], &["always".into()]].concat();
        for section in &self.play.sections {
            let mut started = self.active_hosts(&walk.hosts);
            for step in section {
                self.run_steps(std::slice::from_ref(step), &started, top_level).await?;
                started.extend(self.end_outermost_step(&mut walk).await?);
            }
            if selection::is_selected(&flush_tags, &self.run.controller.config) {
                let forced = if self.policy.force_handlers { self.resume_failing(&started) } else { Vec::new() };
                self.flush_handlers(&started, top_level).await?;
                self.progress.lock().failing.extend(forced);
            }
            self.end_outermost_step(&mut walk).await?;
        }
        Ok(())
    }

    async fn gather_facts(self: &Arc<Self>, hosts: &[HostId]) -> Result<()> {
        let task = &self.play.gather_facts_task;
        let config = &self.run.controller.config;
        let gathering = config.text(config::DEFAULT_GATHERING);
        let is_wanted = self.policy.gather_facts.unwrap_or(gathering != Some("explicit"));
        if !is_wanted || !selection::is_selected(&task.inherited.tags, config) {
            return Ok(());
        }
        let mut hosts = self.active_hosts(hosts);
        if gathering == Some("smart") {
            hosts.retain(|host| !self.run.hosts.read().get(*host).is_some_and(|state| state.has_gathered_facts));
        }
        self.gather_facts_of(&hosts).await
    }

    pub(super) async fn gather_facts_of(self: &Arc<Self>, hosts: &[HostId]) -> Result<()> {
        self.run_task(&self.play.gather_facts_task, hosts, StepContext::default()).await?;
        self.active_hosts(hosts)
            .into_iter()
            .for_each(|host| self.run.hosts.write().get_mut(host).has_gathered_facts = true);
        Ok(())
    }

    pub(super) fn run_steps<'a>(
        self: &'a Arc<Self>,
        steps: &'a [PlayStep],
        hosts: &'a [HostId],
        step_context: StepContext,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for (index, step) in steps.iter().enumerate() {
                let hosts = self.active_hosts(hosts);
                match step {
                    _ if hosts.is_empty() => break,
                    PlayStep::Task(task) if step_context.is_in_handler || self.should_run(task) => {
                        self.run_task(task, &hosts, step_context).await?;
                    }
                    PlayStep::Task(_) => {}
                    PlayStep::Block(block) => self.run_block(block, &hosts, step_context).await?,
                    PlayStep::Role(role, steps) => self.run_role(role, steps, hosts.clone(), step_context).await?,
                }
                self.add_missed_steps(&hosts, |missed| missed.extend_from_slice(&steps[index + 1..]));
            }
            Ok(())
        })
    }

    /// Whether the tags and `--start-at-task` select the task. Reaching the start task ends the wait for it.
    fn should_run(&self, task: &Task) -> bool {
        let mut awaiting_start = self.run.is_awaiting_start_task.lock();
        if let Some(start) = self.run.options.start_at_task.as_deref().filter(|_| *awaiting_start) {
            *awaiting_start = !selection::is_start_task(task, start);
        }
        !*awaiting_start && selection::is_selected(&task.inherited.tags, &self.run.controller.config)
    }

    /// Under `--step`, asks the user whether to run the task.
    fn confirm_step(&self, task: &Task) -> Result<bool> {
        if !self.run.is_stepping.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let question =
            format!("Perform task: {} (N)o/(y)es/(c)ontinue: ", task.with_role_prefix(&task.name().to_string()));
        let answer =
            self.run.run_context.prompt(&question, true)?.ok_or_else(|| Error::new("`--step` needs a terminal"))?;
        let answer = answer.trim().to_lowercase();
        let stops_asking = matches!(answer.as_str(), "c" | "continue");
        self.run.is_stepping.store(!stops_asking, Ordering::Relaxed);
        Ok(stops_asking || matches!(answer.as_str(), "y" | "yes"))
    }

    async fn run_block(self: &Arc<Self>, block: &Block, hosts: &[HostId], step_context: StepContext) -> Result<()> {
        let has_rescue = !block.rescue.is_empty();
        let unproven_before = if has_rescue { self.count_unproven_tasks(hosts) } else { Vec::new() };
        let is_tracked = has_rescue && self.is_lockstep();
        if is_tracked {
            self.progress.lock().rescuable.push(hosts.to_vec());
        }
        let in_body = StepContext { is_rescuable: step_context.is_rescuable || has_rescue, ..step_context };
        self.run_steps(&block.body, hosts, in_body).await?;
        if is_tracked {
            self.progress.lock().rescuable.pop();
        }
        let enclose_missed = |rescue: &[PlayStep], always: &[PlayStep]| {
            self.add_missed_steps(hosts, |missed| {
                let body = std::mem::take(missed);
                missed.push(PlayStep::Block(Block { body, rescue: rescue.to_vec(), always: always.to_vec() }));
            });
        };
        if has_rescue {
            enclose_missed(&block.rescue, &[]);
            let may_fail = self.hosts_that_may_fail(&unproven_before);
            let (skipping, rescued): (Vec<_>, Vec<_>) =
                hosts.iter().partition(|host| self.progress.lock().skipping_rescue.remove(*host));
            for host in skipping {
                self.mark_failed(host, step_context.is_rescuable);
            }
            let failed = self.resume_failing(&rescued).into_iter().map(|host| (host, None));
            self.run_steps_under(&block.rescue, failed.chain(may_fail).collect(), step_context).await?;
        }
        if !block.always.is_empty() {
            enclose_missed(&[], &block.always);
            let failing = self.resume_failing(hosts);
            self.run_steps(&block.always, hosts, step_context).await?;
            self.progress.lock().failing.extend(failing);
        }
        Ok(())
    }

    /// Runs a role's steps, except on hosts where a role with the same identity has already completed.
    async fn run_role(
        self: &Arc<Self>,
        role: &Arc<Role>,
        steps: &[PlayStep],
        mut hosts: Vec<HostId>,
        step_context: StepContext,
    ) -> Result<()> {
        let before: Vec<_> = {
            let progress = self.progress.lock();
            if let Some(done) = progress.roles_run.get(&role.identity).filter(|_| !role.allows_duplicates) {
                hosts.retain(|host| !done.contains(host));
            }
            hosts.iter().map(|host| progress.tasks_run.get(host).copied()).collect()
        };
        self.run_steps(steps, &hosts, step_context).await?;
        self.add_missed_steps(&hosts, |missed| *missed = vec![PlayStep::Role(role.clone(), std::mem::take(missed))]);
        let progress = &mut *self.progress.lock();
        let done = progress.roles_run.entry(role.identity.clone()).or_default();
        for (host, before) in hosts.into_iter().zip(before) {
            progress.leaving_role.remove(&host);
            let is_interrupted = progress.failing.contains(&host) || progress.suspended.contains_key(&host);
            if progress.tasks_run.get(&host).copied() != before && !is_interrupted {
                done.insert(host);
            }
        }
        Ok(())
    }

    pub(super) async fn run_task(
        self: &Arc<Self>,
        task: &Arc<Task>,
        hosts: &[HostId],
        step_context: StepContext,
    ) -> Result<()> {
        let Some(first) = hosts.first().copied() else { return Ok(()) };
        self.run.inventory.read().load_variables(hosts)?;
        if let ActionKind::Meta(action) = task.action.kind {
            return self.run_meta(task, action, hosts, step_context).await;
        }
        let scope = self.task_variables(task, Some(first))?.into_scope();
        if !self.confirm_step(task)? {
            return Ok(());
        }
        let run_once = task.inherited.flag("run_once", &scope)? == Some(true);
        if run_once && !self.is_lockstep() {
            self.run
                .controller
                .warn("`run_once` needs the linear strategy: the task runs for every host", task.location());
        }
        let shares_result = run_once && self.is_lockstep();
        let runs_once = shares_result || (hosts.len() > 1 && task_modules::runs_once(task, &scope)?);
        let task_hosts = if runs_once { &hosts[..1] } else { hosts };
        let sharing_hosts = if shares_result { self.reachable_members() } else { Vec::new() };
        let throttle = task.inherited.count("throttle", &scope)?.filter(|throttle| *throttle > 0);
        let task_info = self.start_task(task, &scope, task_hosts.len());
        self.run.reporter.ready().await;

        let mut deferred = Vec::new();
        let mut any_failed = false;
        let machine_locks = &self.machine_locks(task, task_hosts);
        let task_hosts = task_hosts.iter().copied().take_while(|_| !self.run.is_shutting_down());
        let host_tasks = task_hosts.enumerate().map(|(order, host)| {
            let run = self.run_on_host(task, &task_info, host, order, throttle);
            async move {
                let _turn = OptionFuture::from(machine_locks.get(&host).map(|lock| lock.lock())).await;
                run.await
            }
        });
        let results =
            stream::iter(host_tasks).buffer_unordered(throttle.unwrap_or(usize::MAX).min(self.forks())).boxed();
        let record = |finished: Result<(usize, FinishedTask)>| {
            let (order, finished) = finished?;
            if finished.was_stopped_before_changes() {
                return Ok(());
            }
            let own_host = [finished.host];
            let status = self.record_result(
                task,
                &task_info,
                &finished,
                if shares_result { &sharing_hosts[..] } else { &own_host },
                step_context,
            )?;
            any_failed |= status.is_failure();
            // A plan also goes into an include that it has skipped, if a real run might not skip it.
            if (status.is_success() || status == TaskStatus::Skipped) && finished.has_deferred_work() {
                deferred.push((order, finished));
            }
            Ok(())
        };
        self.finish_all(results, record).await?;
        // Sort by host, so that the inventory and the includes do not depend on which host was fastest.
        deferred.sort_by_key(|(order, _)| *order);
        let deferred: Vec<FinishedTask> = deferred.into_iter().map(|(_, finished)| finished).collect();
        self.apply_inventory_changes(&deferred).map_err(|error| error.at(task.location()))?;
        if any_failed {
            let others = self.spread_failure(task, &scope, runs_once, step_context)?;
            if shares_result && task.is_beside_rescue {
                self.progress.lock().skipping_rescue.extend(others);
            }
        }
        self.run_includes(task, &task_info, deferred, step_context).await
    }

    /// Runs the task for one host, as its own Tokio task.
    async fn run_on_host(
        self: &Arc<Self>,
        task: &Arc<Task>,
        task_info: &Arc<TaskInfo>,
        host: HostId,
        order: usize,
        throttle: Option<usize>,
    ) -> Result<(usize, FinishedTask)> {
        let semaphore = throttle.filter(|_| !self.is_lockstep()).map(|throttle| {
            let mut progress = self.progress.lock();
            progress
                .throttles
                .entry(Arc::as_ptr(task).addr())
                .or_insert_with(|| Arc::new(Semaphore::new(throttle.min(self.forks()))))
                .clone()
        });
        let _throttle_permit = OptionFuture::from(semaphore.as_ref().map(|semaphore| semaphore.acquire())).await;
        let _worker_permit = self.workers.acquire().await;
        let host_task = HostTask::new(self, task, task_info, host)?;
        self.run.reporter.report(Event::HostStarted { task_info, host: &host_task.host_name });
        // Without lockstep, this is the event by which callbacks learn of the task.
        if !self.is_lockstep() {
            self.run.reporter.ready().await;
        }
        let finished = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(host_task.run())).await;
        Ok((order, finished.map_err(|cause| Error::new(format!("runbook has a bug: {cause}")).at(task.location()))?))
    }

    /// After the task has failed on a host, fails the other hosts too if it has `any_errors_fatal` or ran once for all.
    /// If a `rescue` handles the failure, those are the hosts in its block. Otherwise they are the whole batch, and a
    /// fatal failure ends the run. Returns the hosts that it has failed.
    pub(super) fn spread_failure(
        &self,
        task: &Task,
        scope: &Scope,
        ran_once: bool,
        step_context: StepContext,
    ) -> Result<Vec<HostId>> {
        let is_fatal = task.inherited.flag("any_errors_fatal", scope)?;
        let is_fatal =
            is_fatal.unwrap_or(self.run.controller.config.flag(config::ANY_ERRORS_FATAL)) && self.is_lockstep();
        let ends_run = is_fatal && !step_context.is_rescuable;
        let mut others = Vec::new();
        if is_fatal || ran_once {
            let in_block = self.progress.lock().rescuable.last().filter(|_| step_context.is_rescuable).cloned();
            others = self.active_hosts(&in_block.unwrap_or_else(|| self.reachable_members()));
            for host in &others {
                self.mark_failed(*host, step_context.is_rescuable);
            }
        }
        if ends_run && !std::mem::replace(&mut self.progress.lock().has_fatal_error, true) {
            self.run.reporter.report(Event::NoHostsLeft);
        }
        self.play_state.hosts.write().clear_cached_names();
        self.check_max_fail_percentage();
        Ok(others)
    }
}
