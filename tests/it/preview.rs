//! Loops over file modules: what is read in one probe, and what is still read afresh.

use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

const APPLY: &str = "apply play.yml";

fn read(project: &Project, name: &str) -> String {
    std::fs::read_to_string(project.path().join(name)).expect("the file was written")
}

fn plant(project: &Project, name: &str, code: &str) {
    project.write(name, format!("#!/bin/sh\n{code}"));
    std::fs::set_permissions(project.path().join(name), std::fs::Permissions::from_mode(0o755)).expect("it is ours");
}

#[test]
fn a_loop_with_nothing_to_change_starts_stat_once() {
    let task = "- copy: {content: '{{ item }}', dest: '{{ playbook_dir }}/{{ item }}'}\n  loop: [a, 'b  c', '*', d]\n  \
                environment: {PATH: '{{ playbook_dir }}/spy'}";
    let project = Project::with_tasks(task);
    project.run(APPLY).exits(0).says("changed=1");
    plant(&project, "spy/stat", r#"echo >>"$HOME/count"; PATH=${PATH#*:} exec stat "$@""#);
    project.run(APPLY).exits(0).says("changed=0");
    assert_eq!(read(&project, "count"), "\n");

    project.write("*", "drifted");
    project
        .run(APPLY)
        .says("ok: [localhost] => (item=b  c)\nchanged: [localhost] => (item=*)\nok: [localhost] => (item=d)");
    assert_eq!(read(&project, "*"), "*");
}

#[test]
fn an_item_sees_what_the_one_before_it_wrote() {
    let task =
        "- lineinfile: {path: '{{ playbook_dir }}/list', regexp: '^k=', line: 'k={{ item }}'}\n  loop: [1, 2, 1]";
    let project = Project::with_tasks(task);
    project.write("list", "k=1\n");
    let said = "ok: [localhost] => (item=1)\nchanged: [localhost] => (item=2)\nchanged: [localhost] => (item=1)";
    project.run(&format!("{APPLY} --check")).exits(0).says(said);
    project.run(APPLY).exits(0).says(said);
    assert_eq!(read(&project, "list"), "k=1\n");
}

#[test]
fn a_lookup_with_effects_runs_once_for_an_item_and_before_its_look() {
    let content = r#"{{ lookup("pipe", "printf " ~ item ~ " >>calls; printf new >" ~ item ~ "; printf new") }}"#;
    let task =
        format!("- copy: {{content: '{content}', dest: '{{{{ playbook_dir }}}}/{{{{ item }}}}'}}\n  loop: [a, b, c]");
    let project = Project::with_tasks(&task);
    project.run(APPLY).exits(0).says("changed=0");
    assert_eq!(read(&project, "calls"), "abc");
}

#[test]
fn what_a_later_lookup_writes_is_not_overwritten() {
    let line = r#"{{ item if item == "a" else lookup("pipe", "echo z >>list; echo " ~ item) }}"#;
    let task = format!("- lineinfile: {{path: '{{{{ playbook_dir }}}}/list', line: '{line}'}}\n  loop: [a, b]");
    let project = Project::with_tasks(&task);
    project.write("list", "a\n");
    project.run(APPLY).exits(0);
    assert_eq!(read(&project, "list"), "a\nz\nb\n");
}

#[test]
fn no_password_is_made_and_no_warning_given_ahead_of_time() {
    for lookup in [r#"lookup("password", playbook_dir ~ "/first")"#, r#"lookup("file", "first", errors="warn")"#] {
        let content = format!(r#"{{{{ "seeded" if item == "first" else {lookup} }}}}"#);
        let options = format!("content: '{content}', dest: '{{{{ playbook_dir }}}}/{{{{ item }}}}', force: false");
        let project = Project::with_tasks(&format!("- copy: {{{options}}}\n  loop: [first, second]"));
        project.run(APPLY).exits(0).never_says("cannot find");
        assert_eq!(read(&project, "second"), "seeded");
    }
}

#[test]
fn no_program_is_taken_from_the_directory_that_is_looked_at() {
    let task = "- copy: {content: same, dest: '{{ playbook_dir }}/theirs/file'}\n  environment: {PATH: ':.:/usr/bin'}";
    let project = Project::with_tasks(task);
    project.write("theirs/file", "same");
    plant(&project, "theirs/sha1sum", "exit 1");
    project.run(APPLY).exits(0).says("changed=0");
}
