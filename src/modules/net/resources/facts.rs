//! Gathers resources as facts, for the `gather_network_resources` option of the facts modules.

use itertools::{Either, Itertools};

use super::super::reader::DeviceReader;
use super::options::{flag, texts};
use super::{RESOURCES, Resource};
use crate::contract::{Args, Context, Param};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result, Value};

const GATHER: &str = "gather_network_resources";
const AVAILABLE: &str = "available_network_resources";

/// The options that the facts module has on each platform with resources.
pub(crate) const PARAMS: &[Param] = &[
    texts(GATHER, "The resources to gather as `ansible_network_resources`, or `all`. `!` leaves one out."),
    flag(AVAILABLE, "Lists the resources that can be gathered.").default("false"),
];

/// The resources that Ansible's collections have on every platform, and those that only some have.
const COMMON_RESOURCES: &str = "acl_interfaces acls bgp_address_family bgp_global hostname interfaces l2_interfaces \
    l3_interfaces lacp lacp_interfaces lag_interfaces lldp_global lldp_interfaces \
    logging_global ntp_global ospf_interfaces ospfv2 ospfv3 prefix_lists route_maps \
    snmp_server static_routes vlans vrf_global";
const IOS_RESOURCES: &str = "evpn_ethernet evpn_evi evpn_global hsrp_interfaces service vrf_address_family \
    vrf_interfaces vxlan_vtep";
const NXOS_RESOURCES: &str = "bfd_interfaces bgp_neighbor_address_family bgp_templates hsrp_interfaces telemetry \
    vrf_address_family vrf_interfaces";

/// The names of all resources of a platform, native or not.
fn resource_names(platform: &str) -> Vec<&'static str> {
    let own = match platform {
        "ios" => IOS_RESOURCES,
        "nxos" => NXOS_RESOURCES,
        _ => "",
    };
    COMMON_RESOURCES.split(' ').chain(own.split_whitespace()).sorted().collect()
}

/// The facts that the options in [`PARAMS`] ask for. If a resource is not native, the error hands the task to Ansible.
pub(crate) async fn gather(args: &Args, context: &Context, device: &DeviceReader) -> Result<Map> {
    let known = RESOURCES.into_iter().filter(|resource| resource.platform() == device.platform.name).collect_vec();
    let native = known.iter().map(|resource| resource.name()).collect_vec();
    let names = resource_names(device.platform.name);
    let requested = args.texts(GATHER);
    let (excluded, wanted): (Vec<_>, Vec<_>) = requested
        .iter()
        .map(|name| name.trim())
        .partition_map(|name| name.strip_prefix('!').map_or(Either::Right(name), Either::Left));
    let is_unknown = |name: &&&str| !names.contains(name) && !["all", "min"].contains(name);
    if let Some(name) = wanted.iter().chain(&excluded).find(is_unknown) {
        return Err(Error::new(format!("there is no network resource `{name}`"))
            .suggest(name, &names)
            .hint(format!("there are `all`, `{}`", names.join("`, `")))
            .at(args.location(GATHER)));
    }
    let takes_all =
        (wanted.contains(&"all") || (wanted.is_empty() && !excluded.is_empty())) && !excluded.contains(&"all");
    let is_asked_for = |name: &str| (takes_all || wanted.contains(&name)) && !excluded.contains(&name);
    let foreign = names.iter().filter(|name| is_asked_for(name) && !native.contains(name)).collect_vec();
    if let Some(first) = foreign.first() {
        let named = foreign.iter().find(|name| wanted.contains(name));
        if named.is_some() || context.scope.python().is_installed() {
            let message = format!("runbook does not gather the network resource `{}`", named.unwrap_or(first));
            return Err(Error::of_kind(ErrorKind::Unsupported, message).at(args.location(GATHER)));
        }
        context.warn(format!("without Ansible, the only network resources are `{}`", native.join("`, `")));
    }
    let is_chosen = |resource: &&Resource| is_asked_for(resource.name());
    let (mut chosen, mut gathered) = (Vec::new(), Map::new());
    for resource in known.into_iter().filter(is_chosen) {
        chosen.push(resource.name());
        let snapshot = resource.observe(device).await?;
        resource.model.omissions(&snapshot).into_iter().for_each(|warning| context.warn(warning));
        // As in Ansible, an empty resource is left out, except for `static_routes`.
        match resource.gather(&snapshot) {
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
