//! `ios_static_routes`: manages static routes.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::options::{self, STATES, choice, flag, int, list};
use super::{
    DeviceSnapshot, Resource, ResourceCommand, ResourceModel, ResourceState, addresses, interface_names,
    listed_and_sent, option_items, option_text, syntax, top_level_blocks,
};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub(super) const AFI: Param = choice("afi", &["ipv4", "ipv6"], "The address family.").required();

const NEXT_HOP: &[Param] = &[
    options::text("forward_router_address", "The next router."),
    options::text("interface", "The port to send through."),
    flag("dhcp", "The next router is the one that DHCP names."),
    flag("global", "The next router is in the global table."),
    int("distance_metric", "The administrative distance."),
    int("tag", "A number for route maps to match."),
    options::text("name", "What the route is for."),
    flag("permanent", "It stays when the port is down."),
    int("track", "The tracked object that it depends on."),
    flag("multicast", "It is for multicast."),
    flag("unicast", "It is for IPv6 unicast only."),
];
const ROUTE: &[Param] = &[
    options::text("dest", "The destination, with its length.").required(),
    options::text("topology", "The topology that the route is in."),
    list("next_hops", &ParamKind::Options(NEXT_HOP), "Its next hops."),
];
const FAMILY: &[Param] = &[AFI, list("routes", &ParamKind::Options(ROUTE), "Its routes.")];
const CONFIG: &[Param] = &[
    options::text("vrf", "The VRF. Without it, the global table."),
    list("address_families", &ParamKind::Options(FAMILY), "Its routes, by family."),
];

/// In this file, a route is one next hop together with the options of its destination, address family and VRF.
const FORMS: &[&str] = &[
    "ip route {afi=ipv4} [topology {topology}] [vrf {vrf}] {dest:net} [{interface:port}] \
     [{forward_router_address:ip}] [dhcp {dhcp=true}] [global {global=true}] [{distance_metric:int}] [tag {tag:int}] \
     [permanent {permanent=true}] [name {name:name}] [track {track:int}] [multicast {multicast=true}]",
    "ipv6 route {afi=ipv6} [topology {topology}] [vrf {vrf}] {dest:ip} [{interface:port}] \
     [{forward_router_address:ip}] [{distance_metric:int}] [multicast {multicast=true}] [unicast {unicast=true}] \
     [tag {tag:int}] [track {track:int}] [permanent {permanent=true}] [name {name:name}]",
];

/// The options that identify a route, from the widest to the narrowest.
const IDENTITY: [&str; 7] = ["vrf", "afi", "dest", "topology", "interface", "forward_router_address", "dhcp"];
/// How many of the leading `IDENTITY` options identify a VRF, a routing table (an address family in a VRF), and a
/// destination in a table.
const VRF_KEY_LENGTH: usize = 1;
const TABLE_KEY_LENGTH: usize = 2;
const DESTINATION_KEY_LENGTH: usize = 4;

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_static_routes"],
        summary: "Manages the static routes of an IOS device.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(CONFIG)), STATES)],
        ..options::IOS
    },
    show_command: None,
    model: &RouteModel,
};

struct RouteModel;

/// The values of the leading `IDENTITY` options of a route.
type RouteKey = Vec<String>;
type KeyedRoutes = Vec<(RouteKey, Map)>;

