//! `runbook validate` lists every error, and refuses no playbook that Ansible would run.

use crate::support::Project;

#[test]
fn errors_of_every_kind_are_listed_in_one_go() {
    let project = Project::with_tasks(
        "- copy: {src: motd.txt, dest: /tmp/motd, force: perhaps}
- debug: msg={{ name | uper }}
  when: name is defind
  become: sometimes
  notify: relod
- include_tasks: more.yml
- include_role: name=absent
- debug:
  with_itmes: [1]
- debug:
  loop: names
- template: {src: outer.j2}",
    );
    project.write("more.yml", "- file: {path: a, state: directroy}\n");
    project.write("templates/outer.j2", "{% include 'inner.j2' %}\n");
    project.write("templates/inner.j2", "fine\n{% if %}\n");
    let run = project.run("validate play.yml");
    for error in [
        "cannot find the file `motd.txt`",
        "`force` of `copy` must be true or false",
        "did you mean `upper`?",
        "did you mean `defined`?",
        "`become` must be true or false",
        "did you mean `directory`?",
        "more.yml:1:",
        "there is no role `absent`",
        "did you mean `items`?",
        "`loop` needs a list",
        "needs the option `dest`",
        "templates/inner.j2:2:",
    ] {
        run.exits(1).says(error);
    }
    run.says("11 errors found");
}

#[test]
fn a_notification_needs_a_handler_of_the_play_or_of_an_included_role() {
    let project = Project::with_tasks("- include_role: name=web\n- debug:\n  notify: [reload, relod]");
    project.write("roles/web/handlers/main.yml", "- {name: reload, debug: }\n");
    project.run("validate play.yml").exits(1).says("no handler is named `relod`").says("1 error found");
}

#[test]
fn what_ansible_would_find_is_known() {
    let project = Project::with_tasks(
        "- debconf: name=flask
- own_module:
- acme.tools.gadget:
- gadget:
- debug: msg={{ 1 | own_filter | acme.tools.polish }}",
    );
    project.write("library/own_module.py", "");
    project.write("filter_plugins/all.py", "def filters(self): return {'own_filter': str}\n");
    project.write("collections/ansible_collections/acme/tools/plugins/modules/gadget.py", "");
    project.write("collections/ansible_collections/acme/tools/plugins/filter/polish.py", "");
    project.run("validate play.yml").exits(0).says("the filter `own_filter` needs Ansible's Python");
    project.run("apply play.yml --syntax-check").exits(0);
    project.run("apply play.yml").exits(2).says("`debconf` is not native");
}

#[test]
fn what_may_be_right_at_run_time_is_no_error() {
    let project = Project::with_tasks(
        "- command: make built.tar
- copy: {src: built.tar, dest: /tmp/a}
- copy: {src: on-the-host, dest: /tmp/a, remote_src: true}
- debug: {msg: \"{{ a | default(omit) }}\", var: \"{{ b | default(omit) }}\"}
  vars: {unused: \"{{ oops\"}
- module_defaults: {file: {path: /tmp/a}}
  file: {state: \"{{ state }}\"}
- file: \"{{ everything }}\"
- include_tasks: optional.yml
  when: wanted
- include_tasks: again.yml",
    );
    project.write("again.yml", "- include_tasks: again.yml\n  when: more\n");
    project.run("validate play.yml").exits(0).says("no errors found");
}

#[test]
fn an_option_that_only_ansible_has_is_a_warning_until_it_is_reached() {
    let project = Project::with_tasks("- file: {path: a, state: touch, attributes: +i}");
    project.run("validate play.yml").exits(0).says("warning: runbook does not support `attributes`");
    project.run("apply play.yml").exits(2).says("does not support `attributes`");
}

#[test]
fn nothing_is_run() {
    let project = Project::with_tasks("- command: touch ran\n- debug: msg={{ lookup('pipe', 'touch ran') }}");
    project.run("validate play.yml").exits(0);
    assert!(!project.path().join("ran").exists());
}
