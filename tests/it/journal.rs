//! The journal, `watch` and signals, with files on this machine as their target.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use runbook::internal::controller::Controller;
use runbook::internal::journal::JournalStore;
use runbook::internal::state::StateStore;
use rustix::process::{Pid, Signal, kill_process};

use crate::stored_formats::STATE_KEY;
use crate::support::Project;

const WRITE: &str = "- copy: {content: \"{{ text }}\\n\", dest: motd}";

fn journals(project: &Project) -> Vec<PathBuf> {
    let pattern = project.path().join(".local/state/runbook/projects/*/*.journal");
    glob::glob(&pattern.to_string_lossy()).expect("a pattern").flatten().collect()
}

/// The running program, and the lines of both its streams.
fn start(mut command: Command) -> (Child, impl Iterator<Item = String>) {
    let (reader, writer) = std::io::pipe().expect("a pipe");
    let child = command.stdout(writer.try_clone().expect("a pipe")).stderr(writer).spawn().expect("the program starts");
    (child, BufReader::new(reader).lines().map_while(Result::ok))
}

#[test]
fn earlier_contents_are_private_and_need_their_key() {
    let project = Project::with_tasks(WRITE);
    project.write("motd", "quince-jelly\n");
    project.run("apply play.yml -e text=new").exits(0);
    project.run("apply play.yml -e text=new").exits(0);
    let [journal] = &journals(&project)[..] else { panic!("a run without a change leaves no journal") };
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(journal).unwrap().contains("quince"));
    project.run("history").exits(0).says("play.yml: succeeded");
    project.run("history 20").exits(0).says("-quince-jelly\n+new");
    let key = project.read(".local/state/runbook/key");
    std::fs::remove_file(project.path().join(".local/state/runbook/key")).unwrap();
    project.run("rollback").exits(1).says("RUNBOOK_STATE_KEY");
    let project = project.env("RUNBOOK_STATE_KEY", &key);
    project.run("rollback").exits(0);
    assert_eq!(project.read("motd"), "quince-jelly\n");
}

#[test]
fn an_empty_key_is_an_error_and_makes_no_key_file() {
    let project = Project::with_tasks(WRITE).env("RUNBOOK_STATE_KEY", "");
    project.run("apply play.yml -e text=new").exits(1).says("`RUNBOOK_STATE_KEY` is set, but empty");
    assert!(!project.path().join("motd").exists() && !project.path().join(".local").exists());
}

#[test]
fn a_state_directory_in_the_project_moves_with_it_and_any_other_run_is_found_by_its_whole_name() {
    let host = Project::new(&[]);
    let tasks = format!("- copy: {{content: \"{{{{ text }}}}\", dest: {}/motd}}", host.path().display());
    let (first, second) = (Project::with_tasks(&tasks), Project::with_tasks(&tasks));
    // The default state directory files a journal by the project's path, as every state directory once did.
    let state = ".local/state/runbook";
    first.run("apply play.yml -e text=one").exits(0);
    let by_path = journals(&first)[0].file_prefix().unwrap().to_string_lossy().into_owned();
    first.run(&format!("apply play.yml -e text=two --state-dir {state}")).exits(0);
    first.run(&format!("history --state-dir {state}")).exits(0).says(&by_path);
    let from_outside = format!("rollback --state-dir {}/{state}", first.path().display());
    second.run(&from_outside).exits(1).says("no run of this project");

    std::fs::rename(first.path().join(".local"), second.path().join(".local")).unwrap();
    let rollback = format!("rollback --state-dir {state}");
    second.run(&rollback).exits(0);
    assert_eq!(host.read("motd"), "one");
    second.run(&format!("{rollback} {}", &by_path[1..])).exits(1).says("has no run");
    second.run(&format!("{rollback} {by_path}")).exits(0);
    assert!(!host.path().join("motd").exists());
}

#[test]
fn a_torn_last_entry_loses_nothing_before_it() {
    let project = Project::with_tasks(WRITE);
    project.run("apply play.yml -e text=new").exits(0);
    let journal = journals(&project).remove(0);
    let whole = std::fs::read_to_string(&journal).unwrap();
    for length in (whole.find("\n{\"is\":\"made\"").unwrap()..whole.len()).step_by(7) {
        project.write("motd", "new\n");
        std::fs::write(&journal, &whole[..length]).unwrap();
        project.run("rollback").exits(0).says("taken_back=1");
        project.run("history").exits(0).says("rolled back");
    }
}

#[test]
fn a_journal_of_which_a_power_cut_left_only_zeros_hides_no_other() {
    let project = Project::with_tasks(WRITE);
    project.run("apply play.yml -e text=new").exits(0);
    std::fs::write(journals(&project)[0].with_file_name("9999.journal"), [0; 512]).unwrap();
    project.run("rollback").exits(0).says("taken_back=1");
}

#[test]
fn a_change_that_cannot_be_journalled_is_not_made() {
    let project = Project::with_tasks(WRITE);
    project.run("apply play.yml -e text=new --state-dir play.yml").exits(1).says("--no-journal");
    assert_eq!(project.read("motd"), "");
    project.run("apply play.yml -e text=new --no-journal").exits(0);
    assert!(journals(&project).is_empty());
}

#[test]
fn only_the_newest_hundred_journals_are_kept() {
    let project = Project::with_tasks(WRITE);
    project.run("apply play.yml -e text=first").exits(0);
    let first = journals(&project).remove(0);
    let (_, suffix) = first.file_name().unwrap().to_str().unwrap().split_once('.').unwrap();
    (0..120).for_each(|at| _ = std::fs::copy(&first, first.with_file_name(format!("2000-{at:03}.{suffix}"))).unwrap());
    project.run("apply play.yml -e text=second").exits(0);
    let kept = journals(&project);
    assert!(kept.len() == 100 && kept.contains(&first) && kept[0].ends_with(format!("2000-022.{suffix}")));
}

