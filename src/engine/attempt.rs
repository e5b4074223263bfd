//! One task, or one item of its loop, on one host: its condition, its module, and the verdict on its result.

use std::sync::Arc;
use std::time::Duration;

use super::job::Job;
use super::variables::TaskVariables;
use super::{Event, Foresight, Status, TaskResult, Title, arguments, foresight};
use crate::contract::{AsyncKeywords, ConnectionKeywords, Context, LoopItem, ModuleEntry, Outcome, TargetAccess};
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::{ActionKind, PlaybookLoader};
use crate::template::Scope;
use crate::value::{Error, ErrorKind, Map, Result, Text, Value};
use crate::{map, modules};

#[derive(Default)]
pub(super) struct Attempt {
    pub outcome: Outcome,
    pub delegate: Option<Text>,
    /// The delegate, if `delegate_facts` gives it the facts.
    pub facts_for: Option<HostId>,
    /// The rendered arguments of an include.
    pub include: Option<Map>,
    pub loop_variables: Arc<Map>,
    pub label: Option<Value>,
    /// What it notifies if the task as a whole has changed: in a loop, any item's change counts.
    pub notify: Vec<Text>,
    /// If it failed or could not reach its host, whether the play goes on regardless.
    pub ignored: Option<bool>,
    pub show_diff: bool,
    pub no_log: bool,
    pub foresight: Foresight,
}

impl Attempt {
    pub fn status(&self) -> Status {
        Status::of(&self.outcome.result)
    }

    pub fn report<'a>(&'a self, title: &'a Title, host: &'a str) -> TaskResult<'a> {
        TaskResult {
            title,
            host,
            delegate: self.delegate.as_deref(),
            status: self.status(),
            outcome: &self.outcome,
            item: self.label.as_ref(),
            after_items: false,
            ignored: self.ignored == Some(true),
            show_diff: self.show_diff,
            no_log: self.no_log,
            foresight: &self.foresight,
        }
    }
}

impl Job {
    pub async fn attempt(&self, variables: TaskVariables) -> Attempt {
        let scope = variables.clone().into_scope();
        let mut details = Attempt::default();
        let outcome = self.perform(&variables, &scope, &mut details).await.unwrap_or_else(Outcome::from);
        let Attempt { outcome, ignored, no_log, foresight, notify, .. } = self.conclude(outcome, &scope);
        details.notify.extend(notify);
        Attempt { outcome, ignored, no_log, foresight, ..details }
    }

    /// Lets the module note in the preview what it will look at. Any fault is met again by the attempt itself.
    pub async fn announce(&self, entry: &ModuleEntry, variables: TaskVariables) -> Result<()> {
        let scope = variables.clone().into_scope();
        if self.skipped(&scope)?.is_some() {
            return Ok(());
        }
        let context = self.context(&variables, &scope, &mut Attempt::default())?;
        entry.collect_reads(&arguments::of_module(&self.task, entry.spec, &context.scope)?, &context).await
    }

    /// Spells a failure out in the result, and decides whether it is ignored and what may be shown.
    pub fn conclude(&self, mut outcome: Outcome, scope: &Scope) -> Attempt {
        let (inherited, run) = (&self.task.inherited, &self.batch.run);
        let foresight = if run.options.mode.is_plan() { self.foresee(&mut outcome, scope) } else { Foresight::Plain };
        // What it would notify is for the plan to mark.
        let is_unknown = matches!(foresight, Foresight::Depends(_))
            || (run.options.mode.is_plan() && outcome.access != TargetAccess::None);
        let notify = if is_unknown && outcome.result.is_true("skipped") {
            self.topics(scope).unwrap_or_default()
        } else {
            Vec::new()
        };
        if !outcome.result.is_true("changed") {
            run.shared.gate.discard(outcome.command_entries.drain(..));
        }
        let mut flag = |keyword| {
            inherited.flag(keyword, scope).map_err(|error| outcome.failure = outcome.failure.take().or(Some(error)))
        };
        // If `no_log` itself cannot be rendered, hide the result. A loop's may use the item, which is gone at its end.
        let no_log = match &self.task.task_loop {
            Some(_) => inherited.flag("no_log", scope).unwrap_or(Some(true)),
            None => flag("no_log").unwrap_or(Some(true)),
        };
        spell_out(&mut outcome);
        let ignoring = match Status::of(&outcome.result) {
            Status::Failed => Some("ignore_errors"),
            Status::Unreachable => Some("ignore_unreachable"),
            _ => None,
        };
        let ignored = ignoring.map(|keyword| matches!(inherited.flag(keyword, scope), Ok(Some(true))));
        let no_log = no_log.unwrap_or(self.batch.run.controller.config.flag(config::DEFAULT_NO_LOG));
        Attempt { outcome, ignored, no_log, foresight, notify, ..Attempt::default() }
    }

