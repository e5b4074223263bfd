//! Tests of the commands that edit an access list, and of what the list does to packets after each of them.

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config as Settings, RngSeed};

use super::edit_statements;
use crate::device::Platform;
use crate::device::config::{DeviceConfig, Statement};

/// Parses a list of IOS in which `;` stands for a line break.
fn config(text: &str) -> DeviceConfig {
    DeviceConfig::from_printed(Platform::named("ios").unwrap(), text.replace(';', "\n"))
}

fn edit(present: &DeviceConfig, wanted: &DeviceConfig) -> Vec<Statement> {
    let [old, new] = [present, wanted].map(DeviceConfig::with_acl_sections);
    edit_statements(&present.platform.grammar, &old.lines[0], &new.lines[0])
}

/// Each sample is the present entries, the wanted ones and the commands without the header.
fn assert_commands(header: &str, samples: &[(&str, &str, &str)]) {
    for (present, wanted, commands) in samples {
        let [old, new] = [present, wanted].map(|entries| config(&format!("{header};{entries}").replace(';', "; ")));
        let sent = edit(&old, &new);
        let lines = sent.iter().map(|statement| &statement.command.line).filter(|line| *line != header).join(";");
        assert_eq!(lines, *commands, "{present}");
        assert_eq!(edit(&old.after(&sent), &new), [], "{present}");
    }
}

#[test]
fn a_numbered_list_gets_a_stand_in_only_where_packets_would_miss_the_entry() {
    assert_commands(
        "ip access-list extended A",
        &[
            (
                "10 permit ip 10.0.0.0 0.255.255.255 any",
                "10 permit ip 10.0.0.0 0.0.0.255 any",
                "11 permit ip 10.0.0.0 0.0.0.255 any log;no 10;10 permit ip 10.0.0.0 0.0.0.255 any;no 11",
            ),
            (
                "10 permit tcp any any eq 22;20 permit tcp any any eq 23;30 deny ip any any",
                "10 permit tcp any any eq 22;20 permit tcp any any eq 443;30 deny ip any any log",
                "no 30;no 20;20 permit tcp any any eq 443;30 deny ip any any log",
            ),
            (
                "10 evaluate OUT;20 deny ip any any",
                "10 permit udp any any;20 evaluate OUT;30 deny ip any any",
                "5 permit udp any any;ip access-list resequence A 10 10",
            ),
            (
                "10 remark -;10 permit tcp any any;20 remark -;20 permit udp any any",
                "remark -;permit tcp any any;permit udp any any",
                "no 20 remark -",
            ),
            (
                "10 permit tcp any any eq 22 log (tag = ssh);20 deny   icmp 10.0.0.0 0.0.0.255 any echo dscp ef",
                "permit 6 any any eq 22 log ssh;deny icmp 10.0.0.9 0.0.0.255 any 8 dscp 46",
                "",
            ),
        ],
    );
}

#[test]
fn a_list_without_numbers_keeps_the_entries_that_stay() {
    let three = "remark -;deny tcp any any;remark -;permit udp any any;permit ip any any";
    assert_commands(
        "ip access-list extended A",
        &[
            (three, "remark -;remark -;permit udp any any;permit ip any any", "no deny tcp any any"),
            (three, &format!("{three};remark -;deny ip any any"), "remark -;deny ip any any"),
            (
                three,
                &three.replace("udp", "gre"),
                "ip access-list resequence A 10 10;21 permit gre any any;no permit udp any any",
            ),
            ("permit tcp any any", "5 permit tcp any any", ""),
        ],
    );
    assert_commands(
        "ip access-list standard A",
        &[
            ("permit 10.0.0.2;permit 10.0.0.1;deny any", "permit 10.0.0.1;permit 10.0.0.2;deny any", ""),
            (
                "permit 10.0.0.0 0.0.0.255",
                "permit 10.0.0.1",
                "ip access-list resequence A 10 10;5 permit 10.0.0.1;no permit 10.0.0.0 0.0.0.255",
            ),
        ],
    );
    assert_commands(
        "ipv6 access-list A",
        &[
            ("permit tcp any any;permit udp any any", "permit udp any any", "no permit tcp any any"),
            ("permit tcp any any", "deny tcp any any eq 22;permit tcp any any", "sequence 5 deny tcp any any eq 22"),
            ("permit ipv6 2001:DB8::/32 any", "permit ipv6 2001:db8:0::/32 any", ""),
        ],
    );
}

#[test]
fn classic_lines_are_predicted_as_the_device_shows_them() {
    let present = config("access-list 10 deny   10.0.0.1;access-list 10 permit any;hostname a");
    let wanted = config(
        "access-list 10 deny   10.0.0.1;access-list 10 deny 10.1.0.0 0.0.0.255;access-list 10 permit any;hostname a",
    );
    assert_eq!(present.after(&edit(&present, &wanted)).display(), wanted.display());
    assert_eq!(wanted.after(&edit(&wanted, &present)).display(), present.display());
}