impl ResourceModel for RouteModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        let destinations = |routes| nest(routes, &["dest", "topology"], "next_hops", &Value::from);
        let families = |routes| nest(routes, &["afi"], "routes", &destinations);
        nest(parse_routes(snapshot), &["vrf"], "address_families", &families)
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let have = parse_routes(snapshot).into_iter().map(|route| (route_key(&route, IDENTITY.len()), route));
        let [have, named] = by_distinct_key([have.collect(), requested_routes(wanted)?]);
        let removal = |route| ResourceCommand::top_level(format!("no {}", route_line(route)));
        if state == ResourceState::Deleted {
            let is_named =
                |key: &RouteKey| named.is_empty() || (1..=key.len()).any(|length| named.contains_key(&key[..length]));
            return Ok(have.iter().filter(|(key, _)| is_named(key)).map(|(_, route)| removal(route)).collect());
        }
        let tables = named.keys().filter_map(|key| key.get(..TABLE_KEY_LENGTH)).unique().collect_vec();
        let extra = have.iter().filter(|(key, _)| state != ResourceState::Merged && !named.contains_key(*key));
        let hops = named.iter().filter(|(key, _)| key.len() >= IDENTITY.len());
        let mut hops = hops.map(|(key, route)| (&key[..TABLE_KEY_LENGTH], (key, route))).into_group_map();
        let mut unnamed = extra.clone().map(|(key, route)| (&key[..TABLE_KEY_LENGTH], route)).into_group_map();
        let mut lines = Vec::new();
        for table in &tables {
            for (key, want) in hops.remove(table).unwrap_or_default() {
                check_next_hop(want)?;
                let mut goal = have.get(key).filter(|_| state == ResourceState::Merged).cloned().unwrap_or_default();
                goal.merge(want);
                if have
                    .get(key)
                    .is_none_or(|old| route_line(&normalize_route(old)) != route_line(&normalize_route(&goal)))
                {
                    lines.push(ResourceCommand::top_level(route_line(&goal)));
                }
            }
            lines.extend(unnamed.remove(table).into_iter().flatten().map(removal));
        }
        let elsewhere = extra
            .filter(|(key, _)| state == ResourceState::Overridden && unnamed.contains_key(&key[..TABLE_KEY_LENGTH]));
        lines.extend(elsewhere.map(|(_, route)| removal(route)));
        // Ansible finishes one table before the next, but a route may be moving between them.
        Ok(listed_and_sent(lines.clone(), lines.into_iter().sorted_by_key(|line| line.text.starts_with("no "))))
    }

    fn omissions(&self, snapshot: &DeviceSnapshot) -> Vec<String> {
        let is_route = |line: &&str| {
            let rest = line.strip_prefix("ip route ").or_else(|| line.strip_prefix("ipv6 route "));
            rest.is_some_and(|rest| {
                rest.starts_with("vrf ") || rest.split(' ').next().is_some_and(|word| word.contains(['.', ':']))
            })
        };
        let lines = top_level_blocks(&snapshot.config).into_iter().map(|(line, _)| line).filter(is_route);
        let unread = lines.filter(|line| parse_route(line).is_none());
        unread.map(|line| format!("the data lacks `{line}`, which the options cannot express")).collect()
    }
}

fn parse_route(line: &str) -> Option<Map> {
    FORMS.iter().find_map(|form| syntax::read(form, line))
}

fn parse_routes(snapshot: &DeviceSnapshot) -> Vec<Map> {
    let routes = top_level_blocks(&snapshot.config).into_iter().filter_map(|(line, _)| parse_route(line));
    routes.sorted_by_key(|route| route.contains_key("vrf")).collect()
}

/// Indexes each list of routes. A tracked route may have a floating one to the same next hop behind it. Where either
/// list has such routes, their distance and tracked object tell them apart.
fn by_distinct_key(lists: [KeyedRoutes; 2]) -> [IndexMap<RouteKey, Map>; 2] {
    let shared: HashSet<_> =
        lists.iter().flat_map(|list| list.iter().map(|(key, _)| key).duplicates()).cloned().collect();
    let distinct = |(mut key, route): (RouteKey, Map)| {
        if key.len() == IDENTITY.len() && shared.contains(&key) {
            let normal = normalize_route(&route);
            key.extend(
                ["distance_metric", "track"]
                    .into_iter()
                    .filter_map(|name| Some(format!("{name} {}", normal.get(name)?))),
            );
        }
        (key, route)
    };
    lists.map(|list| list.into_iter().map(distinct).collect())
}

