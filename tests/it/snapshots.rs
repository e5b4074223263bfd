//! The whole text of help, errors and plans, as a user sees it. CONTRIBUTING.md says how to update a snapshot.

use itertools::Itertools;
use serde_json::json;

use crate::cluster_server::{Server, ok, refusal};
use crate::support::Project;

/// The command, its output and its exit code, without the project's temporary path.
fn transcript(project: &Project, arguments: &str) -> String {
    let run = project.run(arguments);
    let directory = project.path().canonicalize().expect("the directory exists");
    let output = run.output.replace(&*directory.to_string_lossy(), "[PROJECT]");
    format!("$ runbook {arguments}\n{output}[exit {}]\n", run.code)
}

fn assert_snapshot(name: &str, text: &str) {
    let filters = vec![(r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"), (r"(?m) +$", "")];
    insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, text);
    });
}

/// One snapshot for a group of related inputs, each under its title.
fn assert_sections<'a>(name: &str, sections: impl IntoIterator<Item = (&'a str, String)>) {
    assert_snapshot(name, &sections.into_iter().map(|(title, text)| format!("## {title}\n{text}")).join("\n"));
}

fn assert_task_errors(name: &str, cases: &[(&str, &str)]) {
    let run = |tasks| transcript(&Project::with_tasks(tasks), "apply play.yml -i localhost, -c local");
    assert_sections(name, cases.iter().map(|(title, tasks)| (*title, run(tasks))));
}

/// The help of a command, and then of each subcommand that it lists, so that a new one needs a snapshot too.
fn help_pages(project: &Project, command: &str) -> Vec<(String, String)> {
    let page = transcript(project, format!("{command} --help").trim_start());
    let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let subcommands = names.filter(|name| !["", "help"].contains(name));
    let inner = subcommands.flat_map(|name| help_pages(project, &format!("{command} {name}"))).collect_vec();
    [(format!("help{}", command.replace(' ', "-")), page)].into_iter().chain(inner).collect()
}

#[test]
fn help_of_every_command() {
    let pages = help_pages(&Project::new(&[]).env("COLUMNS", "120"), "");
    assert!(pages.iter().any(|(name, _)| name == "help-vault-rekey"), "the list of subcommands was not understood");
    for (name, page) in pages {
        assert_snapshot(&name, &page);
    }
}

#[test]
fn errors_in_yaml() {
    assert_task_errors(
        "errors-yaml",
        &[
            ("A template without quotes", "- debug:\n    msg: {{ name }} there"),
            ("An unclosed quote", "- debug:\n    msg: \"hello"),
            ("A colon in plain text", "- debug:\n    msg: note: hello"),
            ("Uneven indentation", "- name: Greet\n   debug:\n  when: true"),
            ("An unknown alias", "- debug: *greeting"),
        ],
    );
}

#[test]
fn errors_in_tasks() {
    assert_task_errors(
        "errors-tasks",
        &[
            ("An unknown module", "- ansible.builtin.set_fatc: a=1"),
            ("Several mistakes at once", "- debug:\n  wen: true\n- dbug:\n- debug:\n  msg: hello"),
            ("Two modules in one task", "- debug:\n  ping:"),
            ("No module", "- name: Nothing"),
            ("A missing file of tasks", "- import_tasks: absent.yml"),
            ("A missing role", "- import_role: {name: web}"),
            ("A missing handler", "- debug:\n  changed_when: true\n  notify: reload"),
            ("A loop over text", "- debug:\n  loop: hello"),
        ],
    );
}

#[test]
fn errors_in_options() {
    assert_task_errors(
        "errors-options",
        &[
            ("An unknown option", "- assert:\n    that: true\n    qiet: true"),
            ("The wrong type", "- debug: verbosity=loud"),
            ("An unknown choice", "- file: {path: motd, state: directroy}"),
            ("A missing option", "- copy: {content: hello}"),
            ("Options that exclude each other", "- copy: {content: hello, src: play.yml, dest: motd}"),
            ("A bad mode", "- copy: {content: hello, dest: motd, mode: rwx}"),
            ("A missing source", "- template: {src: motd.j2, dest: motd}"),
            ("A missing parent directory", "- copy: {content: hello, dest: absent/motd}"),
            ("A bad regular expression", "- lineinfile: {path: play.yml, regexp: '(', line: hello}"),
        ],
    );
}

