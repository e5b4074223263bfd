//! Tests of the driver, with the fake target and journal.

use crate::contract::testing::FakeRun;
use crate::contract::{Certainty, Outcome, RunMode, TargetAccess};
use crate::map;

fn changed_keys(outcome: &Outcome) -> Vec<&str> {
    outcome.changes.iter().map(|change| change.subject.name.as_str()).collect()
}

fn failure(outcome: &Outcome) -> &str {
    &outcome.failure.as_ref().expect("the task failed").message
}

#[tokio::test]
async fn changes_are_made_in_order_and_a_second_run_only_settles() {
    let run = FakeRun::new(RunMode::Apply, None);
    let first = run.set(map! { "a" => "1", "b" => "2" }).await;
    let expected = ["begin a with undo", "apply a", "commit 0", "begin b with undo", "apply b", "commit 1"];
    assert_eq!(run.take_events(), [&expected[..], &["settle 2 changes, 0 failed"]].concat());
    assert!(first.result.is_true("changed"));
    assert_eq!((changed_keys(&first), first.access), (vec!["a", "b"], TargetAccess::Write));

    let second = run.set(map! { "a" => "1", "b" => "2" }).await;
    assert_eq!(run.take_events(), ["settle 0 changes, 0 failed"]);
    assert_eq!(second.result, map! { "changed" => false });
}

#[tokio::test]
async fn check_mode_writes_nothing_and_later_tasks_see_its_changes() {
    let run = FakeRun::new(RunMode::Check, None);
    let first = run.set(map! { "a" => "1" }).await;
    assert_eq!(run.take_events(), ["simulate a", "settle 1 changes, 0 failed"]);
    assert!(first.result.is_true("changed") && !first.has_unknown_effects);
    assert!(!run.set(map! { "a" => "1" }).await.result.is_true("changed"));
    assert!(run.store.written.lock().is_empty());
}

#[tokio::test]
async fn check_mode_skips_a_task_whose_effects_are_all_unknown() {
    let run = FakeRun::new(RunMode::Check, None);
    let outcome = run.set(map! { "a" => "command" }).await;
    assert_eq!(run.take_events(), [""; 0]);
    assert!(outcome.result.is_true("skipped") && !outcome.result.is_true("changed") && outcome.has_unknown_effects);
    assert_eq!(changed_keys(&outcome), ["a"]);
}

#[tokio::test]
async fn a_failure_stops_the_task_and_keeps_the_earlier_changes() {
    let run = FakeRun::new(RunMode::Apply, None);
    let outcome = run.set(map! { "a" => "1", "b" => "refused", "c" => "3" }).await;
    assert_eq!(run.take_events(), ["begin a with undo", "apply a", "commit 0", "begin b with undo", "apply b"]);
    assert_eq!((failure(&outcome), changed_keys(&outcome)), ("refused", vec!["a"]));
    assert!(outcome.result.is_true("changed"));
}

#[tokio::test]
async fn a_partial_change_is_listed_and_journaled_but_is_not_changed() {
    let run = FakeRun::new(RunMode::Apply, None);
    let outcome = run.set(map! { "a" => "partial", "b" => "2" }).await;
    assert_eq!(run.take_events(), ["begin a with undo", "apply a", "commit 0"]);
    assert_eq!((failure(&outcome), changed_keys(&outcome)), ("partial", vec!["a"]));
    assert!(!outcome.result.is_true("changed"));
}

#[tokio::test]
async fn a_module_can_continue_after_a_failure_and_settle_sees_it() {
    let run = FakeRun::new(RunMode::Apply, None);
    let outcome = run.set(map! { "a" => "tolerated", "b" => "2" }).await;
    assert_eq!(run.take_events().last().unwrap(), "settle 2 changes, 1 failed");
    assert!(outcome.failure.is_none());
    assert_eq!(changed_keys(&outcome), ["b"]);
}

#[tokio::test]
async fn a_task_with_one_unapproved_change_makes_none() {
    let plan = FakeRun::planning();
    plan.set(map! { "a" => "1" }).await;
    let run = plan.into_bound_run(Certainty::Exact, false);
    let outcome = run.set(map! { "a" => "1", "b" => "2" }).await;
    assert_eq!(run.take_events(), [""; 0]);
    assert_eq!(failure(&outcome), "the plan does not hold this change to `b`, so the run stops");
}

#[tokio::test]
async fn only_a_write_with_an_unknown_effect_may_be_discarded_later() {
    let run = FakeRun::new(RunMode::Apply, None);
    assert_eq!(run.set(map! { "a" => "1", "b" => "command" }).await.command_entries, [1]);
}
