//! A device's configuration, and its prompts. The first byte chooses between them, and the platform.
//!
//! A `~` parts what the device shows from what is wanted of it.

use runbook::internal::device::Platform;
use runbook::internal::device::config::{
    Convergence, DeviceConfig, DiffOptions, Goal, MatchMode, RevisionStatus, Statement, StatementParser, VlanSet,
};

use super::{Target, or_shown, prompts};
use crate::seeds;

const PLATFORMS: [&str; 4] = ["ios", "nxos", "eos", "frr"];

pub const TARGET: Target = Target { name: "device", check, seeds, words };

fn seeds() -> Vec<String> {
    let tests =
        ["tests", "converge_tests", "vendor_tests"].map(|name| seeds::file(&format!("src/device/config/{name}.rs")));
    let literals = tests.iter().flat_map(|code| code.split('"').skip(1).step_by(2));
    let files = [seeds::case_files("net", ".cfg"), seeds::case_files("net", ".j2")].concat();
    let texts =
        literals.map(|literal| literal.replace(';', "\n").replace("\\n", "\n")).chain(seeds::in_pieces(&files, 10));
    let texts = Vec::from_iter(texts.filter(|text| text.contains(' ')));
    let pairs = texts.windows(2).enumerate().map(|(at, pair)| format!("{}{}~{}", at % 4, pair[0], pair[1]));
    pairs.chain(prompts::SEEDS.iter().flat_map(|seed| (4..8).map(move |first| format!("{first}{seed}")))).collect()
}

fn words() -> Vec<String> {
    let tables = PLATFORMS.map(|name| seeds::file(&format!("src/device/grammars/{name}.yml"))).concat();
    let phrases =
        tables.split([',', '[', ']', '\n', ':', '\'']).map(|phrase| phrase.trim_matches([' ', '-', '*', '_']));
    let is_plain = |phrase: &&str| phrase.chars().all(|c| c.is_ascii_lowercase() || " -".contains(c));
    let others =
        seeds::words("^C EOF 1-4094 10.0.0.0/8 0.0.0.255 ::/0 Gi1/0/1-3 sw1# (config)# --More-- %SYS-5-X: \x1b[K");
    phrases.filter(is_plain).map(|phrase| format!("{phrase} ")).chain(others).collect()
}

fn check(input: &[u8]) {
    let Some((first, rest)) = input.split_first() else { return };
    let platform = Platform::named(PLATFORMS[usize::from(first % 4)]).expect("it is known");
    match str::from_utf8(rest) {
        _ if first & 4 != 0 => prompts::check(platform, rest, usize::from(first / 8) + 1),
        Ok(text) => configuration(platform, text),
        Err(_) => {}
    }
}

fn configuration(platform: &'static Platform, text: &str) {
    let (shown, wanted) = text.split_once('~').unwrap_or((text, text));
    if let Some(vlans) = VlanSet::parse(wanted).filter(|vlans| !vlans.0.is_empty()) {
        assert_eq!(VlanSet::parse(&vlans.spans().join(",")).map(|again| again.0), Some(vlans.0));
    }
    let running = DeviceConfig::from_printed(platform, shown.into());
    running.display();
    assert!(running.restore_from(&running).is_empty());
    assert!(matches!(running.revision_status(&running.revision_to(&running), true), RevisionStatus::Absent));

    let mut outline = StatementParser::new(platform);
    if or_shown(outline.add_text(wanted)).is_none() {
        return;
    }
    let statements = outline.statements_for(&running);
    for matching in [MatchMode::Line, MatchMode::Exact] {
        assert_nested(&running.missing_statements(&statements, DiffOptions { matching, ..DiffOptions::default() }));
    }
    running.edited_management_acls(&statements);
    let after = running.after(&statements);
    after.revision_status(&running.revision_to(&after), false);

    assert_nested(&running.restore_from(&after));

    let goal = Goal::written(&outline, &running, &["^".to_owned().try_into().expect("it is valid")], &[]);
    assert_nested(&goal.statements(&running));
    let mut convergence = Convergence::new(&goal, &running, false);
    for shown in [&running, &after, &running] {
        or_shown(convergence.next_step(shown)).inspect(|step| assert_nested(step));
    }
}

/// No line is sent without the parents that lead to it.
fn assert_nested(statements: &[Statement]) {
    assert!(statements.first().is_none_or(|first| first.depth == 0), "{statements:?}");
    assert!(statements.windows(2).all(|pair| pair[1].depth <= pair[0].depth + 1), "{statements:?}");
}
