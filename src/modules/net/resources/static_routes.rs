//! `ios_static_routes`.

use indexmap::IndexMap;
use itertools::Itertools;

use super::options::{self, STATES, choice, flag, int, list};
use super::{Line, Model, Resource, Shown, State, addresses, blocks, items, ports, syntax, text};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub const AFI: Param = choice("afi", &["ipv4", "ipv6"], "The address family.").required();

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
    list("next_hops", &ParamKind::Options(NEXT_HOP), "The ways there."),
];
const FAMILY: &[Param] = &[AFI, list("routes", &ParamKind::Options(ROUTE), "Its routes.")];
const CONFIG: &[Param] = &[
    options::text("vrf", "The VRF. Without it, the global table."),
    list("address_families", &ParamKind::Options(FAMILY), "Its routes, by family."),
];

/// A route here is one next hop, with the options of all that it is under.
const FORMS: &[&str] = &[
    "ip route {afi=ipv4} [topology {topology}] [vrf {vrf}] {dest:net} [{interface:port}] \
     [{forward_router_address:ip}] [dhcp {dhcp=true}] [global {global=true}] [{distance_metric:int}] [tag {tag:int}] \
     [permanent {permanent=true}] [name {name:name}] [track {track:int}] [multicast {multicast=true}]",
    "ipv6 route {afi=ipv6} [topology {topology}] [vrf {vrf}] {dest:ip} [{interface:port}] \
     [{forward_router_address:ip}] [{distance_metric:int}] [multicast {multicast=true}] [unicast {unicast=true}] \
     [tag {tag:int}] [track {track:int}] [permanent {permanent=true}] [name {name:name}]",
];

/// The options that tell one route from another, from the widest to the narrowest.
const IDENTITY: [&str; 7] = ["vrf", "afi", "dest", "topology", "interface", "forward_router_address", "dhcp"];
/// How many of them name a VRF, a family in it, and a destination in that.
const VRF: usize = 1;
const TABLE: usize = 2;
const DESTINATION: usize = 4;

pub const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_static_routes"],
        summary: "Manages the static routes of an IOS device.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(CONFIG)), STATES)],
        ..options::IOS
    },
    show: None,
    model: &Routes,
};

struct Routes;

type Key = Vec<String>;

impl Model for Routes {
    fn read(&self, shown: &Shown) -> Value {
        let destinations = |routes| nest(routes, &["dest", "topology"], "next_hops", &Value::from);
        let families = |routes| nest(routes, &["afi"], "routes", &destinations);
        nest(present(shown).into_values().collect(), &["vrf"], "address_families", &families)
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        let (have, named) = (present(shown), named(wanted)?);
        let removal = |route| Line::top(format!("no {}", written(route)));
        if state == State::Deleted {
            let is_named =
                |key: &Key| named.is_empty() || (1..=key.len()).any(|length| named.contains_key(&key[..length]));
            return Ok(have.iter().filter(|(key, _)| is_named(key)).map(|(_, route)| removal(route)).collect());
        }
        let tables = named.keys().filter_map(|key| key.get(..TABLE)).unique().collect_vec();
        let extra = have.iter().filter(|(key, _)| state != State::Merged && !named.contains_key(*key));
        let hops = named.iter().filter(|(key, _)| key.len() == IDENTITY.len());
        let mut hops = hops.map(|(key, route)| (&key[..TABLE], (key, route))).into_group_map();
        let mut unnamed = extra.clone().map(|(key, route)| (&key[..TABLE], route)).into_group_map();
        let mut lines = Vec::new();
        for table in &tables {
            for (key, want) in hops.remove(table).unwrap_or_default() {
                check(want)?;
                let mut goal = have.get(key).filter(|_| state == State::Merged).cloned().unwrap_or_default();
                goal.merge(want);
                if have.get(key).is_none_or(|old| written(&plain(old)) != written(&plain(&goal))) {
                    lines.push(Line::top(written(&goal)));
                }
            }
            lines.extend(unnamed.remove(table).into_iter().flatten().map(removal));
        }
        let elsewhere = extra.filter(|(key, _)| state == State::Overridden && unnamed.contains_key(&key[..TABLE]));
        lines.extend(elsewhere.map(|(_, route)| removal(route)));
        Ok(lines)
    }
}