#[tokio::test]
async fn what_the_first_release_stored_still_opens() {
    let project = Project::with_tasks("- command: echo {{ text }}").env("RUNBOOK_STATE_KEY", STATE_KEY);
    project.write("saved", include_str!("fixtures/format-1.plan"));
    project.run("show saved").exits(0).says("echo stored");
    project.run("apply play.yml -e text=stored --plan saved").exits(1).says("format 1").says("plan again");
    project.run("apply play.yml -e text=stored").exits(0);
    let journal = journals(&project).remove(0);
    std::fs::remove_file(&journal).unwrap();
    let fixture = include_str!("fixtures/format-1.journal");
    let header: serde_json::Value = serde_json::from_str(fixture.trim_start().lines().next().unwrap()).unwrap();
    let run = header["run"].as_str().unwrap();
    std::fs::write(journal.with_file_name(format!("{run}.journal")), fixture).unwrap();
    project.run(&format!("history {run}")).exits(0).says("ConfigMap fixture/settings").says("+ description fixture");
    let controller = Controller::new(
        [("RUNBOOK_STATE_KEY".into(), STATE_KEY.into())].into(),
        project.path().canonicalize().unwrap(),
    );
    let store =
        JournalStore::new(StateStore::local(&project.path().join(".local/state/runbook")), &controller.into()).unwrap();
    let journal = store.find_journal(run).await.unwrap();
    let undo_records: Vec<_> =
        journal.details().unwrap().into_iter().filter_map(|(_, details)| details.undo_record).collect();
    for record in &undo_records {
        runbook::internal::modules::validate_undo(record).unwrap();
    }
    let kinds: Vec<_> = undo_records.iter().map(|record| record.kind.as_str()).collect();
    assert_eq!(kinds.join(" "), "cluster cluster cluster cluster helm host host host host host device startup");
}

#[test]
fn a_first_signal_lets_the_change_in_flight_finish_and_a_second_does_not() {
    let project = Project::with_tasks(
        "- shell: echo begun; read word < gate; echo $word > done\n- copy: {content: x, dest: later}",
    );
    assert!(Command::new("mkfifo").arg(project.path().join("gate")).status().unwrap().success());
    for lets_it_finish in [false, true] {
        let (mut child, mut lines) = start(project.command("apply play.yml"));
        let mut gate = std::fs::File::options().write(true).open(project.path().join("gate")).unwrap();
        project.run("rollback --lock-timeout 0").exits(1).says("`localhost` is locked by");
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert!(lines.any(|line| line.contains("a second signal")));
        if lets_it_finish {
            std::io::Write::write_all(&mut gate, b"finished\n").unwrap();
        } else {
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        }
        assert_eq!(lines.any(|line| line.contains("changed=1")), lets_it_finish);
        assert_eq!(child.wait().unwrap().code(), Some(99));
    }
    assert_eq!([project.read("done"), project.read("later")], ["finished\n", ""]);
}

#[test]
fn watch_follows_git_and_goes_on_after_a_failure() {
    let (origin, project) = (Project::with_tasks("- fail:"), Project::new(&[]));
    let git = |project: &Project, words: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=ci", "-c", "user.email=ci@example.com"])
            .args(words.split(' '))
            .current_dir(project.path());
        assert!(git.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(), "{words}");
    };
    for words in ["init", "add .", "commit -m first"].into_iter() {
        git(&origin, words);
    }
    git(&project, &format!("clone {} .", origin.path().display()));
    let (mut child, mut lines) = start(project.command("watch play.yml --pull --interval 10ms -e text=pulled"));
    assert!(lines.any(|line| line.contains("The next is in 40ms")));
    origin.write("play.yml", Project::with_tasks(&format!("- debug: msg=quiet\n{WRITE}")).read("play.yml"));
    git(&origin, "commit -am second");
    assert!(lines.any(|line| line.starts_with("changed:")));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(!lines.any(|line| line.contains("quiet") || line.contains("PLAY")));
    assert_eq!((child.wait().unwrap().code(), project.read("motd")), (Some(0), "pulled\n".into()));
}

#[test]
fn fetch_leaves_no_journal_and_a_plan_allows_it_after_a_command() {
    let project = Project::with_tasks(
        "- shell: echo x >> dump\n  changed_when: false\n- fetch: {src: dump, dest: copy, flat: true}",
    );
    project.run("apply play.yml").exits(0).says("changed=1");
    project.run("rollback").exits(1).says("no run of this project");
    project.run("plan play.yml --out plan").exits(0);
    project.run("apply play.yml --plan plan").exits(0);
    assert_eq!(project.read("copy"), "x\nx\n");
}

#[test]
fn a_signal_ends_an_inventory_script_and_no_task_runs() {
    let project = Project::with_tasks("- copy: {content: x, dest: written}");
    project.write("hosts", "#!/bin/sh\necho > started\nexec sleep 600\n");
    let in_project = |program: &str, arguments: &[&str]| {
        assert!(Command::new(program).args(arguments).current_dir(project.path()).status().unwrap().success());
    };
    in_project("chmod", &["+x", "hosts"]);
    in_project("mkfifo", &["started"]);
    let (mut child, _output) = start(project.command("apply play.yml -i hosts"));
    project.read("started");
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(99));
    assert!(!project.path().join("written").exists());
}
