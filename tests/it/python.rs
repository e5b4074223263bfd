//! Ansible's Python is optional. What it does is in the conformance cases.

use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

#[test]
fn only_what_is_not_native_starts_python() {
    let project = Project::with_tasks(
        "- copy: {content: \"{{ [1] | to_json }}\", dest: made}
- {debconf: {name: x}, when: python | default(false) | bool}",
    );
    project.write("python", "#!/bin/sh\ntouch started; echo 'No module named ansible' >&2\n");
    std::fs::set_permissions(project.path().join("python"), PermissionsExt::from_mode(0o755)).unwrap();
    let project = project.env("RUNBOOK_PYTHON", "./python");
    project.run("validate play.yml").exits(0).says("the module `debconf` needs Ansible's Python");
    project.run("apply play.yml").exits(0);
    assert!(!project.path().join("started").exists());
    project.run("apply play.yml -e python=yes").exits(2).says("cannot load Ansible").says("No module named ansible");
    assert!(project.path().join("started").exists());
}

#[test]
fn without_ansible_the_error_says_what_to_install() {
    for task in ["debconf: name=x", "debug: msg={{ 1 | own_filter }}", "file: {path: x, state: touch, attributes: +A}"]
    {
        let project = Project::with_tasks(&format!("- {task}")).env("RUNBOOK_PYTHON", "").env("PATH", "/nowhere");
        project.run("apply play.yml").exits(2).says("pipx install");
    }
}

#[test]
fn plugins_that_cannot_run_are_named() {
    let project = Project::with_tasks("- debug:");
    project.write("callback_plugins/chat.py", "");
    project.run("apply play.yml").exits(0).says("callback_plugins/chat.py");
}