/// The last byte of an address, and of its wildcard.
const SOURCES: [(u8, u8); 7] = [(0, 7), (0, 3), (4, 3), (2, 1), (1, 0), (2, 0), (5, 0)];

fn entries() -> impl Strategy<Value = Vec<String>> {
    let entry = (any::<bool>(), prop::sample::select(&SOURCES[..]), prop::bool::weighted(0.2));
    let text = |(permits, (address, wildcard), logs): (bool, (u8, u8), bool)| {
        let wildcard = if wildcard == 0 { String::new() } else { format!(" 0.0.0.{wildcard}") };
        format!(
            "{} 10.0.0.{address}{wildcard}{}",
            if permits { "permit" } else { "deny" },
            if logs { " log" } else { "" }
        )
    };
    prop::collection::vec(entry.prop_map(text), 1..7).prop_map(|list| list.into_iter().unique().collect())
}

fn permits<'a>(list: impl IntoIterator<Item = &'a String>, host: u8) -> bool {
    let matches = |entry: &&String| {
        let mut bytes = entry.split(' ').filter_map(|word| word.rsplit_once('.')?.1.parse::<u8>().ok());
        (bytes.next().unwrap() ^ host) & !bytes.next().unwrap_or(0) == 0
    };
    list.into_iter().find(matches).is_some_and(|entry| entry.starts_with("permit"))
}

proptest! {
    #![proptest_config(Settings { rng_seed: RngSeed::Fixed(5), cases: 400, failure_persistence: None, ..Settings::default() })]

    /// The commands are applied to a model of a device, which accepts neither a number nor an entry twice.
    #[test]
    fn after_every_command_a_packet_is_treated_as_by_the_old_list_or_the_new(
        old in entries(),
        new in entries(),
        old_step in prop::option::of(prop::sample::select(&[1_usize, 2, 10][..])),
        new_step in prop::option::of(prop::sample::select(&[1_usize, 2, 10][..])),
    ) {
        let list = |entries: &[String], step: Option<usize>| {
            let number = |at: usize| step.map(|step| format!(" {}", (at + 1) * step)).unwrap_or_default();
            let lines = entries.iter().enumerate().map(|(at, entry)| format!(";{} {entry}", number(at))).join("");
            config(&format!("ip access-list standard A{lines}"))
        };
        let (present, wanted) = (list(&old, old_step), list(&new, new_step));
        // The numbers that a device hides need not be the usual ones.
        let mut device: BTreeMap<_, _> = (1..).map(|at| at * old_step.unwrap_or(7)).zip(old.clone()).collect();
        let sent = edit(&present, &wanted);
        for line in sent.iter().map(|statement| &statement.command.line) {
            match line.split(' ').collect_vec()[..] {
                ["ip", _, "resequence", _, first, step] => {
                    prop_assert!(old_step.is_none());
                    device = (first.parse().unwrap()..).step_by(step.parse().unwrap()).zip(device.into_values()).collect();
                }
                ["ip", ..] => {}
                ["no", number] => prop_assert!(device.remove(&number.parse().unwrap()).is_some()),
                ["no", ..] => device.retain(|_, entry| *entry != line[3..]),
                [first, ..] => {
                    let last = device.keys().last().copied().unwrap_or_default();
                    let (number, entry) = first.parse().map_or((last + 10, &line[..]), |at| (at, &line[first.len() + 1..]));
                    prop_assert!(!device.values().any(|existing| existing == entry), "{line}");
                    prop_assert!(device.insert(number, entry.into()).is_none(), "{line}");
                }
                [] => unreachable!(),
            }
            prop_assert!(!device.is_empty());
            for host in 0..9 {
                prop_assert!([permits(&old, host), permits(&new, host)].contains(&permits(device.values(), host)), "{line}");
            }
        }
        let result = device.values().cloned().collect_vec();
        if old_step.is_some() {
            prop_assert_eq!(&result, &new);
            prop_assert!(new_step.is_none_or(|step| device.keys().copied().eq((1..=new.len()).map(|at| at * step))));
        }
        prop_assert_eq!(result.iter().sorted().collect_vec(), new.iter().sorted().collect_vec());
        prop_assert!((0..9).all(|host| permits(&result, host) == permits(&new, host)));
        let predicted = present.after(&sent);
        let shown = |(number, entry)| if old_step.is_some() { format!(" {number} {entry}") } else { format!(" {entry}") };
        prop_assert_eq!(predicted.display().lines().skip(1).join(";"), device.iter().map(shown).join(";"));
        prop_assert_eq!(edit(&predicted, &wanted), []);
    }
}