/// Flattens the task's `config` into routes. A VRF, address family or destination with nothing under it gets a shorter
/// key.
fn requested_routes(wanted: &[Map]) -> Result<KeyedRoutes> {
    fn walk(mut route: Map, item: &Map, levels: &[(&str, usize)], found: &mut KeyedRoutes) -> Result<()> {
        route.overlay(item);
        let (inner, length) = levels.first().copied().unwrap_or(("", IDENTITY.len()));
        route.remove(inner);
        if option_items(item, inner).next().is_none() {
            check_destination(&route)?;
            found.push((route_key(&route, length), route));
            return Ok(());
        }
        option_items(item, inner).try_for_each(|item| walk(route.clone(), item, &levels[1..], found))
    }
    let levels =
        [("address_families", VRF_KEY_LENGTH), ("routes", TABLE_KEY_LENGTH), ("next_hops", DESTINATION_KEY_LENGTH)];
    let mut found = Vec::new();
    wanted.iter().try_for_each(|vrf| walk(Map::new(), vrf, &levels, &mut found))?;
    Ok(found)
}

fn check_destination(route: &Map) -> Result<()> {
    let Some(dest) = route.get("dest") else { return Ok(()) };
    let afi = option_text(route, "afi");
    let is_valid = match afi.as_str() {
        "ipv4" => syntax::parse_ipv4_network(&dest.to_string()).is_some(),
        _ => dest.to_string().parse::<ipnet::Ipv6Net>().is_ok(),
    };
    let invalid = || Error::new(format!("`{dest}` is not an {afi} network with its length")).at(dest.location());
    is_valid.then_some(()).ok_or_else(invalid)
}

fn check_next_hop(route: &Map) -> Result<()> {
    let afi = option_text(route, "afi");
    let forbidden: &[_] = if afi == "ipv4" { &["unicast"] } else { &["dhcp", "global"] };
    if let Some(option) = forbidden.iter().find(|option| route.is_true(option)) {
        return Err(Error::new(format!("an {afi} route cannot have `{option}`")).at(route.location_of(option)));
    }
    if !IDENTITY[DESTINATION_KEY_LENGTH..].iter().any(|option| route.is_true(option)) {
        let error = Error::new("a next hop needs `forward_router_address`, `interface` or `dhcp`");
        return Err(error.at(route.location_of("dest")));
    }
    Ok(())
}

fn route_key(route: &Map, length: usize) -> RouteKey {
    let route = normalize_route(route);
    IDENTITY[..length].iter().map(|name| option_text(&route, name)).collect()
}

/// The route in a canonical spelling, without the default values that a device does not show.
fn normalize_route(route: &Map) -> Map {
    let is_port = |text: &str| text.starts_with(char::is_alphabetic) && !text.contains(':');
    let normalize_option = |(name, value): (&Value, &Value)| {
        let text = value.to_string();
        let value = match name.as_str()? {
            // Ansible gathers the port of an IPv6 route that has no next router under this name.
            "forward_router_address" if !route.contains_key("interface") && is_port(&text) => {
                let port = interface_names::full_name(interface_names::IOS, &text).to_lowercase();
                return Some((Value::from("interface"), Value::from(port)));
            }
            "interface" => interface_names::full_name(interface_names::IOS, &text).to_lowercase().into(),
            "dest" | "forward_router_address" => syntax::parse_ipv4_network(&text)
                .map_or_else(|| addresses::normalize_ipv6(&text), |network| network.to_string())
                .into(),
            "distance_metric" if text == "1" => return None,
            _ => value.clone(),
        };
        value.is_truthy().then(|| (name.clone(), value))
    };
    route.iter().filter_map(normalize_option).collect()
}

fn route_line(route: &Map) -> String {
    syntax::write_any(FORMS, route).unwrap_or_default()
}

/// Groups routes by the values of `options`. Each group becomes one item with those options, and with the key `under`
/// holding what `inner` makes of the group's routes.
fn nest(routes: Vec<Map>, options: &[&str], under: &str, inner: &dyn Fn(Vec<Map>) -> Value) -> Value {
    let mut groups = IndexMap::<Value, Vec<Map>>::new();
    for mut route in routes {
        let shared: Map = options.iter().filter_map(|name| Some((*name, route.remove(name)?))).collect();
        groups.entry(shared.into()).or_default().push(route);
    }
    let item = |(shared, routes): (Value, _)| {
        let mut item = shared.into_map().unwrap_or_default();
        item.overlay(&map! { under => inner(routes) });
        item
    };
    groups.into_iter().map(item).collect()
}
