//! The program still shows the journals that earlier releases wrote, and still writes the report that they wrote.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use crate::support::Project;

pub(crate) const STATE_KEY: &str = "the key of the fixtures, which is no secret";

fn fixtures(pattern: &str) -> Vec<PathBuf> {
    let directory = glob::Pattern::escape(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fixtures"));
    let found: Vec<_> = glob::glob(&format!("{directory}/{pattern}")).expect("a pattern").flatten().collect();
    assert!(!found.is_empty(), "no fixture matches {pattern}");
    found
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).expect("the file is text")
}

#[test]
fn history_opens_every_change_of_every_stored_journal() {
    let project = Project::with_tasks("- copy: {content: new, dest: motd}").env("RUNBOOK_STATE_KEY", STATE_KEY);
    project.run("apply play.yml").exits(0);
    let projects = project.path().join(".local/state/runbook/projects");
    let store = std::fs::read_dir(projects).unwrap().next().unwrap().unwrap().path();
    for path in fixtures("format-*/*.journal") {
        let lines: Vec<Json> = read(&path).trim().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let run = lines[0]["run"].as_str().unwrap();
        std::fs::copy(&path, store.join(format!("{run}.journal"))).unwrap();
        let count = |kind: &str| lines.iter().filter(|line| line["is"] == kind).count();
        let history = project.run(&format!("history {run}"));
        let shown = history.exits(0).output.matches("\n\n[").count();
        assert_eq!(shown, count("ahead") - count("dismissed"), "{}:\n{}", path.display(), history.output);
    }
}

/// Keeps only the type of the values that differ between runs, and of messages, whose wording is not part of the format.
fn normalize(json: &mut Json, directory: &str) {
    match json {
        Json::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), &mut *value) {
                    ("run" | "started" | "message", Json::String(text)) => text.clear(),
                    ("start" | "seconds", Json::Number(_)) => *value = json!(0),
                    ("errors", Json::Array(errors)) => {
                        errors.iter_mut().filter(|error| error.is_string()).for_each(|error| *error = json!(""));
                    }
                    _ => normalize(value, directory),
                }
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| normalize(item, directory)),
        Json::String(text) => *text = text.replace(directory, ""),
        _ => {}
    }
}

/// The format allows new fields, and a diff may say more than it did.
fn remove_additions(written: &mut Json, stored: &Json) {
    if let (Some(diff), Some(old)) = (written.get("diff").and_then(Json::as_str), stored["diff"].as_str())
        && old.lines().all(|line| line.starts_with("@@") || diff.lines().any(|new| new == line))
    {
        written["diff"] = old.into();
    }
    match written {
        Json::Object(fields) => {
            fields.retain(|name, field| stored.get(name).inspect(|old| remove_additions(field, old)).is_some());
        }
        Json::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| remove_additions(item, &stored[index]));
        }
        _ => {}
    }
}

#[test]
fn a_json_report_has_the_fields_and_values_of_the_stored_one() {
    for playbook in fixtures("site/reports/*.yml") {
        let name = playbook.file_stem().unwrap().to_str().unwrap();
        let project = Project::new(&[(&format!("reports/{name}.yml"), &read(&playbook))]);
        let run = project.run(&format!("apply reports/{name}.yml --report json=report.json"));
        let mut written: Json = serde_json::from_str(&read(&project.path().join("report.json"))).unwrap();
        let stored = fixtures(&format!("format-{}/report-{name}.json", written["format"])).remove(0);
        let mut stored: Json = serde_json::from_str(&read(&stored)).unwrap();
        normalize(&mut written, project.path().canonicalize().unwrap().to_str().unwrap());
        normalize(&mut stored, "/tmp/site");
        remove_additions(&mut written, &stored);
        assert_eq!(written, stored, "{}", run.output);
    }
}
