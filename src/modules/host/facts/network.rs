//! Facts about interfaces, addresses, default routes and name servers.

use ipnet::{Ipv4Net, Ipv6Net};

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

pub(super) const NETWORK: FactCollector = FactCollector::optional(
    "network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
    r"part links; ip -o link
part addresses; ip -o addr
part ipv4-routes; ip -4 route
part ipv6-routes; ip -6 route
found /sys/class/net/*/bridge /sys/class/net/*/bonding",
    network,
)
.depending_on("platform distribution");

pub(super) const DNS: FactCollector = FactCollector::minimal("dns", "files /etc/resolv.conf", dns);

struct InterfaceFacts<'a> {
    name: &'a str,
    link: Map,
    ipv4: Vec<Map>,
    ipv6: Vec<Map>,
}

/// The word that follows `key` in the line.
fn word_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

fn network(sections: &FactSections) -> Map {
    let interfaces: Vec<_> =
        sections.text("links").lines().filter_map(|line| parse_interface(line, sections)).collect();
    let all_addresses = |family: for<'a> fn(&'a InterfaceFacts) -> &'a Vec<Map>| {
        let addresses = interfaces.iter().flat_map(family).filter_map(|address| address.get("address")?.as_str());
        addresses.filter(|address| !address.starts_with("127.") && *address != "::1").collect::<Value>()
    };
    let mut facts = map! {
        "interfaces" => interfaces.iter().map(|interface| interface.name).collect::<Value>(),
        "all_ipv4_addresses" => all_addresses(|interface| &interface.ipv4),
        "all_ipv6_addresses" => all_addresses(|interface| &interface.ipv6),
        "default_ipv4" => default_route_facts(sections.text("ipv4-routes"), &interfaces, |interface| &interface.ipv4).unwrap_or_default(),
        "default_ipv6" => default_route_facts(sections.text("ipv6-routes"), &interfaces, |interface| &interface.ipv6).unwrap_or_default(),
    };
    for InterfaceFacts { name, mut link, ipv4, ipv6 } in interfaces {
        let mut ipv4 = ipv4.into_iter();
        link.extend(ipv4.next().map(|first| ("ipv4".into(), first.into())));
        for (key, addresses) in [("ipv4_secondaries", ipv4.collect()), ("ipv6", ipv6)] {
            link.extend((!addresses.is_empty()).then(|| (key.into(), addresses.into())));
        }
        facts.insert(name.replace(['-', ':'], "_"), link);
    }
    facts
}

fn parse_interface<'a>(line: &'a str, sections: &FactSections) -> Option<InterfaceFacts<'a>> {
    let mut words = line.split_whitespace().skip(1);
    let name = words.next()?.trim_end_matches(':').split('@').next()?;
    let flags: Vec<_> = words.next()?.trim_matches(['<', '>']).split(',').collect();
    let medium = words.find_map(|word| word.strip_prefix("link/")).unwrap_or_default();
    let role = ["bridge", "bonding"].into_iter().find(|role| sections.has(&format!("/sys/class/net/{name}/{role}")));
    let kind = match medium {
        "ether" | "loopback" | "infiniband" | "ppp" => medium,
        "none" => "tunnel",
        _ => "unknown",
    };
    let mut link = map! {
        "device" => name,
        "type" => role.unwrap_or(kind),
        "mtu" => word_after(line, "mtu").and_then(|mtu| mtu.parse::<u32>().ok()),
        "active" => flags.contains(&"UP") && word_after(line, "state") != Some("DOWN"),
        "promisc" => flags.contains(&"PROMISC"),
    };
    if matches!(medium, "ether" | "infiniband") {
        link.insert("macaddress", words.next());
    }
    let address_lines =
        || sections.text("addresses").lines().filter(|line| line.split_whitespace().nth(1) == Some(name));
    Some(InterfaceFacts {
        name,
        link,
        ipv4: address_lines().filter_map(parse_ipv4).collect(),
        ipv6: address_lines().filter_map(parse_ipv6).collect(),
    })
}

/// Adds the longest prefix length to an address that has none. `ip` prints none for an address that has a peer.
fn with_prefix(address: &str, longest: u8) -> String {
    if address.contains('/') { address.into() } else { format!("{address}/{longest}") }
}

fn parse_ipv4(line: &str) -> Option<Map> {
    let net: Ipv4Net = with_prefix(word_after(line, "inet")?, 32).parse().ok()?;
    Some(map! {
        "address" => net.addr().to_string(),
        "broadcast" => word_after(line, "brd").unwrap_or_default(),
        "netmask" => net.netmask().to_string(),
        "network" => net.network().to_string(),
        "prefix" => net.prefix_len().to_string(),
    })
}

fn parse_ipv6(line: &str) -> Option<Map> {
    let net: Ipv6Net = with_prefix(word_after(line, "inet6")?, 128).parse().ok()?;
    Some(
        map! { "address" => net.addr().to_string(), "prefix" => net.prefix_len().to_string(), "scope" => word_after(line, "scope") },
    )
}

/// The facts `default_ipv4` or `default_ipv6`. They describe the first default route, which has the lowest metric.
fn default_route_facts(
    routes: &str,
    interfaces: &[InterfaceFacts],
    family: for<'a> fn(&'a InterfaceFacts) -> &'a Vec<Map>,
) -> Option<Map> {
    // `ip` prints the next hops of a multipath route on the lines below the route.
    let routes = routes.replace("\n\t", " ");
    let route = routes.lines().find(|line| line.starts_with("default"))?;
    let interface = interfaces.iter().find(|interface| Some(interface.name) == word_after(route, "dev"))?;
    let addresses = || interfaces.iter().flat_map(family);
    let source = word_after(route, "src").map(Value::from);
    let address = addresses().find(|address| address.get("address") == source.as_ref());
    let mut default = address.or(family(interface).first()).cloned().unwrap_or_default();
    default.insert("interface", interface.name);
    if default.contains_key("netmask") {
        default.insert("alias", interface.name);
    }
    default.extend(word_after(route, "via").map(|gateway| ("gateway".into(), gateway.into())));
    let link_facts = ["macaddress", "mtu", "type"].into_iter().filter_map(|key| interface.link.get_key_value(key));
    default.overlay(&link_facts.collect());
    Some(default)
}

fn dns(sections: &FactSections) -> Map {
    let lines = || sections.text("/etc/resolv.conf").lines().map(str::split_whitespace);
    let words = |key| lines().filter_map(move |mut words| (words.next() == Some(key)).then_some(words)).flatten();
    let option = |word: &'_ str| match word.split_once(':') {
        Some((name, value)) => (Value::from(name), Value::from(value)),
        None => (word.into(), true.into()),
    };
    let mut dns = map! {
        "nameservers" => words("nameserver").collect::<Value>(),
        "search" => words("search").collect::<Value>(),
        "domain" => words("domain").next(),
        "options" => words("options").map(option).collect::<Map>(),
    };
    dns.retain(|_, value| value.is_truthy());
    map! { "dns" => dns }
}
