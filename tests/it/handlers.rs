//! The handlers that a rollback runs. Each handler here appends a line to the file `log`.

use crate::support::Project;

const HOSTS: &str = "[web]\na\nb\n[web:vars]\nansible_connection=local\n";
const APPLY: &str = "apply play.yml -i hosts";

fn project(play: &str, files: &[(&str, &str)]) -> Project {
    Project::new(&[&[("hosts", HOSTS), ("play.yml", play)], files].concat()).env("ANSIBLE_FORKS", "1")
}

/// Applies the play, and returns what the handlers of a later rollback log.
fn log_of_rollback(project: &Project, flags: &str) -> String {
    project.run(&format!("{APPLY} {flags}")).exits(0);
    project.write("log", "");
    project.run("rollback").exits(0);
    project.read("log")
}

#[test]
fn handlers_run_once_in_their_order_on_the_hosts_that_notified_them() {
    let play = r#"
- hosts: web
  gather_facts: false
  vars: {service: api}
  roles: [proxy]
  tasks:
    - block:
        - copy: {dest: "{{ inventory_hostname }}.{{ item }}", content: x}
          loop: [1, 2]
      notify: [web changed, "restart {{ service }}"]
    - copy: {dest: only-b, content: x}
      when: inventory_hostname == 'b'
      notify: ["proxy : reload", restart api]
    - copy: {dest: "{{ inventory_hostname }}.quiet", content: x}
      changed_when: false
      notify: never
    - copy: {dest: "{{ inventory_hostname }}.judged", content: x}
      register: judged
      changed_when: judged.size > 100
      notify: never
  handlers:
    - {name: never, shell: echo never >> log}
    - {name: earlier, shell: "echo earlier {{ inventory_hostname }} >> log"}
    - {name: "restart {{ service }}", shell: "echo {{ service }} {{ inventory_hostname }} >> log", notify: [later, earlier]}
    - {listen: web changed, shell: "echo once {{ ansible_play_hosts | join }} >> log", run_once: true}
    - {name: later, shell: "echo later {{ inventory_hostname }} >> log", delegate_to: localhost}
"#;
    let reload = "- {name: reload, shell: 'echo {{ role_name }} {{ inventory_hostname }} >> log'}";
    let project = project(play, &[("roles/proxy/handlers/main.yml", reload)]);
    project.run(APPLY).exits(0);
    let expected = "proxy b\napi a\napi b\nonce ab\nlater a\nlater b\nearlier a\nearlier b\n";
    assert_eq!(project.read("log"), expected);
    project.write("log", "");
    let listed = "would run the handler `proxy : reload` for b\nwould run the handler `restart api` for a, b\n";
    project.run("rollback --check").exits(0).says(listed).never_says("`never`");
    assert_eq!(project.read("log"), "");
    project.run("rollback").exits(0).says("RUNNING HANDLER [restart api]");
    assert_eq!(project.read("log"), expected);
}

#[test]
fn handlers_get_the_variables_that_only_the_run_had() {
    let play = r#"
- hosts: a
  vars: {indirect: "{{ late }}"}
  tasks:
    - include_vars: loaded.yml
    - group_by: key=grouped
    - {set_fact: {elsewhere: of-b}, delegate_to: b, delegate_facts: true}
    - copy: {dest: "{{ item }}", content: x}
      loop: [one, two]
      register: copied
      notify: [report, render]
    - set_fact: {late: set-later, literal: !unsafe "{{ kept }}", db_password: quince-jelly, in_file: templated}
  handlers:
    - name: report
      shell: >-
        echo {{ item.item }} {{ indirect }} {{ loaded }} {{ given }} {{ of_group }} {{ hostvars.b.elsewhere }}
        {{ ansible_facts['sys' ~ 'tem'] }} '{{ literal }}' >> log
      loop: "{{ copied.results }}"
      when: item is changed
    - {name: render, include_tasks: render.yml}
"#;
    let render = "- shell: echo {{ lookup('template', 'line.j2') }} {{ db_password }} >> log\n- debug: var=db_password";
    let files = [
        ("loaded.yml", "loaded: '{{ inventory_hostname }}-loaded'"),
        ("group_vars/grouped.yml", "of_group: grouped"),
        ("render.yml", render),
        ("templates/line.j2", "{{ in_file }}"),
    ];
    let project = project(play, &files);
    let rest = "set-later a-loaded flag grouped of-b Linux {{ kept }}";
    assert_eq!(log_of_rollback(&project, "-e given=flag"), format!("one {rest}\ntwo {rest}\ntemplated quince-jelly\n"));
    let state = crate::support::Run::from(project.isolated("grep").args(["-r", "quince", ".local"]).output().unwrap());
    state.exits(1);
}

