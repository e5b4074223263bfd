//! Tests of where edits land in sections that are long or out of order.

use itertools::Itertools;

use super::DeviceConfig;
use super::tests::{goal, ios, statements};

fn after(running: &str, sent: &str) -> String {
    let running = DeviceConfig::from_printed(ios(), running.replace(';', "\n"));
    running.after(&statements(ios(), sent)).display().lines().join(";")
}

#[test]
fn a_new_line_goes_after_its_kind_or_by_its_number() {
    assert_eq!(
        after(
            "ntp server 10.0.0.1;hostname a;ntp server 10.0.0.2;vlan 5",
            "ntp server 10.0.0.3;no ntp server 10.0.0.3;no ntp server 10.0.0.2;ntp server 10.0.0.4;hostname b;lldp run"
        ),
        "ntp server 10.0.0.1;ntp server 10.0.0.4;hostname b;vlan 5;lldp run"
    );
    for (had, sent, left) in [("10 30", "20 5 40 15 35", "5 10 15 20 30 35 40"), ("30 10", "5 20 40", "5 20 30 10 40")]
    {
        let list = |numbers: &str| {
            format!(
                "ip access-list standard A{}",
                numbers.split(' ').map(|number| format!("; {number} deny 10.0.0.{number}")).join("")
            )
        };
        assert_eq!(after(&list(had), &list(sent)), list(left));
    }
}

#[test]
fn long_configurations_converge() {
    let config = |first: u32| {
        let each = |line: fn(u32, String) -> String| {
            (first..first + 300).map(|at| line(at, format!("10.{}.{}", at / 256, at % 256))).join("\n")
        };
        let lines = [
            "ip access-list standard A".into(),
            each(|at, net| format!(" {at} permit {net}.1")),
            each(|at, net| format!("ip prefix-list OUT seq {at} permit {net}.0/24")),
            each(|at, net| format!("interface Loopback{at}\n ip address {net}.1 255.255.255.0")),
        ];
        DeviceConfig::from_printed(ios(), lines.join("\n"))
    };
    let (running, intent) = (config(1), config(151));
    let sent = goal(&running, &intent.to_text(), "^").statements(&running);
    // Of each kind of line, 150 are removed and 150 are added, and a new interface also needs its address. One more
    // line opens the access list.
    assert_eq!(sent.len(), 300 + 450 + 301);
    assert!(running.after(&sent) == intent);
}