    /// The task's outcome if one of its conditions does not hold.
    pub fn skipped(&self, scope: &Scope) -> Result<Option<Outcome>> {
        for condition in &self.task.inherited.when {
            if !scope.evaluate_condition(condition)? {
                let reason = "Conditional result was False";
                let result = map! { "changed" => false, "skipped" => true, "skip_reason" => reason, "false_condition" => as_data(condition) };
                return Ok(Some(result.into()));
            }
        }
        Ok(None)
    }

    /// The task's scope with `result` under the name that it registers.
    pub fn with_result(&self, variables: &TaskVariables, result: &Map) -> Scope {
        let mut variables = variables.clone();
        if let Some(name) = &self.task.register {
            Arc::make_mut(variables.local.get_or_insert_default()).insert(name, result.clone());
        }
        variables.into_scope()
    }

    async fn perform(&self, variables: &TaskVariables, scope: &Scope, details: &mut Attempt) -> Result<Outcome> {
        if let Some(skipped) = self.skipped(scope)? {
            return Ok(skipped);
        }
        if self.batch.run.options.mode.is_plan()
            && let Some(task) =
                self.batch.run.hosts.read().get(self.host).and_then(|it| it.doubts.handler_awaits.as_ref())
        {
            return Err(foresight::pending(format!("it runs only if `{task}` reports a change")));
        }
        let action = &self.task.action;
        let entry = match action.kind {
            ActionKind::Native(entry) | ActionKind::Fallback(entry) => entry,
            ActionKind::IncludeTasks | ActionKind::IncludeRole => {
                details.include = Some(arguments::of_include(&self.task, scope)?);
                return Ok(Outcome::default());
            }
            _ => {
                let name = scope.render(&(&action.name).into())?.to_string();
                let name = action.name.derive(name);
                PlaybookLoader::new(&self.batch.run.controller, &self.batch.run)
                    .resolve_module(&name, &self.task.inherited)?
            }
        };
        let context = self.context(variables, scope, details)?;
        let given = arguments::of_module(&self.task, entry.spec, &context.scope)?;
        let topics = self.topics(scope)?;
        let mut outcome = self.until_it_holds(entry, &given, &context, variables).await?;
        if let Some(delegate) = &details.delegate {
            context.run.release(delegate).await;
        }
        // A `rescue` reads `msg`, also where only `failed_when` or `until` made the task fail.
        if outcome.result.is_true("failed") {
            outcome.result.entry("msg".into()).or_insert("a condition on its result made the task fail".into());
        }
        if Status::of(&outcome.result) != Status::Skipped {
            details.notify = topics;
        }
        Ok(outcome)
    }

    fn topics(&self, scope: &Scope) -> Result<Vec<Text>> {
        let as_text = |topic: &Value| topic.as_text().cloned().unwrap_or_else(|| topic.to_string().into());
        let topics = self.task.inherited.keyword("notify", scope)?.unwrap_or_default();
        Ok(topics.as_items().iter().flat_map(Value::as_items).map(as_text).collect())
    }

