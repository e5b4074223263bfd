//! Checks that the journals and plans which earlier releases wrote can still be read without loss, and that together
//! they cover the whole format.
//!
//! `tests/it/fixtures/README.md` says how the fixtures are recorded. The names in quotes here are stored names, which
//! must not change when the Rust items are renamed.

mod coverage;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value as Json;

use self::coverage::Coverage;
use super::contents::StoredContents;
use super::encryption::JournalKey;
use super::format::{EntryCorrection, EntryDetails, JournalHeader, JournalLine};
use super::plan::SavedPlan;
use crate::contract::{ContentReader, Notification, StoredContent};
use crate::modules::{UNDO_KINDS, stored_undo};
use crate::state::StateStore;

const STATE_KEY: &str = "the key of the fixtures, which is no secret";

/// Variants and fields that no undo record uses, in types that undo records share with ordinary writes. The README of
/// the fixtures gives the reason for each. Any other member that no fixture holds fails the test.
const NEVER_STORED: &str = "Evict HardLink Unpack Project Host File Folder Link Socket \
    describe validate assumed answers values numbers username replaced";

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/fixtures")
}

/// The name and the text of each fixture with that extension.
fn fixtures(extension: &str) -> Vec<(String, String)> {
    let directory = directory();
    let pattern = format!("{}/**/*.{extension}", glob::Pattern::escape(&directory.to_string_lossy()));
    let read = |path: &Path| {
        let name = path.strip_prefix(&directory).expect("it is in the directory").display().to_string();
        (name, std::fs::read_to_string(path).expect("a fixture is text"))
    };
    let found = glob::glob(&pattern).expect("a valid pattern").flatten().map(|path| read(&path)).collect_vec();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

/// Returns the kinds of the journal's undo records.
fn add_journal(coverage: &mut Coverage, name: &str, text: &str) -> Vec<String> {
    let mut lines = text.trim().lines().map(|line| serde_json::from_str::<Json>(line).expect("a line is JSON"));
    let header = lines.next().expect("a journal has a header");
    coverage.add::<JournalHeader>(name, &header);
    let run = header["run"].as_str().expect("a run has a name");
    let mut undo_records = HashMap::new();
    for line in lines {
        let source = format!("{name}, change {}", line["change"]);
        coverage.add::<JournalLine>(&source, &line);
        let Some(sealed) = line["sealed"].as_str() else { continue };
        let label = format!("{run}/{}", line.get("change").unwrap_or(&line["changes"][0]));
        let opened: Json =
            JournalKey::new(STATE_KEY).decrypt(&label, sealed).unwrap_or_else(|| panic!("{source} does not open"));
        if line["is"] == "notified" {
            coverage.add::<Option<Notification>>(&source, &opened);
            continue;
        }
        let undo_record = undo_records.entry(label).or_insert_with(|| opened["way_back"].clone());
        if line["is"] == "ahead" {
            coverage.add::<EntryDetails>(&source, &opened);
        } else {
            coverage.add::<EntryCorrection>(&source, &opened);
            for (field, value) in opened["trace"].as_object().into_iter().flatten() {
                undo_record["trace"][field] = value.clone();
            }
        }
        let state = &undo_record["trace"];
        match undo_record["kind"].as_str() {
            None => {}
            Some("cluster") => coverage.add::<stored_undo::Cluster>(&source, state),
            Some("container") => coverage.add::<stored_undo::Container>(&source, state),
            Some("device" | "startup") => coverage.add::<stored_undo::Device>(&source, state),
            Some("device_file") => coverage.add::<stored_undo::DeviceFile>(&source, state),
            Some("helm") => coverage.add::<stored_undo::Helm>(&source, state),
            Some("host") => coverage.add::<stored_undo::Host>(&source, state),
            Some(kind) => panic!("{source}: add the type that a target of the kind `{kind}` stores"),
        }
    }
    undo_records.values().filter_map(|record| record["kind"].as_str().map(String::from)).collect()
}

/// Reports all errors in one failure, so that one test run shows every name that a refactoring changed.
fn assert_complete(coverage: &Coverage, never_stored: &str) {
    let mut errors = coverage.errors.clone();
    let mut exempt = never_stored.split_whitespace().collect_vec();
    for (name, members) in coverage.missing() {
        // An exemption counts once, so that it does not also cover a new member with the same name.
        match exempt.iter().position(|exempt| *exempt == name) {
            Some(index) => _ = exempt.remove(index),
            None => errors.push(format!("no fixture holds `{name}`, of the type with {}", members.join(", "))),
        }
    }
    errors.extend(exempt.iter().map(|name| format!("`{name}` is listed as never stored, but is stored or is gone")));
    assert!(
        errors.is_empty(),
        "Keep a stored name with `#[serde(rename)]`, and record a fixture for what is new.\n{}",
        errors.iter().unique().join("\n")
    );
}

#[test]
fn stored_journals_read_without_loss_and_cover_every_variant_and_field() {
    let mut coverage = Coverage::default();
    for (name, text) in fixtures("journal") {
        add_journal(&mut coverage, &name, &text);
    }
    assert_complete(&coverage, NEVER_STORED);
}

/// Every reference to stored content in a document.
fn contents_in(json: &Json) -> Vec<StoredContent> {
    match json {
        Json::Object(fields) if fields.contains_key("chunks") => vec![serde_json::from_value(json.clone()).unwrap()],
        Json::Object(fields) => fields.values().flat_map(contents_in).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn stored_contents_still_have_their_digests() {
    let backend = StateStore::local(&directory()).backend;
    let mut count = 0;
    for (name, text) in fixtures("journal") {
        let lines = text.trim().lines().map(|line| serde_json::from_str::<Json>(line).unwrap()).collect_vec();
        let (run, file) = (lines[0]["run"].as_str().unwrap(), name.replace(".journal", ".contents"));
        let stored =
            StoredContents { backend: backend.clone(), file, key: JournalKey::new(STATE_KEY), run: run.into() };
        for line in lines.iter().filter(|line| line["is"] == "ahead") {
            let label = format!("{run}/{}", line["change"]);
            for content in contents_in(&stored.key.decrypt(&label, line["sealed"].as_str().unwrap()).unwrap()) {
                stored.load(&content).await.unwrap();
                count += 1;
            }
        }
    }
    assert!(count > 1, "no journal refers to stored content");
}

#[test]
fn stored_plans_read_without_loss_and_cover_every_variant_and_field() {
    let mut coverage = Coverage::default();
    for (name, text) in fixtures("plan") {
        let mut plan: Json = serde_json::from_str(&text).expect("a plan is JSON");
        // These two fields of format 1 only served `apply`, which refuses that format.
        plan.as_object_mut().expect("a plan is an object").retain(|field, _| field != "salt" && field != "digest");
        coverage.add::<SavedPlan>(&name, &plan);
    }
    assert_complete(&coverage, "");
}

#[test]
fn every_kind_of_undo_record_is_in_a_journal() {
    let mut coverage = Coverage::default();
    let journals = fixtures("journal");
    let stored = journals.iter().flat_map(|(name, text)| add_journal(&mut coverage, name, text)).sorted().dedup();
    let known = UNDO_KINDS.iter().map(|kind| kind.name).sorted();
    assert_eq!(stored.collect_vec(), known.collect_vec());
}
