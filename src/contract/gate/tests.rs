//! Tests of the gate, with the fake target and journal.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::poll;

use super::*;
use crate::contract::RunMode;
use crate::contract::testing::{FakeRun, subject, task_location};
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

fn dry_run(finds: &[&str]) -> Option<PlanCheck<'static>> {
    let subjects = finds.iter().map(|key| subject(key)).collect();
    Some(PlanCheck::DryRun(Box::pin(async { Ok(subjects) })))
}

fn approved(line: usize, host: &str, key: &str) -> FakeRun {
    let mut approval = Approval::default();
    approval.allow(Some(&task_location(line)), host, &subject(key));
    FakeRun::new(RunMode::Apply, Some(approval))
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
    for mode in [RunMode::Check, RunMode::Plan, RunMode::Status] {
        let run = FakeRun::new(mode, None);
        assert_eq!(write(&run, "a", None).await.unwrap_err().message, "`a` cannot be changed in check mode");
        assert_eq!(run.take_events(), [""; 0]);
    }
}

#[tokio::test]
async fn a_plan_allows_a_subject_to_one_task_on_one_host() {
    write(&approved(1, "web", "a"), "a", None).await.unwrap();
    for run in [approved(2, "web", "a"), approved(1, "db", "a"), approved(1, "web", "b")] {
        write(&run, "a", None).await.unwrap_err();
        assert_eq!(run.take_events(), [""; 0]);
        assert!(run.gate().shutdown().is_requested(), "a refusal stops the whole run");
    }
}

#[tokio::test]
async fn an_include_that_the_plan_could_not_predict_may_change_anything() {
    let mut approval = Approval::default();
    approval.allow_anything(Some(&task_location(9)), "web");
    let mut run = FakeRun::new(RunMode::Apply, Some(approval));
    run.context.included_by = Arc::new([task_location(9)]);
    write(&run, "a", None).await.unwrap();
    run.context.included_by = Arc::new([task_location(8)]);
    write(&run, "a", None).await.unwrap_err();
}

#[tokio::test]
async fn a_dry_run_guards_only_a_task_that_the_plan_expects_to_change_nothing() {
    write(&approved(2, "web", "a"), "module", dry_run(&[])).await.unwrap();
    write(&approved(2, "web", "a"), "module", dry_run(&["b"])).await.unwrap_err();
    let must_not_run = || Some(PlanCheck::DryRun(Box::pin(async { panic!("the dry run was not needed") })));
    write(&approved(1, "web", "a"), "module", must_not_run()).await.unwrap();
    write(&FakeRun::new(RunMode::Apply, None), "module", must_not_run()).await.unwrap();
}

#[tokio::test]
async fn an_unlisted_write_is_allowed_only_if_it_was_declared_while_planning() {
    let plan = FakeRun::new(RunMode::Plan, None);
    plan.gate().declare_unlisted(&plan.context, &subject("index"));
    let run = FakeRun::new(RunMode::Apply, Some(plan.gate().take_unlisted()));
    write(&run, "index", None).await.unwrap();
    run.gate().declare_unlisted(&run.context, &subject("late"));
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
