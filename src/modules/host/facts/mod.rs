//! The `setup` module, which gathers the facts of a host in one round trip. Each collector has a probe, which is shell
//! code, and a pure function that parses the probe's output.

mod clock;
mod devices;
mod distribution;
mod hardware;
mod local;
mod lvm;
mod managers;
mod mounts;
mod network;
mod platform;
mod probe;
mod security;
mod subsets;
#[cfg(test)]
mod tests;
mod user;
mod virtualization;

use glob::Pattern;

use self::probe::{FactCollector, FactSections};
use super::interpreter;
use super::target::{HostReader, HostTarget};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const COLLECTORS: &[FactCollector] = &[
    platform::PLATFORM,
    platform::PYTHON,
    platform::CMDLINE,
    distribution::DISTRIBUTION,
    distribution::LSB,
    managers::PACKAGE_MANAGER,
    managers::SERVICE_MANAGER,
    managers::SYSTEMD,
    clock::DATE_TIME,
    user::USER,
    user::ENV,
    security::SELINUX,
    security::APPARMOR,
    security::FIPS,
    security::HOST_KEYS,
    hardware::HARDWARE,
    hardware::LOAD,
    devices::DEVICES,
    lvm::LVM,
    mounts::MOUNTS,
    network::NETWORK,
    network::DNS,
    virtualization::VIRTUAL,
    virtualization::CHROOT,
    local::LOCAL,
];

pub(super) struct Setup;

impl Query for Setup {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.setup"],
        summary: "Gathers the facts of a host.",
        params: &[&[
            Param::new(
                "gather_subset",
                ParamKind::List(&ParamKind::Text),
                "The subsets to gather. `!` excludes a subset.",
            )
            .default("all"),
            Param::new(
                "filter",
                ParamKind::List(&ParamKind::Text),
                "Globs. Only facts whose names match one are kept.",
            ),
            Param::new("fact_path", ParamKind::Text, "The host's directory of `*.fact` files.")
                .default("/etc/ansible/facts.d"),
            Param::new("gather_timeout", ParamKind::Int, "Seconds to wait for a file system or a name.").default("10"),
        ]],
        returns: &[("ansible_facts", "The facts, which also become variables of the host.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        let subsets = args.texts("gather_subset");
        let collectors =
            subsets::select_collectors(&subsets).map_err(|error| error.at(args.location("gather_subset")))?;
        let filters = parse_filters(args)?;
        let fact_path = host.expand(args.required_text("fact_path")).await?;
        // These facts need no Python, so a variable that names one may use facts that are not gathered yet.
        let chosen = interpreter::chosen(context);
        let is_discovered = matches!(chosen, Ok(None));
        let find_python = match chosen {
            Ok(Some(python)) => interpreter::search_among([python.to_string()]),
            _ => interpreter::search_script(context)?,
        };
        let script =
            probe::script(&collectors, find_python, &fact_path, args.int("gather_timeout").unwrap_or_default());
        let stdout = host.probe(&script).await?.into_stdout()?;
        let sections = FactSections::new(&String::from_utf8_lossy(&stdout), host.environment().await?);
        let found = collectors.iter().flat_map(|collector| (collector.parse)(&sections));
        let mut facts: Map = found.map(|(name, value)| (format!("ansible_{name}"), value)).collect();
        facts.overlay(&map! { "gather_subset" => subsets, "module_setup" => true });
        facts.retain(|name, _| filters.is_empty() || filters.iter().any(|filter| is_match(filter, name)));
        if is_discovered && !sections.text("interpreter").is_empty() {
            facts.insert(interpreter::DISCOVERED_FACT, sections.text("interpreter"));
        }
        facts.sort_by_cached_key(|name, _| name.to_string());
        local::errors(&sections)
            .filter(|_| facts.contains_key("ansible_local"))
            .for_each(|error| context.warn_in_result(error));
        Ok(map! { "ansible_facts" => facts }.into())
    }
}

fn parse_filters(args: &Args) -> Result<Vec<Pattern>> {
    let pattern = |text: &String| {
        Pattern::new(text)
            .map_err(|cause| Error::new(format!("`{text}` is not a valid glob: {cause}")).at(args.location("filter")))
    };
    args.texts("filter").iter().filter(|text| !text.is_empty()).map(pattern).collect()
}

fn is_match(filter: &Pattern, name: &Value) -> bool {
    let name = name.as_str().unwrap_or_default();
    filter.matches(name) || name.strip_prefix("ansible_").is_some_and(|short| filter.matches(short))
}
