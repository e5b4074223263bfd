//! The engine's decisions, seen through its events. The plays use only modules that need no target.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Engine, EngineOptions, Event, PlanStatus, Reporter, RunOutcome};
use crate::contract::{RunContext, RunMode};
use crate::controller::Controller;
use crate::inventory::Inventory;
use crate::template::Templar;
use crate::{map, modules};

/// Records each result as `task host status`, with the message of a `debug` task after it.
#[derive(Default)]
struct ResultLog(Mutex<Vec<String>>);

impl Reporter for ResultLog {
    fn report(&self, event: Event) {
        let Event::TaskDone(done) = event else { return };
        let mut line = format!("{} {} {:?}", done.task_info.name, done.host, done.status);
        if let Some(message) = done.outcome.result.get("msg").filter(|_| done.status.is_success()) {
            line = format!("{line} {message}");
        }
        if matches!(done.plan_status, PlanStatus::Dependent { .. }) {
            line = format!("{} {} unknown", done.task_info.name, done.host);
        }
        self.0.lock().push(line);
    }
}

/// Runs a play with these keywords on the hosts `a` and `b`.
async fn run_play(keywords: &str, options: EngineOptions) -> (RunOutcome, Vec<String>) {
    let project = tempfile::tempdir().unwrap();
    let play = format!("- {{hosts: all, gather_facts: false, connection: local, {keywords}}}");
    std::fs::write(project.path().join("play.yml"), play).unwrap();
    let controller = Arc::new(Controller::new([].into(), project.path().into()));
    let templar = Templar::new(controller.clone(), &[]);
    let inventory = Inventory::load(&["a,b".into()], &controller, &templar).unwrap();
    let context = Arc::new(RunContext::new(options.mode, options.gate.clone(), modules::EXECUTOR, None));
    let log = Arc::new(ResultLog::default());
    let engine = Engine::new(templar, controller, inventory, options, context, log.clone()).unwrap();
    let playbooks = engine.load(&["play.yml".into()]).unwrap();
    let verdict = engine.apply(&playbooks).await.unwrap();
    let lines = log.0.lock().clone();
    (verdict, lines)
}

fn only_host_a() -> EngineOptions {
    EngineOptions { limit: Some("a".into()), ..EngineOptions::default() }
}

#[tokio::test]
async fn the_linear_strategy_ends_a_task_on_all_hosts_before_the_next() {
    let tasks = "tasks: [{name: one, debug: {msg: 1}}, {name: two, debug: {msg: 2}}]";
    let (verdict, lines) = run_play(tasks, EngineOptions::default()).await;
    assert_eq!(lines, ["one a Ok 1", "one b Ok 1", "two a Ok 2", "two b Ok 2"]);
    assert_eq!(verdict, RunOutcome::Succeeded);

    let (_, lines) = run_play(&format!("serial: 1, {tasks}"), EngineOptions::default()).await;
    assert_eq!(lines, ["one a Ok 1", "two a Ok 2", "one b Ok 1", "two b Ok 2"]);
}

#[tokio::test]
async fn a_failed_host_leaves_the_play_and_any_errors_fatal_ends_it() {
    let tasks = "tasks: [{name: one, fail: {}, when: inventory_hostname == 'a'}, {name: two, debug: {msg: 2}}]";
    let (verdict, lines) = run_play(tasks, EngineOptions::default()).await;
    assert_eq!(lines, ["one a Failed", "one b Skipped", "two b Ok 2"]);
    assert_eq!(verdict, RunOutcome::HostsFailed);

    let (_, lines) = run_play(&format!("any_errors_fatal: true, {tasks}"), EngineOptions::default()).await;
    assert_eq!(lines, ["one a Failed", "one b Skipped"]);
}

#[tokio::test]
async fn a_rescue_clears_the_failure_and_always_runs_last() {
    let tasks = "tasks: [{
        block: [{name: breaks, fail: {}}, {name: never, debug: {}}],
        rescue: [{name: rescue, debug: {msg: '{{ ansible_failed_task.name }}'}}],
        always: [{name: always, debug: {msg: done}}]}]";
    let (verdict, lines) = run_play(tasks, only_host_a()).await;
    assert_eq!(lines, ["breaks a Failed", "rescue a Ok breaks", "always a Ok done"]);
    assert_eq!(verdict, RunOutcome::Succeeded);
}

#[tokio::test]
async fn handlers_run_once_in_their_own_order_and_only_after_a_change() {
    let play = "
        handlers: [{name: x, debug: {msg: 1}}, {name: y, debug: {msg: 2}}, {name: z, debug: {msg: 3}}],
        tasks: [
          {name: one, debug: {msg: 0}, changed_when: true, notify: [y, x]},
          {name: two, debug: {msg: 0}, changed_when: true, notify: x},
          {name: three, debug: {msg: 0}, notify: z}]";
    let (_, lines) = run_play(play, only_host_a()).await;
    assert_eq!(lines[3..], ["x a Ok 1", "y a Ok 2"]);
}

#[tokio::test]
async fn task_variables_beat_the_plays_and_lose_to_facts_and_extra_variables() {
    let play = "vars: {w: play, x: play, y: play, z: play}, tasks: [
        {name: set, set_fact: {y: fact, z: fact}},
        {name: show, debug: {msg: '{{ w }} {{ x }} {{ y }} {{ z }}'}, vars: {x: task, y: task, z: task}}]";
    let options = EngineOptions { extra_vars: vec![Arc::new(map! { "z" => "extra" })], ..only_host_a() };
    assert_eq!(run_play(play, options).await.1[1], "show a Ok play task fact extra");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_marks_only_the_tasks_that_need_an_unknown_result() {
    let tasks = "tasks: [
        {name: command, command: /bin/false, register: ran},
        {name: needs, debug: {msg: '{{ ran.stdout }}'}},
        {name: free, debug: {msg: 1}}]";
    let (verdict, lines) = run_play(tasks, EngineOptions { mode: RunMode::Plan, ..only_host_a() }).await;
    assert_eq!(lines[1..], ["needs a unknown", "free a Ok 1"]);
    assert_eq!(verdict, RunOutcome::Succeeded);
}

#[tokio::test]
async fn no_task_starts_after_a_shutdown() {
    let options = only_host_a();
    options.gate.shutdown().request();
    assert_eq!(run_play("tasks: [{name: one, debug: {}}]", options).await.1, [""; 0]);
}
