//! A journal that the fake target's changes pass through, read back from its file.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::{EntryState, Journal, JournalRecorder, JournalStore, RunInvocation};
use crate::contract::testing::FakeRun;
use crate::contract::{ChangeGate, RunMode};
use crate::controller::Controller;
use crate::map;

struct JournaledRun {
    run: FakeRun,
    recorder: Arc<JournalRecorder>,
    store: JournalStore,
    state_directory: TempDir,
}

impl JournaledRun {
    fn start() -> Self {
        let state_directory = tempfile::tempdir().unwrap();
        let controller =
            Arc::new(Controller::new([("USER".into(), "ada".into())].into(), state_directory.path().into()));
        let store = JournalStore::locate(Some(state_directory.path()), &controller).unwrap();
        let recorder = Arc::new(JournalRecorder::new(store.clone(), controller, RunInvocation::default(), false));
        let run = FakeRun::with_gate(RunMode::Apply, ChangeGate::new(Some(recorder.clone()), None));
        Self { run, recorder, store, state_directory }
    }

    fn file(&self) -> PathBuf {
        self.store.path(&self.store.runs().unwrap()[0])
    }

    fn read(&self) -> Journal {
        self.store.find_journal("").unwrap()
    }

    fn states(&self) -> Vec<EntryState> {
        self.read().entries.iter().map(|entry| entry.state).collect()
    }
}

#[tokio::test]
async fn each_write_is_read_back_with_its_state_and_its_amended_undo() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "amended", "b" => "command", "c" => "refused" }).await;
    journaled.recorder.finish(2).unwrap();
    assert_eq!(journaled.states(), [EntryState::Committed, EntryState::Committed, EntryState::Begun]);

    let journal = journaled.read();
    assert_eq!((journal.exit, &*journal.header.user), (Some(2), "ada"));
    let details = journal.details().unwrap();
    let expected = json!({"written": "amended", "undo": {"key": "a", "value": null}, "uid": 7});
    assert_eq!(details[0].undo_record.as_ref().unwrap().state, expected);
    assert!(details[1].undo_record.is_none());
}

#[tokio::test]
async fn a_run_whose_entries_were_all_discarded_leaves_no_journal() {
    let journaled = JournaledRun::start();
    let outcome = journaled.run.set(map! { "a" => "command" }).await;
    journaled.run.gate().discard(outcome.command_entries);
    assert_eq!(journaled.recorder.finish(0).unwrap(), None);
    assert_eq!(journaled.store.runs().unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_file_that_was_cut_at_any_byte_reads_as_the_start_of_the_run() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "1", "b" => "2" }).await;
    let (file, mut seen) = (journaled.file(), Vec::new());
    let whole = std::fs::read(&file).unwrap();
    for length in 0..=whole.len() {
        std::fs::write(&file, &whole[..length]).unwrap();
        seen.push(journaled.states());
    }
    seen.dedup();
    let (begun, made) = (EntryState::Begun, EntryState::Committed);
    assert_eq!(seen, [&[][..], &[begun], &[made], &[made, begun], &[made, made]]);
}

#[tokio::test]
async fn contents_are_encrypted_and_a_secret_is_masked_in_the_diff() {
    let journaled = JournaledRun::start();
    journaled.run.context.secrets().add("tangerine-otter");
    journaled.run.set(map! { "a" => "tangerine-otter", "b" => "plain-content" }).await;
    let stored = std::fs::read_to_string(journaled.file()).unwrap();
    assert!(!stored.contains("tangerine-otter") && !stored.contains("plain-content"));
    assert_eq!(journaled.read().details().unwrap()[0].diff.as_ref().unwrap().after, "********");

    std::fs::remove_file(journaled.state_directory.path().join("key")).unwrap();
    assert_eq!(journaled.read().details().unwrap_err().to_string(), "the key of that run's journal is missing");
}

#[tokio::test]
async fn a_running_journal_is_locked_and_a_rolled_back_one_is_passed_over() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "1" }).await;
    assert!(journaled.read().lock().is_err());
    journaled.recorder.finish(0).unwrap();
    assert!(journaled.store.last_not_rolled_back().unwrap().is_some());

    // A program that another test is just starting holds a copy of the locked file until it has been executed.
    let mut lock = std::iter::repeat_with(|| journaled.read().lock()).take(100_000).find_map(Result::ok).unwrap();
    lock.mark_rolled_back(0).unwrap();
    assert_eq!(journaled.states(), [EntryState::RolledBack]);
    assert!(journaled.store.last_not_rolled_back().unwrap().is_none());
}
