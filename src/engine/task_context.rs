//! Renders a task's keywords into the [`Context`] that its module gets.

use std::time::Duration;

use super::arguments;
use super::execution::TaskExecution;
use super::host_task::HostTask;
use super::variables::TaskVariables;
use crate::contract::{AsyncKeywords, ConnectionKeywords, Context, LoopItem};
use crate::controller::config;
use crate::modules;
use crate::template::Scope;
use crate::text::names::strip_collection;
use crate::value::{Map, Result, Value};

impl HostTask {
    pub(super) fn build_context(
        &self,
        variables: &TaskVariables,
        scope: &Scope,
        details: &mut TaskExecution,
    ) -> Result<Context> {
        let context = self.build_context_without_environment(variables, scope, details)?;
        let is_gathering = matches!(strip_collection(&self.task.action.name), "gather_facts" | "setup");
        let environment = arguments::render_environment(&self.task, scope, is_gathering)?;
        modules::select_cluster(Context { environment, ..context })
    }

    pub(super) fn build_context_without_environment(
        &self,
        variables: &TaskVariables,
        scope: &Scope,
        details: &mut TaskExecution,
    ) -> Result<Context> {
        let run = &self.batch.run;
        let inherited = &self.task.inherited;
        let keyword = |name| inherited.keyword(name, scope);
        let mut task_scope = scope.clone();
        let mut host_scope = scope.clone();
        if let Some(delegate) = keyword("delegate_to")?.filter(Value::is_truthy).map(|name| name.to_string()) {
            let delegated = variables.on_delegate(&delegate);
            details.facts_host =
                delegated.host.filter(|_| matches!(inherited.flag("delegate_facts", scope), Ok(Some(true))));
            details.delegate = Some(delegate.into());
            host_scope = delegated.into_scope();
            let mut variables = variables.clone();
            variables.delegate = Some(host_scope.clone());
            task_scope = variables.into_scope();
        }
        let diff = inherited.flag("diff", scope)?;
        details.hides_diff = diff == Some(false);
        details.show_diff = diff.unwrap_or(run.controller.config.flag(config::DIFF_ALWAYS));
        Ok(Context {
            task: self.task_info.name.as_str().into(),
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
                is_delegated: details.delegate.is_some(),
            },
            environment: Map::new(),
            loop_item: LoopItem {
                variables: variables.local_vars.clone().unwrap_or_default(),
                turn: variables.turn.clone(),
                read_ahead: variables.read_ahead.clone(),
            },
            asynchronous: self.async_keywords(scope)?,
            check_mode: run.options.mode.checks_task(inherited.flag("check_mode", scope)?),
            keeps_simulated_changes: run.options.mode.is_check()
                && inherited.raw_keyword("check_mode").and_then(Value::to_boolean) != Some(true),
            returns_diff: details.show_diff,
            diff_mode: details.show_diff || (run.options.mode.is_plan() && !details.hides_diff),
            hides_diff: details.hides_diff,
            no_log: inherited
                .flag("no_log", scope)
                .unwrap_or(Some(true))
                .unwrap_or(run.controller.config.flag(config::DEFAULT_NO_LOG)),
            location: self.task_info.location.clone(),
            is_handler: self.task_info.is_handler,
            pace: self.pace.clone(),
            notification: None,
            binding: details.binding.clone(),
            play_calls: None,
            modules: Some(self.task.clone()),
            run: run.run_context.clone(),
        })
    }

    fn async_keywords(&self, scope: &Scope) -> Result<Option<AsyncKeywords>> {
        let seconds = |number: f64| Duration::from_secs(number.ceil() as u64);
        let Some(limit) = self.task.number_keyword("async", scope)?.filter(|limit| *limit > 0.0) else {
            return Ok(None);
        };
        let default_poll = self.batch.run.controller.config.number(config::DEFAULT_POLL_INTERVAL);
        let poll = self.task.number_keyword("poll", scope)?.unwrap_or(default_poll as f64);
        Ok(Some(AsyncKeywords { limit: seconds(limit), poll: seconds(poll) }))
    }
}
