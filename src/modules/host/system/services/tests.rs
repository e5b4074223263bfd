//! Tests of the commands that the service modules plan, and of `service_facts`.

use itertools::Itertools;

use super::facts;
use super::init_script::{InitScriptService, SysVInit};
use super::systemd::SystemdUnit;
use crate::contract::{Args, Module};
use crate::map;
use crate::modules::host::system::operation::command_lines;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostTarget;
use crate::value::{Map, Value};

/// With this section, the task is a handler of a rollback.
const IN_ROLLBACK: (&str, &str) = ("rollback", "");

/// The planned commands, then `|`, then the commands of their undos.
fn planned<M: Module<Observation = SystemSnapshot, Target = HostTarget>>(
    mut given: Map,
    sections: &[(&str, &str)],
) -> String {
    given.insert("name", "web");
    let mut snapshot = SystemSnapshot::from_sections(sections.iter().copied());
    snapshot.is_rolling_back = snapshot.has(IN_ROLLBACK.0);
    let plan = M::plan(&Args::new(M::SPEC, &given).unwrap(), &snapshot).unwrap();
    let (commands, undo) = command_lines(&plan.changes);
    // Of a script, only the verb that starts or stops the unit is of interest.
    let shorten = |line: &String| {
        if line.starts_with("sh -c") {
            ["start", "stop"]
                .iter()
                .find(|verb| line.contains(&format!(" {verb} --")))
                .map(|verb| format!("{verb} web"))
        } else {
            Some(line.clone())
        }
    };
    format!("{} | {}", commands.join(", "), undo.iter().filter_map(shorten).join(", ")).replace("systemctl ", "")
}

#[test]
fn a_unit_gets_only_the_verbs_that_it_needs() {
    let both = map! { "state" => "started", "enabled" => true };
    let cases = [
        (both.clone(), "active", "enabled", " | "),
        (both.clone(), "activating", "static", " | "),
        (both, "failed", "enabled-runtime", "enable web, start web | disable web, stop web"),
        (
            map! { "state" => "restarted", "no_block" => true },
            "active",
            "enabled",
            "--no-block restart web | start web",
        ),
        (map! { "state" => "reloaded" }, "active", "enabled", "reload web | start web"),
        (map! { "state" => "reloaded" }, "inactive", "enabled", "start web | stop web"),
        (map! { "state" => "stopped" }, "deactivating", "disabled", "stop web | start web"),
        (
            map! { "masked" => false, "enabled" => true },
            "inactive",
            "masked",
            "unmask web, enable web | mask web, disable web",
        ),
    ];
    for (given, active, unit_file, expected) in cases {
        let properties =
            format!("ExecStart={{ path=/bin/sh ; argv[]=sh -c a\nb=c }}\nLoadState=loaded\nActiveState={active}\n");
        assert_eq!(planned::<SystemdUnit>(given, &[("show", &properties), ("unit_file", unit_file)]), expected);
    }
}

#[test]
fn the_handlers_of_a_rollback_only_restart_what_runs() {
    for (state, active, expected) in [
        ("restarted", "active", "restart web | start web"),
        ("restarted", "inactive", " | "),
        ("reloaded", "failed", " | "),
        ("started", "inactive", " | "),
        ("stopped", "active", " | "),
    ] {
        let properties = format!("LoadState=loaded\nActiveState={active}\n");
        let sections = [("show", &*properties), ("unit_file", "disabled"), IN_ROLLBACK];
        assert_eq!(planned::<SystemdUnit>(map! { "state" => state, "enabled" => true }, &sections), expected);
    }
    assert_eq!(planned::<SysVInit>(map! { "state" => "restarted", "enabled" => true }, &[IN_ROLLBACK]), " | ");
}

#[test]
fn openrc_is_told_the_runlevel() {
    let given = map! { "state" => "restarted", "enabled" => true };
    let sections = [("has/rc-update", ""), ("runs", ""), ("levels", "boot\n")];
    let expected =
        "rc-update add web default, /etc/init.d/web restart | rc-update del web default, /etc/init.d/web start";
    assert_eq!(planned::<InitScriptService>(given, &sections), expected);
}

#[test]
fn a_crashed_service_of_openrc_is_reset_before_it_is_started() {
    let sections = [("has/rc-update", ""), ("crashed", "")];
    let planned =
        |state| planned::<InitScriptService>(map! { "state" => state }, &sections).replace("/etc/init.d/", "");
    assert_eq!(planned("started"), "web zap, web start | web stop");
    assert_eq!(planned("reloaded"), "web zap, web start | web stop");
    assert!(planned("restarted").ends_with("web stop, web zap, web start | web stop"));
    assert_eq!(planned("stopped"), " | ");
}

#[test]
fn only_service_starts_what_it_should_reload() {
    let given = map! { "state" => "reloaded" };
    assert_eq!(planned::<SysVInit>(given.clone(), &[]), "/etc/init.d/web reload | /etc/init.d/web stop");
    assert_eq!(planned::<InitScriptService>(given, &[]), "/etc/init.d/web start | /etc/init.d/web stop");
}

#[test]
fn units_and_their_files_become_facts() {
    let units =
        "ssh.service loaded active running OpenBSD Secure Shell\nntp.service not-found inactive dead ntp.service";
    let files = "ssh.service enabled enabled\ngetty@.service enabled enabled\nrsync.service disabled enabled";
    let found =
        Value::from(facts::parse_services(&SystemSnapshot::from_sections([("units", units), ("unit_files", files)])));
    let summary = |name| ["state", "status"].map(|field| found.get_path(&[name, field]).unwrap().to_string()).join(" ");
    assert_eq!(
        ["ssh.service", "ntp.service", "getty@.service", "rsync.service"].map(summary),
        ["running enabled", "stopped not-found", "unknown enabled", "inactive disabled"]
    );
}
