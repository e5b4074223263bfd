//! A journal that the fake target's changes pass through, read back from its file.

use std::path::PathBuf;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tempfile::TempDir;

use super::Environment;
use super::store::{CONTENTS, JOURNAL};
use super::{EntryState, Journal, JournalRecorder, JournalStore, RunInvocation};
use crate::contract::ContentReader;
use crate::contract::testing::FakeRun;
use crate::contract::{ChangeGate, RunMode};
use crate::controller::Controller;
use crate::map;
use crate::state::StateStore;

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
        let store = JournalStore::new(StateStore::local(state_directory.path()), &controller).unwrap();
        let recorder = JournalRecorder::new(store.clone(), Environment::default(), RunInvocation::default(), false);
        let recorder = Arc::new(recorder.unwrap());
        let run = FakeRun::with_gate(RunMode::Apply, ChangeGate::new(Some(recorder.clone()), None));
        Self { run, recorder, store, state_directory }
    }

    async fn file(&self, extension: &str) -> PathBuf {
        self.state_directory.path().join(self.store.runs().await.unwrap()[0].file(extension))
    }

    async fn read(&self) -> Journal {
        self.store.find_journal("").await.unwrap()
    }

    async fn states(&self) -> Vec<EntryState> {
        self.read().await.entries.iter().map(|entry| entry.state).collect()
    }
}

#[tokio::test]
async fn each_write_is_read_back_with_its_state_and_its_amended_undo() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "amended", "b" => "command", "c" => "refused" }).await;
    journaled.recorder.finish(2, None).await.unwrap();
    assert_eq!(journaled.states().await, [EntryState::Committed, EntryState::Committed, EntryState::Begun]);

    let journal = journaled.read().await;
    assert_eq!((journal.exit, &*journal.header.user), (Some(2), "ada"));
    let details = journal.details().unwrap();
    let expected = json!({"written": "amended", "undo": {"key": "a", "value": null}, "uid": 7});
    assert_eq!(details[0].1.undo_record.as_ref().unwrap().state, expected);
    assert!(details[1].1.undo_record.is_none());
}

#[tokio::test]
async fn a_run_whose_entries_were_all_discarded_leaves_no_journal() {
    let journaled = JournaledRun::start();
    let outcome = journaled.run.set(map! { "a" => "command" }).await;
    journaled.run.gate().discard(outcome.command_entries);
    assert_eq!(journaled.recorder.finish(0, None).await.unwrap(), None);
    assert_eq!(journaled.store.runs().await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_file_that_was_cut_at_any_byte_reads_as_the_start_of_the_run() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "1", "b" => "2" }).await;
    journaled.recorder.finish(0, None).await.unwrap();
    let (file, mut seen) = (journaled.file(JOURNAL).await, Vec::new());
    let whole = std::fs::read(&file).unwrap();
    for length in 0..=whole.len() {
        std::fs::write(&file, &whole[..length]).unwrap();
        seen.push(journaled.states().await);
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
    let stored = std::fs::read_to_string(journaled.file(JOURNAL).await).unwrap();
    assert!(!stored.contains("tangerine-otter") && !stored.contains("plain-content"));
    assert_eq!(journaled.read().await.details().unwrap()[0].1.diff.as_ref().unwrap().after, "********");

    std::fs::remove_file(journaled.state_directory.path().join("key")).unwrap();
    assert_eq!(journaled.read().await.details().err().unwrap().to_string(), "the key of that run's journal is missing");
}

#[tokio::test]
async fn damage_to_any_byte_of_the_last_line_loses_only_that_line() {
    let journaled = JournaledRun::start();
    journaled.run.set(map! { "a" => "1", "b" => "refused" }).await;
    let file = journaled.file(JOURNAL).await;
    let whole = std::fs::read(&file).unwrap();
    let last_line = whole.iter().rposition(|byte| *byte == b'\n').unwrap() + 1;
    for (position, byte) in (last_line..whole.len()).zip([b'\n', b'"', 0xff, b'A', 0].into_iter().cycle()) {
        let mut damaged = whole.clone();
        damaged[position] = byte;
        std::fs::write(&file, damaged).unwrap();
        assert_eq!(journaled.read().await.details().unwrap()[0].1.subject.name, "a", "at {position}");
    }
    let text = String::from_utf8(whole).unwrap();
    std::fs::write(&file, text.replace(r#"{"is":"made""#, "nonsense")).unwrap();
    assert!(journaled.store.find_journal("").await.is_err_and(|error| error.message.contains("line 3 is damaged")));
}

#[tokio::test]
async fn stored_contents_come_back_whole_and_grow_with_the_edit() {
    let journaled = JournaledRun::start();
    let mut content = vec![0; 1 << 20];
    StdRng::seed_from_u64(1).fill_bytes(&mut content);
    let mut versions = Vec::new();
    for edit in 0..10 {
        content.insert(edit * 100_000, b'x');
        versions.push((journaled.run.gate().store_content(&content[..]).await.unwrap(), content.clone()));
    }
    let file = journaled.file(CONTENTS).await;
    assert!(file.metadata().unwrap().len() < 2 << 20);

    let journal = journaled.read().await;
    let contents = journal.contents().unwrap();
    for (stored, content) in &versions {
        assert!(std::fs::read(contents.load(stored).await.unwrap()).unwrap() == *content);
    }
    versions[0].0.chunks.swap(0, 1);
    assert!(contents.load(&versions[0].0).await.unwrap_err().message.ends_with("it is damaged"));
}
