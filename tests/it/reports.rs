//! `--report`, and annotations.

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