    fn context(&self, variables: &TaskVariables, scope: &Scope, details: &mut Attempt) -> Result<Context> {
        let (run, inherited) = (&self.batch.run, &self.task.inherited);
        let keyword = |name| inherited.keyword(name, scope);
        let (mut task_scope, mut host_scope) = (scope.clone(), scope.clone());
        if let Some(delegate) = keyword("delegate_to")?.filter(Value::is_truthy).map(|name| name.to_string()) {
            let delegated = variables.on_delegate(&delegate);
            details.facts_for =
                delegated.host.filter(|_| matches!(inherited.flag("delegate_facts", scope), Ok(Some(true))));
            details.delegate = Some(delegate.into());
            host_scope = delegated.into_scope();
            let mut variables = variables.clone();
            variables.delegate = Some(host_scope.clone());
            task_scope = variables.into_scope();
        }
        details.show_diff = inherited.flag("diff", scope)?.unwrap_or(run.controller.config.flag(config::DIFF_ALWAYS));
        let context = Context {
            task: self.title.name.as_str().into(),
            inventory_hostname: self.host_name.clone(),
            included_by: inherited.included_by.clone(),
            host: details.delegate.clone().unwrap_or_else(|| self.host_name.clone()),
            scope: task_scope,
            host_scope,
            keywords: ConnectionKeywords {
                connection: keyword("connection")?,
                remote_user: keyword("remote_user")?,
                port: keyword("port")?,
                should_become: keyword("become")?,
                become_method: keyword("become_method")?,
                become_user: keyword("become_user")?,
                become_exe: keyword("become_exe")?,
                become_flags: keyword("become_flags")?,
            },
            environment: arguments::environment(
                &self.task,
                scope,
                Arc::ptr_eq(&self.task, &self.batch.play.gather_facts_task),
            )?,
            loop_item: LoopItem {
                variables: variables.local.clone().unwrap_or_default(),
                turn: variables.turn.clone(),
                read_ahead: variables.read_ahead.clone(),
            },
            asynchronous: self.asynchronous(scope)?,
            check_mode: run.options.mode.checks_task(inherited.flag("check_mode", scope)?),
            diff_mode: details.show_diff || run.options.mode.is_plan(),
            no_log: inherited
                .flag("no_log", scope)
                .unwrap_or(Some(true))
                .unwrap_or(run.controller.config.flag(config::DEFAULT_NO_LOG)),
            location: self.title.place.clone(),
            run: run.shared.clone(),
        };
        modules::select_cluster(context)
    }

    fn asynchronous(&self, scope: &Scope) -> Result<Option<AsyncKeywords>> {
        let seconds = |number: f64| Duration::from_secs(number.ceil() as u64);
        let Some(limit) = self.task.number_keyword("async", scope)?.filter(|limit| *limit > 0.0) else {
            return Ok(None);
        };
        let usual = self.batch.run.controller.config.number(config::DEFAULT_POLL_INTERVAL);
        let poll = self.task.number_keyword("poll", scope)?.unwrap_or(usual as f64);
        Ok(Some(AsyncKeywords { limit: seconds(limit), poll: seconds(poll) }))
    }

