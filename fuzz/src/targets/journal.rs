//! Journals, what they seal, and saved plans. A journal that opens does so wherever it is cut.

use std::path::Path;
use std::sync::LazyLock;

use runbook::internal::controller::Controller;
use runbook::internal::journal::{EntryDetails, EntryState, Journal, JournalStore, SavedPlan};
use runbook::internal::state::StateStore;
use runbook::internal::value::Result;
use tokio::runtime::Runtime;

use super::{Target, controller};
use crate::seeds;

/// Where the journals of the project `/shop` are kept.
const DIRECTORY: &str = "state/projects/shop-26315ce1e9356d67";
const FIXTURE_KEY: &str = "the key of the fixtures, which is no secret";

pub const TARGET: Target = Target {
    name: "journal",
    check,
    seeds,
    words: || {
        seeds::words(
            r#"null true [] {} 1e9 -0.5 \u00e9 \ud83d "format":2 {"is":"made","change":0,"sealed":null}
            {"is":"dismissed","change":0} {"is":"taken_back","change":0} {"is":"ended","exit":2}"#,
        )
    },
};

fn seeds() -> Vec<String> {
    let fixture = seeds::file("tests/it/fixtures/format-1.journal");
    let journal = open(fixture.as_bytes()).expect("the fixture opens");
    let details = journal.details().expect("the fixture opens");
    let unsealed = details.iter().filter_map(|(_, details)| serde_json::to_string(details).ok());
    let (header, entries) = fixture.trim_start().split_once('\n').expect("it has entries");
    let journals = seeds::in_pieces(&[entries.into()], 2).into_iter().map(|entries| format!("\n{header}\n{entries}"));
    journals.chain(unsealed).chain([seeds::file("tests/it/fixtures/format-1.plan")]).collect()
}

fn open(bytes: &[u8]) -> Result<Journal> {
    static STORE: LazyLock<JournalStore> = LazyLock::new(|| {
        std::fs::create_dir_all(DIRECTORY).expect("the directory can be written");
        let shop = Controller::new([("RUNBOOK_STATE_KEY".into(), FIXTURE_KEY.into())].into(), "/shop".into());
        JournalStore::new(StateStore::local(&controller().absolute("state")), &shop.into())
            .expect("the project is known")
    });
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime starts"));
    let store = &*STORE;
    std::fs::write(format!("{DIRECTORY}/run.journal"), bytes).expect("the directory can be written");
    RUNTIME.block_on(store.find_journal("run"))
}

fn check(input: &[u8]) {
    if let Ok(EntryDetails { undo_record: Some(record), .. }) = serde_json::from_slice(input) {
        let _ = runbook::internal::modules::validate_undo(&record);
    }
    let opened = open(input);
    if let Ok(plan) = SavedPlan::read(&Path::new(DIRECTORY).join("run.journal")) {
        std::fs::write("plan", plan.to_json().expect("it is small")).expect("the directory can be written");
        assert_eq!(SavedPlan::read(Path::new("plan")).expect("it was saved").to_json().ok(), plan.to_json().ok());
    }
    let journal = match opened {
        Ok(journal) => journal,
        Err(error) => return assert!(error.message.contains("run.journal"), "{error}"),
    };
    let _ = journal.details();
    let is_whole = |line: &[u8]| line.is_empty() || serde_json::from_slice::<serde_json::Value>(line).is_ok();
    if !input.split(|byte| *byte == b'\n').all(is_whole) {
        return;
    }
    let cut = &input[..input.iter().map(|byte| usize::from(*byte)).sum::<usize>() % (input.len() + 1)];
    let shorter = open(cut).expect("a kill leaves a journal that opens");
    open(&[cut, &[0; 9]].concat()).expect("a power cut leaves a journal that opens");
    if let Some(first) = shorter.entries.first() {
        let mark = format!("\n{{\"is\":\"taken_back\",\"change\":{}}}", first.id);
        let marked = open(&[cut, mark.as_bytes()].concat()).expect("a rollback can add to it");
        assert_eq!(marked.entries[0].state, EntryState::RolledBack);
    }
}
