//! Tests of undoing one change, with the fake target.

use serde_json::json;

use super::*;
use crate::contract::RunMode;
use crate::contract::testing::{FakeJournal, FakeRun, UNDO, subject};
use crate::value::ErrorKind;

/// Undoes a change of the key `a` from `old` to `new`, when the key holds `current`. Returns the key's value afterwards.
async fn roll_back(run: &FakeRun, current: &str, is_forced: bool) -> (Result<UndoOutcome>, String) {
    run.store.written.lock().insert("a".into(), current.into());
    let target = TargetRef::of_connection(&Args::default(), &run.context).unwrap();
    let record = UNDO.record(target, json!({"written": "new", "undo": {"key": "a", "value": "old"}}));
    let request = UndoRequest {
        record: &record,
        subject: &subject("a"),
        is_committed: true,
        is_forced,
        options: Map::new(),
        context: run.context.clone(),
        is_from_handler: false,
        records_of_target: &[],
        contents: &FakeJournal,
    };
    let outcome = UNDO.undo(&request).await;
    (outcome, run.store.written.lock()["a"].clone())
}

#[tokio::test]
async fn an_undo_writes_only_over_its_own_change_unless_it_is_forced() {
    let conflict = UndoOutcome::Conflict("someone has changed it since".into());
    for (current, is_forced, expected, afterwards) in [
        ("new", false, UndoOutcome::RolledBack, "old"),
        ("old", false, UndoOutcome::NotNeeded, "old"),
        ("theirs", false, conflict, "theirs"),
        ("theirs", true, UndoOutcome::RolledBack, "old"),
    ] {
        let (outcome, value) = roll_back(&FakeRun::new(RunMode::Apply, None), current, is_forced).await;
        assert_eq!((outcome.unwrap(), value.as_str()), (expected, afterwards));
    }
}

#[tokio::test]
async fn check_mode_simulates_an_undo() {
    let run = FakeRun::new(RunMode::Check, None);
    let (outcome, value) = roll_back(&run, "new", false).await;
    assert_eq!((outcome.unwrap(), value.as_str()), (UndoOutcome::RolledBack, "new"));
    assert_eq!(run.take_events(), ["simulate a"]);
}

#[tokio::test]
async fn an_undo_passes_the_gate() {
    let run = FakeRun::new(RunMode::Apply, None);
    run.gate().shutdown().request();
    let (outcome, value) = roll_back(&run, "new", false).await;
    assert_eq!((outcome.unwrap_err().kind, value.as_str()), (ErrorKind::Interrupted, "new"));
}