    /// Runs the module, and again as long as `until` or `retries` ask for it.
    async fn until_it_holds(
        &self,
        entry: &ModuleEntry,
        given: &Map,
        context: &Context,
        variables: &TaskVariables,
    ) -> Result<Outcome> {
        let until = self.task.list_keyword("until");
        let retries =
            self.task.number_keyword("retries", &context.scope)?.unwrap_or(if until.is_empty() { 0.0 } else { 3.0 })
                as usize;
        let (mut earlier_changes, mut earlier_commands) = (Vec::new(), Vec::new());
        for attempt in 1.. {
            let mut outcome = self.call(entry, given, context).await?;
            outcome.changes.splice(..0, std::mem::take(&mut earlier_changes));
            outcome.command_entries.append(&mut earlier_commands);
            if retries > 0 {
                outcome.result.insert("attempts", attempt);
            }
            if matches!(Status::of(&outcome.result), Status::Unreachable | Status::Skipped) {
                return Ok(outcome);
            }
            let verdict = self.judge(&mut outcome, variables).and_then(|()| match until {
                _ if retries == 0 => Ok(true),
                [] => Ok(!outcome.result.is_true("failed")),
                until => all_hold(until, &self.with_result(variables, &outcome.result)),
            });
            match verdict {
                Ok(true) => {}
                Ok(false)
                    if context.run.mode.is_plan()
                        && context.check_mode
                        && let Some(error) = self.pending_change() =>
                {
                    return Err(error);
                }
                Ok(false) if attempt <= retries && !self.batch.run.is_halting() => {
                    let (title, host) = (&self.title, &self.host_name);
                    self.batch.run.reporter.report(Event::Retrying {
                        title,
                        host,
                        retries_left: retries + 1 - attempt,
                    });
                    let delay = self.task.number_keyword("delay", &context.scope)?.unwrap_or(5.0);
                    tokio::time::sleep(Duration::try_from_secs_f64(delay).unwrap_or(Duration::from_secs(1))).await;
                    (earlier_changes, earlier_commands) = (outcome.changes, outcome.command_entries);
                    continue;
                }
                Ok(false) => outcome.result.overlay(&map! { "attempts" => retries, "failed" => true }),
                // The module's own failure is most likely why the condition met a field that is not there.
                Err(error) => {
                    outcome.failure = Some(match outcome.failure.take() {
                        Some(first) => first.hint(format!("a condition on its result then failed too: {error}")),
                        None => error,
                    })
                }
            }
            return Ok(outcome);
        }
        unreachable!("the attempts are counted without end")
    }

    async fn call(&self, entry: &ModuleEntry, given: &Map, context: &Context) -> Result<Outcome> {
        let default_limit = self.batch.run.controller.config.number(config::TASK_TIMEOUT);
        let limit = self.task.inherited.count("timeout", &context.scope)?.unwrap_or(default_limit);
        let mut outcome = match limit {
            0 => modules::execute(entry, given, context).await,
            _ => tokio::time::timeout(Duration::from_secs(limit as u64), modules::execute(entry, given, context))
                .await
                .map_err(|_| {
                    Error::new(format!("the task did not end within its `timeout` of {limit} s"))
                        .field("timedout", map! { "period" => limit })
                })?,
        };
        spell_out(&mut outcome);
        for field in ["changed", "failed"] {
            outcome.result.entry(field.into()).or_insert(false.into());
        }
        Ok(outcome)
    }

    /// Lets `changed_when` and `failed_when` overrule the module.
    fn judge(&self, outcome: &mut Outcome, variables: &TaskVariables) -> Result<()> {
        let mut variables = variables.clone();
        let (changed_when, failed_when) =
            (self.task.list_keyword("changed_when"), self.task.list_keyword("failed_when"));
        if changed_when.is_empty() && failed_when.is_empty() {
            return Ok(());
        }
        if let Some(facts) = outcome.result.get("ansible_facts").and_then(Value::as_map) {
            Arc::make_mut(variables.pending.get_or_insert_default()).overlay(facts);
        }
        if !changed_when.is_empty() {
            let changed = all_hold(changed_when, &self.with_result(&variables, &outcome.result))?;
            outcome.result.insert("changed", changed);
        }
        if !failed_when.is_empty() {
            let failed = all_hold(failed_when, &self.with_result(&variables, &outcome.result))?;
            outcome.result.overlay(&map! { "failed" => failed, "failed_when_result" => failed });
            outcome.failure = outcome.failure.take().filter(|_| failed);
        }
        Ok(())
    }
}

pub(super) fn all_hold(conditions: &[Value], scope: &Scope) -> Result<bool> {
    for condition in conditions {
        if !scope.evaluate_condition(condition)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Puts an outcome's failure into its result, where playbooks look for it.
fn spell_out(outcome: &mut Outcome) {
    let Some(error) = &outcome.failure else { return };
    let mark = if error.kind == ErrorKind::Unreachable { "unreachable" } else { "failed" };
    outcome.result.overlay(&map! { mark => true, "msg" => &error.message });
    outcome.result.overlay(&error.fields);
    outcome.result.entry("changed".into()).or_insert(false.into());
}

/// Written text as a result holds it: a copy that is never templated.
fn as_data(written: &Value) -> Value {
    written.as_text().map_or_else(|| written.clone(), |text| Text::from(text.to_shared()).into())
}