fn present(shown: &Shown) -> IndexMap<Key, Map> {
    let read = |(line, _): (&str, _)| FORMS.iter().find_map(|form| syntax::read(form, line));
    let routes = blocks(&shown.config).into_iter().filter_map(read).sorted_by_key(|route| route.contains_key("vrf"));
    routes.map(|route| (key(&route, IDENTITY.len()), route)).collect()
}

/// Each route of the task. A VRF, family or destination with nothing under it has a shorter key.
fn named(wanted: &[Map]) -> Result<IndexMap<Key, Map>> {
    fn walk(mut route: Map, item: &Map, levels: &[(&str, usize)], found: &mut IndexMap<Key, Map>) -> Result<()> {
        route.overlay(item);
        let (inner, length) = levels.first().copied().unwrap_or(("", IDENTITY.len()));
        route.remove(inner);
        if items(item, inner).next().is_none() {
            check_destination(&route)?;
            found.insert(key(&route, length), route);
            return Ok(());
        }
        items(item, inner).try_for_each(|item| walk(route.clone(), item, &levels[1..], found))
    }
    let (levels, mut found) =
        ([("address_families", VRF), ("routes", TABLE), ("next_hops", DESTINATION)], IndexMap::new());
    wanted.iter().try_for_each(|vrf| walk(Map::new(), vrf, &levels, &mut found))?;
    Ok(found)
}

fn check_destination(route: &Map) -> Result<()> {
    let Some(dest) = route.get("dest") else { return Ok(()) };
    let afi = text(route, "afi");
    let is_valid = match afi.as_str() {
        "ipv4" => syntax::network(&dest.to_string()).is_some(),
        _ => dest.to_string().parse::<ipnet::Ipv6Net>().is_ok(),
    };
    let fault = || Error::new(format!("`{dest}` is not an {afi} network with its length")).at(dest.location());
    is_valid.then_some(()).ok_or_else(fault)
}

fn check(route: &Map) -> Result<()> {
    let afi = text(route, "afi");
    let foreign: &[_] = if afi == "ipv4" { &["unicast"] } else { &["dhcp", "global"] };
    if let Some(option) = foreign.iter().find(|it| route.is_true(it)) {
        return Err(Error::new(format!("an {afi} route cannot have `{option}`")).at(route.location_of(option)));
    }
    if !IDENTITY[DESTINATION..].iter().any(|it| route.is_true(it)) {
        let fault = Error::new("a next hop needs `forward_router_address`, `interface` or `dhcp`");
        return Err(fault.at(route.location_of("dest")));
    }
    Ok(())
}

fn key(route: &Map, length: usize) -> Key {
    let route = plain(route);
    IDENTITY[..length].iter().map(|name| text(&route, name)).collect()
}

/// The route in one spelling, and without what a device does not show.
fn plain(route: &Map) -> Map {
    let spelt = |(name, value): (&Value, &Value)| {
        let text = value.to_string();
        let value = match name.as_str()? {
            "interface" => ports::full_name(ports::IOS, &text).to_lowercase().into(),
            "dest" | "forward_router_address" => {
                syntax::network(&text).map_or_else(|| addresses::ipv6(&text), |it| it.to_string()).into()
            }
            "distance_metric" if text == "1" => return None,
            _ => value.clone(),
        };
        value.is_truthy().then(|| (name.clone(), value))
    };
    route.iter().filter_map(spelt).collect()
}

fn written(route: &Map) -> String {
    syntax::write_any(FORMS, route).unwrap_or_default()
}

/// A list with an item for each value of those options, and under it what `inner` makes of the routes that have it.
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
