//! How a plan is shown, `--report`, and annotations.

use serde_json::json;

use crate::docs::{in_checkout, texts};
use crate::support::Project;

const AWKWARD: &str = r#"- name: "<script>@all | `x`\e[2J"
  copy: {content: "```\n</pre>]]>\x01\n::warning::mine\n", dest: file}
- fail: {msg: "100% <b>bad</b>\n::error::mine"}"#;

#[test]
fn every_report_is_written_after_a_failure_and_keeps_text_as_text() {
    let project = Project::with_tasks(AWKWARD);
    project.run("apply play.yml --report json=r/j --report junit=r/x --report markdown=r/m --report html=r/h").exits(2);
    let [json, junit, markdown, html] =
        ["j", "x", "m", "h"].map(|name| std::fs::read_to_string(project.path().join("r").join(name)).unwrap());
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["format"], &json["exit_code"], &json["recap"]["localhost"]["failed"]], [1, 2, 1]);
    assert_eq!(json["tasks"][1]["hosts"][0]["message"], "100% <b>bad</b>\n::error::mine");
    for page in [&junit, &html] {
        assert!(
            page.contains("&lt;script&gt;")
                && !page.contains("<script")
                && !page.contains("<b>bad")
                && !page.contains("]]>")
        );
    }
    assert!(junit.contains(r#"tests="2" failures="1""#));
    assert!(markdown.contains("(`` <script>@all | `x`\\u{1b}[2J ``)") && markdown.contains("````diff\n"), "{markdown}");
    assert!(![junit, markdown, html].concat().contains(['\u{1}', '\u{1b}']));
}

#[test]
fn a_playbook_that_does_not_load_is_in_the_report() {
    let project = Project::with_tasks("- cpoy: {}");
    project
        .run("plan play.yml --report junit=-")
        .exits(4)
        .says(r#"errors="1""#)
        .says("play.yml:4:7: there is no module");
    project.run("plan play.yml --report pdf=x").exits(2).says("the formats are");
}

#[test]
fn under_github_actions_errors_are_annotations_and_nothing_else_is() {
    let run = Project::with_tasks(AWKWARD).env("GITHUB_ACTIONS", "true").run("apply play.yml --diff");
    let commands: Vec<_> = run.output.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands, ["::error file=play.yml,line=6,col=7::100%25 <b>bad</b>%0A::error::mine"]);
}

#[test]
fn a_secret_s_data_is_hidden_in_labels_and_results() {
    let project =
        Project::with_tasks("- set_fact: {copy: \"{{ item }}\"}\n  loop: [{kind: Secret, stringData: {pin: '4711'}}]");
    project.run("apply play.yml -vvv").exits(0).says("pin").never_says("4711");
}

fn on_three_hosts(tasks: &str) -> Project {
    Project::new(&[
        ("play.yml", &format!("- hosts: all\n  gather_facts: false\n  tasks: [{tasks}]")),
        ("hosts", "web[1:3] ansible_connection=local"),
    ])
}

#[test]
fn a_plan_prints_a_failure_once_and_ends_by_saying_that_it_failed() {
    let project = on_three_hosts("{fail: {msg: \"{{ 'out of ' ~ 'plums' }}\"}}");
    for (arguments, ending) in [("", "since it failed on: web1, web2, web3\n"), ("--report markdown=-", "plums\n```\n")]
    {
        let plan = project.run(&format!("plan play.yml -i hosts {arguments}"));
        let expected = 1 + usize::from(!arguments.is_empty());
        assert_eq!(
            plan.exits(2).says("in the same way: web1, web2, web3").output.matches("out of plums").count(),
            expected
        );
        assert!(plan.output.ends_with(ending), "{}", plan.output);
    }
    assert_eq!(project.run("apply play.yml -i hosts").output.matches(r#""msg": "out of plums""#).count(), 3);
}

#[test]
fn a_verbose_plan_prints_the_results_and_each_diff_once() {
    let project =
        on_three_hosts("{lineinfile: {path: conf, line: \"{{ 'plum' * 2 }}\", create: true}, run_once: true}");
    let plan = project.run("plan play.yml -i hosts -v --diff");
    assert_eq!(plan.exits(0).says("changed: [web1] => {").output.matches("plumplum").count(), 1, "{}", plan.output);
}

#[test]
fn a_task_that_changes_nothing_is_listed_if_its_reason_quotes_an_error() {
    let project = Project::with_tasks(
        "- {command: touch made, register: made}\n- {name: Quiet, debug: {var: made.stdout}}\n- {name: Loud, slurp: {src: made}}",
    );
    project.run("plan play.yml").exits(0).says("Loud").never_says("Quiet").says("1 task that changes nothing");
    project.run("plan play.yml -v --out saved").exits(0);
    project.run("show saved -v").exits(0).says("Quiet");
}

#[test]
fn a_long_plan_reports_progress_on_standard_error() {
    let project = Project::with_tasks("- {name: Slow, command: sleep 7, check_mode: false}");
    let plan = project.command("plan play.yml").output().unwrap();
    let [output, errors] = [plan.stdout, plan.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(errors.lines().any(|line| line.starts_with("planning: 0:0") && line.contains("Slow")), "{errors}");
    assert!(!output.contains("planning"), "{output}");
}

#[test]
fn show_prints_what_plan_printed_and_needs_no_vault_password() {
    let project = on_three_hosts("{copy: {content: x, dest: '{{ inventory_hostname }}'}}, {command: date}");
    let plan = project.run("plan play.yml -i hosts --out saved --report markdown=plan.md");
    project.write("ansible.cfg", "[defaults]\nvault_password_file = absent\ninventory = absent\n");
    assert_eq!(project.run("show saved").exits(0).output, plan.exits(0).output);
    let markdown = std::fs::read_to_string(project.path().join("plan.md")).unwrap();
    assert_eq!(project.run("show saved --markdown").exits(0).output, markdown);
}

#[test]
fn show_prints_all_of_a_plan_of_format_1() {
    let fixtures = texts(&in_checkout("tests/it/fixtures/format-1"));
    let plans: Vec<_> = fixtures.iter().filter(|(name, _)| name.ends_with(".plan")).collect();
    assert!(!plans.is_empty());
    for (_, text) in plans {
        let shown = Project::new(&[("saved", text)]).run("show saved");
        for change in serde_json::from_str::<serde_json::Value>(text).unwrap()["changes"].as_array().unwrap() {
            let fields = ["task", "target", "subject", "diff"].map(|field| &change[field]);
            let parts = fields.into_iter().chain(change["commands"].as_array().unwrap());
            for line in parts.flat_map(|part| part.as_str().unwrap().lines()) {
                shown.exits(0).says(line);
            }
        }
    }
}

#[test]
fn show_keeps_the_text_of_a_plan_as_text() {
    let text = "a\u{1b}[2J\r\u{9b}\n::error::mine";
    let entry = |kind| {
        json!({"task": text, "host": text, "kind": kind, "target": text, "subject": text, "diff": text,
            "commands": [text], "action": "delete", "may_differ": text})
    };
    let plan = json!({"runbook_plan": 2, "created": text, "changes": [entry("change"), entry("depends")]});
    let project = Project::new(&[("saved", &plan.to_string())]).env("GITHUB_ACTIONS", "true");
    for arguments in ["show saved", "show saved --markdown"] {
        let shown = project.run(arguments);
        shown.exits(0).says("a\\u{1b}[2J").never_says("\u{1b}").never_says("\r").never_says("\u{9b}");
        assert!(!shown.output.lines().any(|line| line.trim_start().starts_with("::")), "{}", shown.output);
    }
}

#[test]
fn a_refusal_is_short_and_shows_the_line_that_differs_in_a_long_file() {
    let project = Project::with_tasks(
        "- copy: {content: \"{{ range(200) | join('\\n') }}\\n{{ last }}\\n\", dest: 'file{{ item }}'}\n  loop: '{{ range(70) | list }}'",
    );
    project.run("plan play.yml -e last=plum --out saved").exits(0);
    let refusal = project.run("apply play.yml -e last=pear --plan saved");
    refusal.exits(1).says("+plum").says("+pear").says("… and 20 to ").says("the first 10 of 70");
    assert!(refusal.output.lines().count() < 300, "{}", refusal.output);
}
