//! Plans and saved plans, with files on this machine as their target.

use crate::support::Project;

#[test]
fn a_saved_plan_binds_what_its_diffs_hide() {
    let project = Project::with_tasks("- {copy: {content: '{{ text }}', dest: motd}, no_log: true}");
    project.run("plan play.yml -e text=plum-1 --out saved").exits(0).never_says("plum");
    assert!(!project.read("saved").contains("plum"));
    project.run("apply play.yml -e text=plum-2 --plan saved").exits(1).says("look the same");
    project.run("apply play.yml -e text=plum-1 --plan play.yml").exits(1).says("cannot read the plan");
    project.run("apply play.yml -e text=plum-1 --plan saved").exits(0);
    project.run("apply play.yml -e text=plum-1 --plan saved").exits(1).says("NO LONGER PENDING");
}

#[test]
fn a_plan_whose_diff_was_edited_is_refused() {
    let project = Project::with_tasks("- copy: {content: plum, dest: fruit}");
    project.run("plan play.yml --out saved").exits(0);
    project.write("saved", project.read("saved").replace("plum", "pear"));
    project.run("apply play.yml --plan saved").exits(1).says("have been edited");
}

#[test]
fn a_plan_file_has_a_size_limit() {
    Project::with_tasks("[]").run("apply play.yml --plan /dev/zero").exits(1).says("limit of 256 MiB");
}

#[test]
fn a_plan_of_a_project_with_a_vault_needs_its_password() {
    let project = Project::with_tasks("- copy: {content: '{{ pin }}', dest: pin}");
    project.write("vault.yml", "pin: 4711");
    project.write("password", "lab");
    project.run("vault encrypt vault.yml --vault-password-file password").exits(0);
    project.run("plan play.yml -e @vault.yml --vault-password-file password --out saved").exits(0);
    project.run("apply play.yml -e {\"pin\":4711} --plan saved").exits(1).says("vault password that this run lacks");
    project.run("apply play.yml -e @vault.yml --vault-password-file password --plan saved").exits(0);
}

#[test]
fn a_refused_plan_has_not_run_an_edited_lookup_or_probe() {
    let tasks = "- {command: touch reviewed, check_mode: false}\n- debug: msg={{ lookup('pipe', 'touch reviewed') }}";
    let project = Project::with_tasks(tasks);
    project.run("plan play.yml --out saved").exits(0);
    project.write("play.yml", project.read("play.yml").replace("reviewed", "edited"));
    project.run("apply play.yml --plan saved").exits(1).says("no longer holds");
    assert!(!project.path().join("edited").exists());
}