#[test]
fn a_value_that_was_secret_in_the_run_is_hidden_in_the_rollback() {
    let play = r#"
- hosts: a
  gather_facts: false
  tasks:
    - {set_fact: {word: quince-jelly}, no_log: true}
    - {copy: {dest: conf, content: x}, notify: use}
  handlers:
    - {name: use, shell: "echo {{ word }} > log"}
"#;
    let project = project(play, &[]);
    project.run(APPLY).exits(0);
    project.run("rollback -v").exits(0).says("echo ******** > log").never_says("quince");
}

#[test]
fn handlers_of_included_roles_run_in_another_checkout() {
    let play = r#"
- hosts: a
  gather_facts: false
  tasks:
    - {include_tasks: "{{ playbook_dir }}/service.yml", loop: [api, worker], loop_control: {loop_var: service}}
"#;
    let files = [
        ("service.yml", "- include_role: {name: app}\n  vars: {unit: '{{ service }}.service'}\n- meta: flush_handlers"),
        ("roles/app/tasks/main.yml", "- {copy: {dest: '{{ root }}/{{ service }}', content: x}, notify: restart}"),
        ("roles/app/handlers/main.yml", "- {name: restart, shell: 'echo {{ unit }} >> {{ root }}/log'}"),
    ];
    let (target, [first, second]) = (Project::new(&[]), [(); 2].map(|()| project(play, &files)));
    let root = target.path().display().to_string();
    let [first, second] = [first, second].map(|project| project.env("HOME", &root).env("RUNBOOK_PROJECT", "shop"));
    first.run(&format!("{APPLY} -e root={root}")).exits(0);
    drop(first);
    target.write("log", "");
    second.run("rollback").exits(0);
    assert_eq!(target.read("log"), "api.service\nworker.service\n");
}

#[test]
fn handlers_keep_the_batches_of_their_play_and_reach_added_hosts() {
    let play = r#"
- hosts: localhost
  gather_facts: false
  tasks:
    - add_host: {name: c, groups: web, ansible_connection: local}
- hosts: web
  gather_facts: false
  serial: 2
  order: reverse_sorted
  tasks:
    - {copy: {dest: "{{ inventory_hostname }}.conf", content: x}, notify: [stop, start]}
  handlers:
    - {name: stop, shell: "echo stop {{ inventory_hostname }} >> log"}
    - {name: start, shell: "echo start {{ inventory_hostname }} >> log"}
"#;
    assert_eq!(log_of_rollback(&project(play, &[]), ""), "stop c\nstop b\nstart c\nstart b\nstop a\nstart a\n");
}

const TWO_HANDLERS: &str = r#"
- hosts: a
  gather_facts: false
  tasks:
    - {copy: {dest: conf, content: new}, notify: [first, second]}
    - {fail: {}, when: fails is defined}
  handlers:
    - {name: first, shell: "test ! -e broken && cat conf >> log"}
    - {name: second, shell: "echo , second >> log"}
"#;

#[test]
fn handlers_run_on_a_host_that_has_failed() {
    let project = project(TWO_HANDLERS, &[("conf", "old")]);
    project.run(&format!("{APPLY} -e fails=1 --rollback-on-failure")).exits(2).never_says("not be fully rolled back");
    assert_eq!(project.read("log"), "old, second\n");
}

#[test]
fn a_handler_that_fails_or_is_gone_is_an_error_until_it_has_run() {
    let project = project(TWO_HANDLERS, &[("conf", "old")]);
    project.run(APPLY).exits(0);
    project.write("log", "");
    project.write("broken", "");
    project.run("rollback").exits(2).says("a handler failed");
    project.write("play.yml", TWO_HANDLERS.replace("name: first", "name: renamed"));
    project.run("rollback").exits(2).says("no handler is named `first`");
    assert_eq!(project.read("log"), ", second\n");
    project.write("play.yml", "- not a play");
    project.run("rollback").exits(2).says("the play `a` is no longer at play.yml:2");
    project.write("play.yml", format!("# Edited.\n{}", TWO_HANDLERS.replace("-e broken", "-e mended")));
    project.run("rollback").exits(0);
    assert_eq!(project.read("log"), ", second\nold, second\n");
}
