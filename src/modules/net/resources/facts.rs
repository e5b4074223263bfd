//! Gathers resources as facts, for the `gather_network_resources` option of the facts modules.

use itertools::Itertools;

use super::super::target::DeviceReader;
use super::options::{flag, texts};
use super::{RESOURCES, Resource};
use crate::contract::{Args, Context, Param};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const GATHER: &str = "gather_network_resources";
const AVAILABLE: &str = "available_network_resources";

/// The options that the facts module has on each platform with resources.
pub(crate) const PARAMS: &[Param] = &[
    texts(GATHER, "The resources to gather as `ansible_network_resources`, or `all`. `!` leaves one out."),
    flag(AVAILABLE, "Lists the resources that can be gathered.").default("false"),
];

/// The facts that the options in [`PARAMS`] ask for.
pub(crate) async fn gather(args: &Args, context: &Context, device: &DeviceReader) -> Result<Map> {
    let known = RESOURCES.into_iter().filter(|resource| resource.platform() == device.platform.name).collect_vec();
    let names = known.iter().map(|resource| resource.name()).collect_vec();
    let requested = args.texts(GATHER);
    let (excluded, wanted): (Vec<_>, Vec<_>) =
        requested.iter().map(|name| name.trim()).partition(|name| name.starts_with('!'));
    if let Some(name) = wanted.iter().find(|name| !names.contains(name) && !["all", "min"].contains(name)) {
        return Err(Error::new(format!("runbook does not support the network resource `{name}`"))
            .suggest(name, &names)
            .hint(format!("it can gather `{}`", names.join("`, `")))
            .at(args.location(GATHER)));
    }
    let takes_all =
        (wanted.contains(&"all") || (wanted.is_empty() && !excluded.is_empty())) && !excluded.contains(&"!all");
    if takes_all {
        context.warn(format!("of the network resources, runbook gathers only `{}`", names.join("`, `")));
    }
    let is_chosen = |resource: &&Resource| {
        (takes_all || wanted.contains(&resource.name())) && !excluded.iter().any(|name| &name[1..] == resource.name())
    };
    let (mut chosen, mut gathered) = (Vec::new(), Map::new());
    for resource in known.into_iter().filter(is_chosen) {
        chosen.push(resource.name());
        // As in Ansible, an empty resource is left out, except for `static_routes`.
        match resource.gather(&resource.observe(device).await?) {
            data if data.is_truthy() => gathered.insert(resource.name(), data),
            _ if resource.name() == "static_routes" => gathered.insert(resource.name(), Value::Null),
            _ => None,
        };
    }
    let mut facts = map! { "ansible_network_resources" => gathered, format!("ansible_net_{GATHER}") => chosen };
    if args.flag(AVAILABLE) {
        facts.insert(AVAILABLE, names);
    }
    Ok(facts)
}
