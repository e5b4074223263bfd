//! Tests of the plan that `ios_config` makes, without a device.

use super::super::ios::Ios;
use super::*;

const RUNNING: &str = "username ops secret 9 $9$abc\ninterface Loopback1\n description old\nntp server 192.0.2.1\n";

fn plan(options: serde_json::Value, startup: &str) -> Result<Plan<DeviceOperation>> {
    let platform = Platform::named("ios")?;
    let args = Args::new(Ios::CONFIG, Value::from(options).as_map().unwrap())?;
    let (wanted, comparison) = wanted_statements(&args, platform, None)?;
    let [running, startup] = [RUNNING, startup].map(|text| Arc::new(DeviceConfig::from_printed(platform, text.into())));
    let subject = Subject { target: "sw1".into(), name: "running-config".into() };
    let push = PushRequest {
        subject,
        text: wanted,
        delimiter: None,
        comparison,
        baseline: running.clone(),
        running,
        backup: None,
    };
    let delivery = ConfigDelivery::Lines {
        statements: with_before_and_after(push.missing(), &args, platform)?,
        session_diff: None,
    };
    VendorConfig::<Ios>::plan(
        &args,
        &VendorConfigObservation { push, delivery, validated: None, startup: Some(startup), diff_mode: true },
    )
}

fn subjects(options: serde_json::Value, startup: &str) -> Vec<String> {
    plan(options, startup).unwrap().changes.into_iter().map(|change| change.subject.name).collect()
}

#[test]
fn before_and_after_are_sent_only_with_a_change() {
    let options =
        |line| serde_json::json!({"parents": "int lo1", "lines": line, "before": "cdp run", "after": "shutdown"});
    assert_eq!(plan(options("description old"), "").unwrap().changes, []);
    let plan = plan(options("description new"), "").unwrap();
    assert_eq!(plan.result["commands"], vec!["cdp run", "int lo1", "description new", "shutdown"].into());
    let Effect::Known(diff) = &plan.changes[0].effect else { panic!("no diff") };
    assert!(diff.after.contains("interface Loopback1\n description new\n shutdown\n"), "{}", diff.after);
}

#[test]
fn the_diff_hides_secrets_and_the_change_survives_as_json() {
    let change = plan(serde_json::json!({"lines": "user ops sec tiny"}), "").unwrap().changes.remove(0);
    let Effect::Known(diff) = &change.effect else { panic!("no diff") };
    assert_eq!(diff.commands, ["user ops sec ********"]);
    assert!(!format!("{diff:?}").contains("$9$") && !format!("{diff:?}").contains("tiny"), "{diff:?}");
    assert_eq!(
        serde_json::from_value::<Change<DeviceOperation>>(serde_json::to_value(&change).unwrap()).unwrap(),
        change
    );
}

#[test]
fn a_value_never_becomes_a_second_command() {
    for (name, value, cause) in [
        ("lines", "description a\nno ntp server 192.0.2.1", "line break"),
        ("lines", "description a\rreload", "line break"),
        ("lines", "description a\u{1a}reload", "control character"),
        ("lines", "description a\u{3}reload", "control character"),
        ("lines", "banner motd #a#\nreload", "line break"),
        ("lines", "banner motd #a\u{1a}reload#", "control character"),
        ("lines", "banner motd #never closed", "not closed"),
        ("lines", "description why?", "call for help"),
        ("parents", "interface Loopback1\nshutdown", "line break"),
        ("after", "a\nb", "line break"),
    ] {
        let mut options = serde_json::json!({"lines": "cdp timer 9"});
        options[name] = value.into();
        let error = plan(options, "").unwrap_err();
        assert!(error.message.contains(cause), "{value:?}: {error}");
    }
}

#[test]
fn saves_when_it_is_asked_to() {
    let same = format!("Using 9 out of 99 bytes\n! Last change at noon\n{RUNNING}end");
    let saves = |when, startup| !subjects(serde_json::json!({"save_when": when}), startup).is_empty();
    assert_eq!(
        [saves("always", &same), saves("modified", &same), saves("modified", ""), saves("changed", "")],
        [true, false, true, false]
    );
    assert_eq!(
        subjects(serde_json::json!({"lines": "hostname a", "save_when": "changed"}), ""),
        ["running-config", "startup-config"]
    );
}

#[test]
fn reports_a_difference_from_the_intent() {
    let intent = RUNNING.replace("192.0.2.1", "192.0.2.2");
    let options = |ignored| serde_json::json!({"diff_against": "intended", "intended_config": intent, "diff_ignore_lines": ignored});
    assert_eq!(plan(options("clock"), "").unwrap().changes[0].operation, DeviceOperation::Report);
    assert_eq!(plan(options("ntp s.*"), "").unwrap().changes, []);
}
