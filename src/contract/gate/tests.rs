//! Tests of the gate, with the fake target and journal.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::poll;

use super::*;
use crate::contract::testing::{FakeRun, subject, task_location};
use crate::contract::{Certainty, RunMode};
use crate::map;
use crate::value::ErrorKind;

/// Sends a write of `key` to the gate. Returns the gate's error, having checked that the write ran only without one.
async fn write(run: &FakeRun, key: &str, plan_check: Option<PlanCheck<'_>>) -> Result<()> {
    let (subject, has_run) = (subject(key), AtomicBool::new(false));
    let mut write = PendingWrite::new(&subject, &Effect::Opaque, async {
        has_run.store(true, Ordering::Relaxed);
        Ok(Applied::default())
    });
    if let Some(plan_check) = plan_check {
        write = write.with_plan_check(plan_check);
    }
    let applied = run.gate().write(&run.context, write).await.applied;
    assert_eq!(has_run.load(Ordering::Relaxed), applied.is_ok());
    applied.map(drop)
}

fn dry_run(would_change: bool) -> Option<PlanCheck<'static>> {
    Some(PlanCheck::DryRun(Box::pin(async move { Ok(would_change) })))
}

/// A run that is bound to a plan in which the task sets `a` to 1.
async fn bound_run(certainty: Certainty, is_include: bool) -> FakeRun {
    let plan = FakeRun::planning();
    plan.set(map! { "a" => "1" }).await;
    plan.into_bound_run(certainty, is_include)
}

async fn is_allowed(run: &FakeRun, key: &str, value: &str) -> bool {
    let is_allowed = run.set(map! { key => value }).await.failure.is_none();
    assert_eq!(run.take_events().is_empty(), !is_allowed);
    assert_eq!(run.gate().shutdown().is_requested(), !is_allowed, "a refusal stops the whole run");
    is_allowed
}

#[tokio::test]
async fn what_the_write_reveals_amends_its_undo_record() {
    let run = FakeRun::new(RunMode::Apply, None);
    run.set(map! { "a" => "amended" }).await;
    assert_eq!(run.take_events()[..3], ["begin a with undo", "apply a", r#"commit 0 {"uid":7}"#]);
}

#[tokio::test]
async fn a_write_that_the_journal_cannot_record_is_not_made() {
    let run = FakeRun::new(RunMode::Apply, None);
    assert_eq!(write(&run, "unrecordable", None).await.unwrap_err().message, "the disk is full");
}

#[tokio::test]
async fn a_gate_without_a_journal_still_writes() {
    let run = FakeRun::with_gate(RunMode::Apply, ChangeGate::default());
    write(&run, "a", None).await.unwrap();
    assert_eq!(run.take_events(), [""; 0]);
}

#[tokio::test]
async fn check_mode_never_writes() {
    for mode in [RunMode::Check, RunMode::Plan, RunMode::ReadOnlyPlan] {
        let run = FakeRun::new(mode, None);
        assert_eq!(write(&run, "a", None).await.unwrap_err().message, "`a` cannot be changed in check mode");
        assert_eq!(run.take_events(), [""; 0]);
    }
}

#[tokio::test]
async fn a_plan_allows_one_write_to_one_state_of_one_target() {
    let bound = async || bound_run(Certainty::Exact, false).await;
    assert!(is_allowed(&bound().await, "a", "1").await);
    assert!(!is_allowed(&bound().await, "a", "2").await);
    assert!(!is_allowed(&bound().await, "b", "1").await);

    let drifted = bound().await;
    drifted.store.written.lock().insert("a".into(), "0".into());
    assert!(!is_allowed(&drifted, "a", "1").await);

    let mut moved = bound().await;
    moved.context.host = "db".into();
    assert!(!is_allowed(&moved, "a", "1").await);
}

#[tokio::test]
async fn a_task_that_the_plan_could_not_predict_is_bound_by_its_inputs() {
    let bound = async || bound_run(Certainty::Unknown, false).await;
    assert!(is_allowed(&bound().await, "b", "2").await);
    assert!(!is_allowed(&bound().await.with_input("edited"), "b", "2").await);
}

#[tokio::test]
async fn an_include_that_the_plan_could_not_load_allows_its_tasks_if_its_inputs_are_the_same() {
    for (input, entered_line, expected) in [("planned", 9, true), ("planned", 8, false), ("edited", 9, false)] {
        let mut run = bound_run(Certainty::Unknown, true).await.with_input(input);
        let include = run.context.binding.clone().unwrap();
        run.gate().binder().unwrap().enter_include("web", &task_location(entered_line), &include);
        run.context.included_by = Arc::new([task_location(9)]);
        assert_eq!(is_allowed(&run, "b", "2").await, expected);
    }
}

#[tokio::test]
async fn a_dry_run_guards_only_a_task_that_the_plan_does_not_allow() {
    write(&bound_run(Certainty::Exact, false).await, "module", dry_run(false)).await.unwrap();
    write(&bound_run(Certainty::Exact, false).await, "module", dry_run(true)).await.unwrap_err();
    let must_not_run = || Some(PlanCheck::DryRun(Box::pin(async { panic!("the dry run was not needed") })));
    write(&bound_run(Certainty::Predicted, false).await, "module", must_not_run()).await.unwrap();
    write(&FakeRun::new(RunMode::Apply, None), "module", must_not_run()).await.unwrap();
}

#[tokio::test]
async fn an_unlisted_write_is_allowed_only_if_it_was_declared_while_planning() {
    let plan = FakeRun::planning();
    plan.gate().declare_unlisted(&plan.context, || Ok(DescribedWrite::download("index"))).unwrap();
    let run = plan.into_bound_run(Certainty::Exact, false);
    write(&run, "index", None).await.unwrap();
    run.gate().declare_unlisted(&run.context, || Ok(DescribedWrite::download("late"))).unwrap();
    write(&run, "late", None).await.unwrap_err();
}

#[tokio::test]
async fn a_shutdown_lets_the_write_in_flight_finish_and_refuses_the_next() {
    let run = FakeRun::new(RunMode::Apply, None);
    let mut task = pin!(run.set(map! { "a" => "slow", "b" => "2" }));
    assert!(poll!(&mut task).is_pending());
    run.gate().shutdown().request();
    let mut drained = pin!(run.gate().shutdown().drained());
    assert!(poll!(&mut drained).is_pending());

    run.store.slow_writes.add_permits(1);
    assert_eq!(task.await.failure.unwrap().kind, ErrorKind::Interrupted);
    assert!(poll!(&mut drained).is_ready());
    assert_eq!(run.take_events(), ["begin a with undo", "apply a", "commit 0"]);
}