#[test]
fn errors_in_templates() {
    assert_task_errors(
        "errors-templates",
        &[
            ("An undefined variable", "- debug: {msg: \"{{ prot }}\"}\n  vars: {port: 80}"),
            ("A missing key", "- debug: {msg: \"{{ shop.prot }}\"}\n  vars: {shop: {port: 80}}"),
            ("An unknown filter", "- debug: {msg: \"{{ 1 | to_jsno }}\"}"),
            ("An unknown lookup", "- debug: {msg: \"{{ lookup('fiel', 'motd') }}\"}"),
            ("An unclosed expression", "- debug: {msg: \"{{ 1 + \"}"),
            ("A variable that needs itself", "- debug: {msg: \"{{ port }}\"}\n  vars: {port: \"{{ port }}\"}"),
            ("A broken condition", "- debug:\n  when: 1 =="),
        ],
    );
}

#[test]
fn errors_in_arguments_and_project_files() {
    let run = |files: &[(&str, &str)], arguments| {
        let project = Project::with_tasks("- debug:");
        for (name, text) in files {
            project.write(name, text);
        }
        transcript(&project, arguments)
    };
    let vault = "$ANSIBLE_VAULT;1.1;AES256\n3030\n";
    assert_sections(
        "errors-project",
        [
            ("An unknown command", run(&[], "aply play.yml")),
            ("An unknown flag", run(&[], "plan play.yml --chekc")),
            ("A missing playbook", run(&[], "apply paly.yml")),
            ("A missing file of variables", run(&[], "apply play.yml -e @absent.yml")),
            ("An unknown report format", run(&[], "apply play.yml --report xml=report.xml")),
            ("A setting of the wrong type", run(&[("ansible.cfg", "[defaults]\nforks = many\n")], "apply play.yml")),
            ("A broken inventory", run(&[("hosts", "[web\nweb1\n")], "inventory -i hosts --list")),
            ("A limit that matches no host", run(&[], "apply play.yml -i web1, -l wbe1")),
            ("A damaged vault", run(&[("secret.yml", vault)], "apply play.yml -e @secret.yml")),
            ("A file that is not a plan", run(&[("saved", "{}")], "apply play.yml --plan saved")),
            (
                "A plan from a newer release",
                run(&[("saved", r#"{"runbook_plan": 99}"#)], "apply play.yml --plan saved"),
            ),
            ("An unknown run", run(&[], "rollback 1999")),
            ("The page of an unknown module", run(&[], "doc k8s_inof")),
        ],
    );
}

#[test]
fn errors_from_a_cluster() {
    let run = |code, reason: &'static str, message: &'static str| {
        let server = Server::start(move |_| refusal(code, reason, message));
        transcript(&server.project("\n{k8s: {kind: ConfigMap, namespace: shop, name: settings}}\n"), "apply play.yml")
    };
    assert_sections(
        "errors-cluster",
        [
            ("Rejected credentials", run(401, "Unauthorized", "Unauthorized")),
            ("Missing rights", run(403, "Forbidden", "User \"ci\" cannot get resource \"configmaps\"")),
            ("A missing namespace", run(404, "NotFound", "namespaces \"shop\" not found")),
        ],
    );
}

const FILE_TASKS: &str = r#"- name: Create a directory
  file: {path: conf.d, state: directory, mode: "0755"}
- name: Create a file
  copy: {content: "colour = {{ colour }}\n", dest: conf.d/shop.conf, mode: "0644"}
  register: settings
- name: Edit a line
  lineinfile: {path: app.conf, regexp: ^port, line: port = 8080}
- name: Create a link
  file: {path: current, src: app.conf, state: link}
- name: Remove a file
  file: {path: old.conf, state: absent}
- name: Write a secret
  copy: {content: quince, dest: token, mode: "0600"}
  no_log: true
- name: Change nothing
  lineinfile: {path: app.conf, line: host = shop}
- name: Run a command
  command: echo 1.2.3
  register: version
- name: Use the command's output
  copy: {content: "{{ version.stdout }}", dest: version}"#;

fn file_project() -> Project {
    let project = Project::with_tasks(FILE_TASKS);
    project.write("app.conf", "host = shop\nport = 80\nworkers = 4\n");
    project.write("old.conf", "unused\n");
    project
}

#[test]
fn plan_of_files_and_commands() {
    let project = file_project();
    // The widths of the table's columns depend on the length of the temporary path.
    let unpadded = |line: &str| {
        let is_in_table = line.starts_with("  ACTION") || (line.contains("  localhost  ") && !line.starts_with(' '));
        if is_in_table {
            line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).join(" | ")
        } else {
            line.into()
        }
    };
    let run = |arguments| transcript(&project, arguments).split('\n').map(unpadded).join("\n");
    assert_sections(
        "plan-files",
        [
            ("A plan", run("plan play.yml -e colour=teal --diff --out saved --exit-code")),
            ("The saved plan no longer holds", run("apply play.yml -e colour=amber --plan saved")),
            ("Check mode", run("apply play.yml -e colour=teal --check --diff")),
        ],
    );
}

#[test]
fn saved_plan_with_every_mark() {
    let entry = |task: &str, target: &str, kind: &str, action: &str, subject: &str, more: serde_json::Value| {
        let mut entry = json!({"task": task, "host": target, "kind": kind, "target": target, "subject": subject,
            "diff": "", "commands": [], "action": action});
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    };
    let long = format!("@@ -0,0 +1,30 @@\n{}", (1..=30).map(|number| format!("+key{number}: value\n")).join(""));
    let (cluster, reason) = ("https://192.0.2.1:6443", "it needs `build`, which `Build` sets");
    let motd = json!({"diff": "@@ -1 +1 @@\n-old\n+new\n", "may_differ": "`Install` may change what it finds"});
    let mut changes = vec![
        entry(
            "Deploy",
            cluster,
            "change",
            "create",
            "ConfigMap shop/new",
            json!({"target_name": "prod", "diff": long}),
        ),
        entry("Build", "web1", "command", "run", "cd /srv\nmake", json!({"can_be_undone": false})),
        entry("Tag", "web1", "depends", "run", reason, json!({"commands": ["shell: touch x-{{ build.stdout }}"]})),
        entry("Clean", "web1", "depends", "delete", reason, json!({"commands": ["file: {{ build.stdout }}"]})),
        entry("Print", "web1", "depends", "", reason, json!({"commands": ["debug"], "action": null})),
        entry("Look", "web1", "ran", "run", "it has `check_mode: false`", json!({"commands": ["command: date"]})),
        entry(
            "Save",
            "sw1",
            "unreported",
            "update",
            "startup-config",
            json!({"commands": ["write"], "is_handler": true}),
        ),
        entry(
            "Prune",
            cluster,
            "change",
            "delete",
            "Namespace old",
            json!({"target_name": "prod", "can_be_undone": false}),
        ),
    ];
    changes.extend(
        (1..=9).map(|number| entry("Greet", &format!("web{number}"), "change", "update", "/etc/motd", motd.clone())),
    );
    let project =
        Project::new(&[("saved", &json!({"runbook_plan": 2, "created": "", "changes": changes}).to_string())]);
    let forms = [("Folded", "show saved"), ("Unfolded", "show saved -v"), ("Markdown", "show saved --markdown")];
    assert_sections("plan-saved", forms.map(|(title, arguments)| (title, transcript(&project, arguments))));
}

#[test]
fn plan_with_nothing_to_change() {
    let project = Project::with_tasks("- lineinfile: {path: app.conf, line: port = 80}");
    project.write("app.conf", "port = 80\n");
    assert_snapshot("plan-no-changes", &transcript(&project, "plan play.yml --diff --exit-code"));
}

#[test]
fn plan_of_cluster_objects() {
    let server = Server::start(|request| {
        let name = request.target.split('?').next().and_then(|path| path.rsplit('/').next());
        let metadata = json!({"name": name, "namespace": "shop"});
        let object =
            |size| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"size": size}});
        match (request.method.as_str(), name) {
            ("GET", Some("new" | "token")) => refusal(404, "NotFound", "not found"),
            ("GET", _) => ok(object("small")),
            ("POST", _) => ok(request.body.clone()),
            _ => ok(object("large")),
        }
    });
    let tasks = [
        "{name: Create, k8s: {kind: ConfigMap, namespace: shop, name: new, definition: {data: {size: small}}}}",
        "{name: Update, k8s: {kind: ConfigMap, namespace: shop, name: grown, definition: {data: {size: large}}}}",
        "{name: Keep, k8s: {kind: ConfigMap, namespace: shop, name: same, definition: {data: {size: small}}}}",
        "{name: Delete, k8s: {kind: ConfigMap, namespace: shop, name: old, state: absent}}",
        "{name: Hide, k8s: {kind: Secret, namespace: shop, name: token, definition: {stringData: {token: quince}}}}",
    ];
    assert_snapshot("plan-cluster", &transcript(&server.project(&tasks.join(",\n")), "plan play.yml --diff"));
}
