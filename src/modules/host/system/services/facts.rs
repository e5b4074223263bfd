//! The `service_facts` module.

use std::collections::BTreeMap;

use crate::contract::{Args, Context, Outcome, Query, Spec};
use crate::map;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Map, Result};

const LIST_SCRIPT: &str = r#"exec 2>/dev/null
if command -v rc-status >/dev/null; then
  part openrc; rc-status --nocolor --servicelist
  part runlevels; rc-update show
elif command -v chkconfig >/dev/null && [ ! -d /run/systemd/system ]; then
  part sysv
  for script in /etc/init.d/*; do
    [ -x "$script" ] || continue
    if "$script" status >/dev/null; then echo "[ + ] ${script##*/}"; else echo "[ - ] ${script##*/}"; fi
  done
elif ! command -v chkconfig >/dev/null; then
  part sysv; service --status-all
fi
if [ -d /run/systemd/system ]; then
  part units; systemctl list-units --no-pager --no-legend --plain --full --type service --all
  part unit_files; systemctl list-unit-files --no-pager --no-legend --full --type service --all
  part loaded; systemctl show --property Names --property ActiveState '*.service'
fi"#;

pub(crate) struct ServiceFacts;

impl Query for ServiceFacts {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.service_facts"],
        summary: "Lists the services as the fact `services`.",
        returns: &[(
            "ansible_facts",
            "`services`: the `name`, `state`, `source` and `status` of each, by name. OpenRC's also have `runlevels`.",
        )],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(_: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        let services = parse_services(&SystemSnapshot::take(host, context, Script::new(LIST_SCRIPT)).await?);
        if services.is_empty() {
            return Ok(map! { "skipped" => true, "msg" => "No services were found. This may need `become`." }.into());
        }
        Ok(map! { "ansible_facts" => map! { "services" => services } }.into())
    }
}

pub(super) fn parse_services(snapshot: &SystemSnapshot) -> Map {
    let rows = |section| snapshot.text(section).lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let runlevels =
        |name: &str| rows("runlevels").find(|row| row.len() > 2 && row[0] == name).map(|row| row[2..].to_vec());
    let mut by_name = BTreeMap::new();
    let mut add = |name: &str, state: &str, status: Option<&str>, source: &str| {
        let mut service = map! { "name" => name, "state" => state, "status" => status, "source" => source };
        service.retain(|_, value| !value.is_null());
        if source == "openrc" {
            service.insert("runlevels", runlevels(name));
        }
        by_name.insert(name.to_owned(), service);
    };
    for row in rows("sysv") {
        if let ["[", mark @ ("+" | "-"), "]", name] = row[..] {
            add(name, if mark == "+" { "running" } else { "stopped" }, None, "sysv");
        }
    }
    for row in rows("openrc") {
        if let [name, "[", state, ..] = row[..] {
            add(name, state, Some(if runlevels(name).is_some() { "enabled" } else { "disabled" }), "openrc");
        }
    }
    let files: BTreeMap<_, _> = rows("unit_files").filter_map(|row| Some((*row.first()?, *row.get(1)?))).collect();
    // `list-units` has each unit only under its own name, so an alias gets its state from here.
    let mut active_states = BTreeMap::new();
    for unit in snapshot.text("loaded").split("\n\n") {
        let property = |prefix: &str| unit.lines().find_map(|line| line.strip_prefix(prefix)).unwrap_or_default();
        active_states.extend(property("Names=").split_whitespace().map(|name| (name, property("ActiveState="))));
    }
    for (name, status) in &files {
        let otherwise = if name.contains("@.") { "unknown" } else { "inactive" };
        add(name, active_states.get(name).unwrap_or(&otherwise), Some(status), "systemd");
    }
    for row in rows("units") {
        let [name, load, active, sub, ..] = row[..] else { continue };
        let problem = [load, active].into_iter().find(|word| ["not-found", "masked", "failed"].contains(word));
        let status = problem.or(files.get(name).copied()).unwrap_or(active);
        add(name, if sub == "running" { "running" } else { "stopped" }, Some(status), "systemd");
    }
    by_name.into_iter().collect()
}
