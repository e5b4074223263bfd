//! Tests of how each step follows from what the device shows after the one before.

use super::Convergence;
use super::tests::{goal, shown, to_input};

/// The steps for a device that shows each of `configs` in turn, or else the last again, and then how it ends. A
/// configuration that starts with `% LINE:` follows the rejection of that line.
fn steps(intent: &str, owns: &str, configs: &[&str]) -> String {
    let start = shown("ios", configs[0]);
    let goal = goal(&start, intent, owns);
    let (mut convergence, mut steps) = (Convergence::new(&goal, &start, false), Vec::new());
    for text in configs.iter().chain(std::iter::repeat(&configs[configs.len() - 1])) {
        let step = match text.strip_prefix("% ").and_then(|rest| rest.split_once(':')) {
            Some((line, text)) => {
                convergence.step_after_rejection(line, true, &shown("ios", text)).ok_or("rejected".into())
            }
            None => convergence.next_step(&shown("ios", text)).map_err(|error| error.message.clone()),
        };
        match step {
            Ok(step) if step.is_empty() => break,
            Ok(step) => steps.push(to_input(&step)),
            Err(message) => return [steps, vec![message]].concat().join(" | "),
        }
    }
    steps.join(" | ")
}

#[test]
fn an_old_line_is_removed_only_if_the_new_one_has_not_replaced_it() {
    assert_eq!(steps("cdp timer 9", "^cdp", &["cdp timer 30", "cdp timer 9"]), "cdp timer 9");
    let configs = ["ip sla responder 1", "ip sla responder 1;ip sla responder 2", "ip sla responder 2"];
    assert_eq!(steps("ip sla responder 2", "^", &configs), "ip sla responder 2 | no ip sla responder 1");
}

#[test]
fn the_old_gateway_stays_if_the_new_one_does_not_show() {
    let [old, new] = ["ip route 0.0.0.0 0.0.0.0 10.0.0.1", "ip route 0.0.0.0 0.0.0.0 10.0.0.2"];
    let failure = format!("the device accepts `{new}`, but its configuration does not follow");
    assert_eq!(steps(new, "^", &[old]), format!("{new} | {new} | {failure}"));
}

#[test]
fn a_line_that_outlives_its_removal_is_a_failure() {
    assert!(
        steps("", "^", &["ntp server 10.0.0.1"])
            .ends_with("`no ntp server 10.0.0.1`, but its configuration does not follow")
    );
}

#[test]
fn what_a_removal_took_along_is_sent_again() {
    let configs = ["ip foo 1;ip foo 2", "", "ip foo 2"];
    assert_eq!(steps("ip foo 2", "^", &configs), "no ip foo 1 | ip foo 2");
}

#[test]
fn a_line_that_a_later_one_wipes_is_sent_again() {
    let configs = ["interface Vlan2", "interface Vlan2; wiper on", "interface Vlan2; wiper on; some option"];
    let first = "interface Vlan2;some option;wiper on";
    assert_eq!(
        steps("interface Vlan2; some option; wiper on", "^", &configs),
        format!("{first} | interface Vlan2;some option")
    );
}

#[test]
fn a_line_that_has_landed_outside_its_section_is_moved() {
    let (route, section) = ("ip route 10.0.0.0 255.0.0.0 Null0", "virtual-router A");
    let intent = format!("{section}; {route}");
    let (add, configs) = (format!("{section};{route}"), ["", route, &format!("{route};{intent}"), &intent]);
    assert_eq!(steps(&intent, "^virtual", &configs), format!("{add} | {add} | no ip route 10.0.0.0 255.0.0.0 Null0"));
}

#[test]
fn a_hidden_default_and_another_spelling_are_no_failure() {
    assert_eq!(steps("cdp timer 60", "^cdp", &[""]), "cdp timer 60");
    let intent = "class-map match-all A; match dscp 46";
    assert_eq!(steps(intent, "^", &["", "class-map match-all A; match dscp ef"]), intent.replace("; ", ";"));
    assert_eq!(steps("logging trap 7", "^", &["logging trap debugging"]), "logging trap 7");
}

#[test]
fn a_line_into_which_the_device_has_merged_an_old_one_is_no_spelling() {
    let configs = ["ip foo a", "ip foo a b", "ip foo a b", "", "ip foo b"];
    assert_eq!(steps("ip foo b", "^ip foo", &configs), "ip foo b | ip foo b | no ip foo a b | ip foo b");
}

#[test]
fn a_no_that_turns_something_off_is_followed_by_default() {
    let configs = ["interface Vlan2; keepalive 5", "interface Vlan2; no keepalive", "interface Vlan2"];
    assert_eq!(
        steps("interface Vlan2", "^", &configs),
        "interface Vlan2;no keepalive 5 | interface Vlan2;default keepalive"
    );
}

#[test]
fn a_lost_line_that_is_not_owned_is_a_failure() {
    let configs = ["track 1 ip sla 1;interface Vlan2; standby 1 track 1", "interface Vlan2"];
    let failure = "the change also removes `standby 1 track 1` under `interface Vlan2`, which it does not own";
    assert_eq!(steps("", "^track", &configs), format!("no track 1 ip sla 1 | {failure}"));
    assert_eq!(steps("cdp timer 9", "^$", &["cdp timer 30", "cdp timer 9"]), "cdp timer 9");
}

#[test]
fn an_old_line_goes_first_only_after_the_device_has_refused_the_new_one() {
    let [old, new] = ["interface Tunnel1; tunnel protection A", "interface Tunnel1; tunnel protection B"];
    let configs = [old, &format!("% tunnel protection B:{old}"), "interface Tunnel1", new];
    let (add, remove) = ("interface Tunnel1;tunnel protection B", "interface Tunnel1;no tunnel protection A");
    assert_eq!(steps(new, "^", &configs), format!("{add} | {remove} | {add}"));
    let [old, new] =
        ["interface Vlan2; ip address 10.0.0.1 255.0.0.0", "interface Vlan2; ip address 11.0.0.1 255.0.0.0"];
    assert!(
        steps(new, "^", &[old, &format!("% ip address 11.0.0.1 255.0.0.0:{old}")]).ends_with("255.0.0.0 | rejected")
    );
}
