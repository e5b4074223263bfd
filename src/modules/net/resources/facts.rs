//! Resources among a device's facts.

use itertools::Itertools;

use super::super::target::Reader;
use super::options::{flag, texts};
use super::{RESOURCES, Resource};
use crate::contract::{Args, Context, Param};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const GATHER: &str = "gather_network_resources";
const AVAILABLE: &str = "available_network_resources";

/// For the facts module of each platform that has resources.
pub const PARAMS: &[Param] = &[
    texts(GATHER, "The resources to gather as `ansible_network_resources`, or `all`. `!` leaves one out."),
    flag(AVAILABLE, "Lists the resources that can be gathered.").default("false"),
];

/// The facts that those options ask for.
pub async fn of(args: &Args, context: &Context, device: &Reader) -> Result<Map> {
    let known = RESOURCES.into_iter().filter(|it| it.platform() == device.platform.name).collect_vec();
    let names = known.iter().map(|it| it.name()).collect_vec();
    let asked = args.texts(GATHER);
    let (barred, wanted): (Vec<_>, Vec<_>) = asked.iter().map(|it| it.trim()).partition(|it| it.starts_with('!'));
    if let Some(name) = wanted.iter().find(|it| !names.contains(it) && !["all", "min"].contains(it)) {
        return Err(Error::new(format!("runbook does not support the network resource `{name}`"))
            .suggest(name, &names)
            .hint(format!("it can gather `{}`", names.join("`, `")))
            .at(args.location(GATHER)));
    }
    let takes_all = (wanted.contains(&"all") || (wanted.is_empty() && !barred.is_empty())) && !barred.contains(&"!all");
    if takes_all {
        context.warn(format!("of the network resources, runbook gathers only `{}`", names.join("`, `")));
    }
    let is_chosen = |resource: &&Resource| {
        (takes_all || wanted.contains(&resource.name())) && !barred.iter().any(|it| &it[1..] == resource.name())
    };
    let (mut chosen, mut gathered) = (Vec::new(), Map::new());
    for resource in known.into_iter().filter(is_chosen) {
        chosen.push(resource.name());
        // As in Ansible, an empty resource is left out, but for routes.
        match resource.read(&resource.observe(device).await?) {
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
