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
