//! Each kind of bad input gets its place, its cause and Ansible's exit code.

use crate::support::{Project, Run};

fn run_tasks(tasks: &str) -> Run {
    Project::with_tasks(tasks).run("apply play.yml")
}

#[test]
fn a_missing_playbook_suggests_its_neighbour() {
    let run = Project::with_tasks("- debug:").run("apply paly.yml");
    run.exits(1).says("there is no playbook `paly.yml`").says("did you mean `play.yml`?");
}

#[test]
fn broken_yaml_shows_its_line() {
    run_tasks("- debug:\n    msg: {{ name }} there").exits(4).says("play.yml:5:").says("msg: {{ name }} there");
}

#[test]
fn an_unknown_module_stops_the_run_before_any_task() {
    let run = run_tasks("- debug:\n- ansible.builtin.set_fatc: a=1");
    run.exits(4).says("play.yml:5:7").says("did you mean `ansible.builtin.set_fact`?").never_says("TASK [");
}

#[test]
fn every_error_of_a_playbook_is_shown_at_once() {
    let run = run_tasks("- debug:\n  wen: true\n- dbug:\n- debug:\n  msg: hello");
    run.exits(4)
        .says("did you mean `when`?")
        .says("did you mean `debug`?")
        .says("it is an option of `debug`: indent it");
}

#[test]
fn an_unknown_option_fails_its_task() {
    let run = run_tasks("- assert:\n    that: true\n    qiet: true");
    run.exits(2).says("`assert` has no option `qiet`").says("play.yml:6:9").says("did you mean `quiet`?");
}

#[test]
fn an_option_of_the_wrong_type_says_what_it_must_be() {
    run_tasks("- debug: verbosity=loud").exits(2).says("`verbosity` of `debug` must be a whole number, not `loud`");
}

#[test]
fn an_undefined_variable_is_named_at_its_place() {
    let run = run_tasks("- debug:\n    msg: \"{{ shop.port }}\"");
    run.exits(2).says("shop").says("undefined").says("play.yml:5:").says("failed=1");
}

#[test]
fn a_missing_role_says_where_it_was_looked_for() {
    let project =
        Project::new(&[("play.yml", "- hosts: localhost\n  roles: [wbe]\n"), ("roles/web/tasks/main.yml", "")]);
    project.run("apply play.yml").exits(1).says("play.yml:2:11").says("did you mean `web`?").says("looked in");
}

#[test]
fn a_missing_handler_suggests_one_that_exists() {
    let play = "- hosts: localhost\n  gather_facts: no\n  tasks: [{debug: , changed_when: yes, notify: relod}]\n  \
                handlers: [{name: reload, debug: }]\n";
    Project::new(&[("play.yml", play)])
        .run("apply play.yml")
        .exits(1)
        .says("play.yml:3:")
        .says("did you mean `reload`?");
}

#[test]
fn a_missing_file_of_extra_variables_is_an_error() {
    Project::with_tasks("- debug:").run("apply play.yml -e @absent.yml").exits(1).says("absent.yml");
}

#[test]
fn a_setting_of_the_wrong_type_names_its_line() {
    let project = Project::with_tasks("- debug:");
    project.write("ansible.cfg", "[defaults]\nforks = many\n");
    project.run("apply play.yml").exits(1).says("ansible.cfg:2:1").says("`many` is not a whole number");
}

#[test]
fn files_that_bring_each_other_in_twice_over_stop_at_the_limit() {
    for keyword in ["import_tasks", "include_tasks"] {
        let project = Project::with_tasks(&format!("- {keyword}: again.yml"));
        project.write("again.yml", format!("- {keyword}: again.yml\n- {keyword}: again.yml\n"));
        project.run("apply play.yml").exits(4).says("limit of 256 nested files");
    }
}

#[test]
fn roles_that_depend_on_each_other_are_a_cycle() {
    let project = Project::new(&[
        ("play.yml", "- hosts: localhost\n  roles: [a]\n"),
        ("roles/a/meta/main.yml", "dependencies: [b]\n"),
        ("roles/b/meta/main.yml", "dependencies: [a]\n"),
    ]);
    project.run("apply play.yml").exits(1).says("the role `a` depends on itself").says("roles/b/meta/main.yml:1:");
}

#[test]
fn a_broken_file_of_another_host_is_an_error_and_not_an_undefined_variable() {
    let project = Project::with_tasks("- debug: msg={{ hostvars.db.port | default(5432) }}");
    project.write("host_vars/db.yml", "port: [\n");
    project.run("apply play.yml -i db,").exits(2).says("host_vars/db.yml:").never_says("\"msg\": 5432");
}

#[test]
fn a_condition_that_trips_over_a_failure_does_not_hide_it() {
    let run = run_tasks("- fail: msg=refused\n  register: out\n  changed_when: out.stdout == 'x'");
    run.exits(2).says("error: refused").says("`out.stdout` is undefined");
}

#[test]
fn a_huge_throttle_is_no_limit() {
    let project = Project::with_tasks("- debug: msg=done\n  throttle: 9223372036854775807");
    let project = project.env("ANSIBLE_STRATEGY", "free");
    project.run("apply play.yml").exits(0).says("done");
}

#[test]
fn settings_are_read_whatever_ends_their_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let project = Project::with_tasks("- debug: var=ansible_forks");
        project.write("ansible.cfg", ["\u{feff}[defaults]", "stdout_callback = default", "forks = 17"].join(end));
        project.run("apply play.yml").exits(0).says("\"ansible_forks\": 17").never_says("stdout_callback");
    }
}

#[test]
fn a_host_pattern_cannot_call_itself() {
    let run = Project::new(&[]).run(r"run '~a\g<0>|\g<0>' -i a, --list-hosts");
    run.says(r"`\g` is not an escape that Python knows");
}