#[test]
fn a_plan_runs_no_lookup_of_a_task_that_may_be_skipped() {
    let project = Project::with_tasks(
        "- {command: echo 7, register: asked}
- {copy: {content: \"{{ lookup('pipe', 'touch guarded') }}\", dest: a}, when: asked.rc == 1}
- {copy: {content: \"{{ lookup('pipe', 'echo >> count') }} {{ now() }}\", dest: b}}",
    );
    project.run("plan play.yml --out saved").exits(0);
    assert_eq!(project.read("count"), "\n");
    project.run("apply play.yml --plan saved").exits(0);
    assert!(!project.path().join("guarded").exists());
}

#[test]
fn a_plan_holds_with_the_time_a_new_password_and_other_line_numbers() {
    let project = Project::with_tasks(
        "- copy: {content: \"{{ now() }} {{ 9999 | random }} {{ text }}\", dest: stamp}
- copy: {content: \"{{ lookup('password', 'new/password') }}\", dest: copy}",
    );
    project.run("plan play.yml -e text=a --out saved").exits(0);
    project.write("play.yml", format!("# Another change was merged first.\n{}", project.read("play.yml")));
    project.run("apply play.yml -e text=b --plan saved").exits(1).says("no longer holds");
    project.run("apply play.yml -e text=a --plan saved").exits(0);
    assert_eq!(project.read("copy"), project.read("new/password").trim());
}

#[test]
fn a_run_that_skips_a_planned_change_fails() {
    let project = Project::with_tasks(
        "- {command: cat state, check_mode: false, changed_when: false, register: state}
- {copy: {content: x, dest: out}, when: state.stdout == 'old'}",
    );
    project.write("state", "old");
    project.run("plan play.yml --out saved").exits(0);
    project.write("state", "new");
    project.run("apply play.yml --plan saved").exits(1).says("left out the planned changes of `copy`");
}

#[test]
fn a_plan_finds_a_dependence_through_a_variable_a_lookup_and_another_host() {
    let project = Project::with_tasks(
        "- {command: echo 7, register: asked}
- {copy: {content: '{{ indirect }}', dest: a}, vars: {indirect: '{{ asked.stdout }}'}}
- {copy: {content: \"{{ lookup('vars', 'as' ~ 'ked').stdout }}\", dest: b}}
- {copy: {content: '{{ hostvars.localhost.asked.stdout }}', dest: c}}
- {copy: {content: asked, dest: known}}",
    );
    project.run("plan play.yml --out saved --report json=report").exits(0);
    assert_eq!(project.read("report").matches(r#""kind": "depends""#).count(), 3);
    project.run("apply play.yml --plan saved").exits(0);
    assert_eq!(["a", "b", "c"].map(|name| project.read(name)), ["7"; 3]);
}

#[test]
fn a_plan_reads_the_files_that_earlier_tasks_would_write_and_does_not_pause() {
    let project = Project::with_tasks(
        "- copy: {content: 'fruit: plum', dest: made.yml}
- fetch: {src: made.yml, dest: fetched, flat: true}
- include_vars: made.yml
- copy: {content: \"{{ fruit }} and {{ lookup('file', 'fetched') }}\", dest: read}
- copy: {src: made.yml, dest: copied}
- tempfile: {path: .}
- pause: {minutes: 60}
  tags: slow",
    );
    project.run("plan play.yml").exits(0).says("+plum and fruit: plum");
    assert_eq!(project.read("fetched"), "");
    project.write("made.yml", "fruit: stale");
    let plan = project.run("plan play.yml --skip-tags slow --out saved");
    plan.exits(0).says("+plum and fruit: plum").says("which an earlier task writes").never_says("+fruit: stale");
    project.run("apply play.yml --skip-tags slow --plan saved").exits(0);
    assert_eq!(project.read("copied"), "fruit: plum");
}

#[test]
fn the_output_of_a_command_with_creates_is_unknown() {
    let project = Project::with_tasks(
        "- {shell: touch a; echo more, args: {creates: a}, register: said}
- {copy: {content: '<{{ said.stdout }}>', dest: copy}}
- include_tasks: '{{ said.stdout }}.yml'
- include_tasks: '{{ said.stdout | default(\"none\") }}.yml'
- {shell: touch b; echo new, args: {creates: b}, register: asked, changed_when: asked.stdout == 'new', notify: Note}",
    );
    project.write("play.yml", project.read("play.yml") + "\n  handlers: [{name: Note, command: touch noted}]\n");
    project.write("more.yml", "- command: touch included");
    project.run("plan play.yml --out saved").exits(0).never_says("+<>").says("touch noted").says(r#"default("none")"#);
    project.run("apply play.yml --plan saved").exits(0);
    assert_eq!(project.read("copy"), "<more>");
    assert!(["included", "noted"].iter().all(|name| project.path().join(name).exists()));
}

#[test]
fn stat_in_a_plan_sees_what_earlier_tasks_would_do() {
    let project = Project::with_tasks(
        "- copy: {content: plum, dest: new}
- file: {path: old, state: absent}
- {stat: {path: new}, register: new}
- {stat: {path: old}, register: old}
- assert: {that: [new.stat.size == 4, not old.stat.exists, new.stat.mtime > 0]}
- {copy: {content: '{{ new.stat.checksum }}', dest: sum}, when: new.stat.exists}",
    );
    project.write("old", "pear");
    project.run("plan play.yml --out saved").exits(0).says("+d6a0ca33c03b6a6d20cfd0eb97910ade8cd2bec0");
    project.run("apply play.yml --plan saved").exits(0);
}

#[test]
fn a_plan_binds_the_order_the_batches_the_guards_and_the_conditions_of_commands() {
    let [write, guard] =
        ["    - copy: {content: plum, dest: '{{ inventory_hostname }}'}\n", "    - assert: {that: said.rc == 0}\n"];
    let command = "    - {command: touch ran, register: said, until: said.rc == 0}\n";
    let play = format!("- hosts: all\n  serial: 1\n  gather_facts: false\n  tasks:\n{command}{guard}");
    let project = Project::new(&[("play.yml", &format!("{play}{write}"))]);
    project.run("plan play.yml -i a,b -c local --out saved").exits(0);
    for (edited, cause) in [
        (play.replace(command, &format!("{write}{command}")), "the order of the tasks"),
        (play.replace("serial: 1", "serial: 2") + write, "the batches"),
        (play.replace(guard, write), "assert"),
        (play.replace("until: said.rc == 0", "until: said.rc == 1") + write, "the task itself"),
    ] {
        project.write("play.yml", edited);
        project.run("apply play.yml -i a,b -c local --plan saved").exits(1).says("nothing was changed").says(cause);
    }
    project.write("play.yml", play + write);
    project.run("apply play.yml -i a,b -c local --plan saved").exits(0);
}

#[test]
fn an_include_of_an_unknown_file_may_set_any_variable() {
    let project = Project::with_tasks(
        "- {command: echo more, register: said, changed_when: false}
- include_vars: '{{ said.stdout }}.yml'
- {copy: {content: '{{ x }}', dest: overridden}, vars: {x: 1}}
- {copy: {content: '{{ y }}', dest: new}, vars: {z: 1}}",
    );
    project.write("more.yml", "{x: 2, y: 3}");
    project.run("plan play.yml --out saved").exits(0);
    project.write("more.yml", "{x: 2, y: 4}");
    project.run("apply play.yml --plan saved").exits(1).says("nothing was changed");
    project.write("more.yml", "{x: 2, y: 3}");
    project.run("apply play.yml --plan saved").exits(0);
    assert_eq!([project.read("overridden"), project.read("new")], ["2", "3"]);
}

#[test]
fn an_unknown_delegate_binds_the_address_of_every_host() {
    let project = Project::with_tasks(
        "- {command: echo other, register: said}\n- {copy: {content: x, dest: a}, delegate_to: '{{ said.stdout }}'}",
    );
    project.write("hosts", "other ansible_connection=local ansible_host=one");
    project.run("plan play.yml -i hosts --out saved").exits(0).says("{{ said.stdout }}");
    project.write("hosts", "other ansible_connection=local ansible_host=two");
    project.run("apply play.yml -i hosts --plan saved").exits(1).says("the variables");
}
