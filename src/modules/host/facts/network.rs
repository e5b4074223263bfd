//! Interfaces, addresses, default routes and name servers.

use ipnet::{Ipv4Net, Ipv6Net};

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::{Map, Value};

pub const NETWORK: Topic = Topic::further(
    "network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
    r#"part links; ip -o link
part addresses; ip -o addr
part ipv4-routes; ip -4 route
part ipv6-routes; ip -6 route
found /sys/class/net/*/bridge /sys/class/net/*/bonding"#,
    network,
)
.needs("platform distribution");

pub const DNS: Topic = Topic::minimal("dns", "files /etc/resolv.conf", dns);

struct Interface<'a> {
    name: &'a str,
    link: Map,
    ipv4: Vec<Map>,
    ipv6: Vec<Map>,
}

/// The word after `key`.
fn after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

fn network(survey: &Survey) -> Map {
    let interfaces: Vec<_> = survey.text("links").lines().filter_map(|line| interface(line, survey)).collect();
    let all = |family: for<'a> fn(&'a Interface) -> &'a Vec<Map>| {
        let addresses = interfaces.iter().flat_map(family).filter_map(|address| address.get("address")?.as_str());
        addresses.filter(|address| !address.starts_with("127.") && *address != "::1").collect::<Value>()
    };
    let mut facts = map! {
        "interfaces" => interfaces.iter().map(|interface| interface.name).collect::<Value>(),
        "all_ipv4_addresses" => all(|interface| &interface.ipv4),
        "all_ipv6_addresses" => all(|interface| &interface.ipv6),
        "default_ipv4" => default(survey.text("ipv4-routes"), &interfaces, |it| &it.ipv4).unwrap_or_default(),
        "default_ipv6" => default(survey.text("ipv6-routes"), &interfaces, |it| &it.ipv6).unwrap_or_default(),
    };
    for Interface { name, mut link, ipv4, ipv6 } in interfaces {
        let mut ipv4 = ipv4.into_iter();
        link.extend(ipv4.next().map(|first| ("ipv4".into(), first.into())));
        for (key, addresses) in [("ipv4_secondaries", ipv4.collect()), ("ipv6", ipv6)] {
            link.extend((!addresses.is_empty()).then(|| (key.into(), addresses.into())));
        }
        facts.insert(name.replace(['-', ':'], "_"), link);
    }
    facts
}

fn interface<'a>(line: &'a str, survey: &Survey) -> Option<Interface<'a>> {
    let mut words = line.split_whitespace().skip(1);
    let name = words.next()?.trim_end_matches(':').split('@').next()?;
    let flags: Vec<_> = words.next()?.trim_matches(['<', '>']).split(',').collect();
    let medium = words.find_map(|word| word.strip_prefix("link/")).unwrap_or_default();
    let role = ["bridge", "bonding"].into_iter().find(|role| survey.has(&format!("/sys/class/net/{name}/{role}")));
    let kind = match medium {
        "ether" | "loopback" | "infiniband" | "ppp" => medium,
        "none" => "tunnel",
        _ => "unknown",
    };
    let mut link = map! {
        "device" => name,
        "type" => role.unwrap_or(kind),
        "mtu" => after(line, "mtu").and_then(|mtu| mtu.parse::<u32>().ok()),
        "active" => flags.contains(&"UP") && after(line, "state") != Some("DOWN"),
        "promisc" => flags.contains(&"PROMISC"),
    };
    if matches!(medium, "ether" | "infiniband") {
        link.insert("macaddress", words.next());
    }
    let own = || survey.text("addresses").lines().filter(|line| line.split_whitespace().nth(1) == Some(name));
    Some(Interface { name, link, ipv4: own().filter_map(ipv4).collect(), ipv6: own().filter_map(ipv6).collect() })
}

/// An address that has a peer is printed without a prefix.
fn with_prefix(address: &str, longest: u8) -> String {
    if address.contains('/') { address.into() } else { format!("{address}/{longest}") }
}

fn ipv4(line: &str) -> Option<Map> {
    let net: Ipv4Net = with_prefix(after(line, "inet")?, 32).parse().ok()?;
    Some(map! {
        "address" => net.addr().to_string(),
        "broadcast" => after(line, "brd").unwrap_or_default(),
        "netmask" => net.netmask().to_string(),
        "network" => net.network().to_string(),
        "prefix" => net.prefix_len().to_string(),
    })
}

fn ipv6(line: &str) -> Option<Map> {
    let net: Ipv6Net = with_prefix(after(line, "inet6")?, 128).parse().ok()?;
    Some(
        map! { "address" => net.addr().to_string(), "prefix" => net.prefix_len().to_string(), "scope" => after(line, "scope") },
    )
}

/// The first default route is the one with the lowest metric.
fn default(routes: &str, interfaces: &[Interface], family: for<'a> fn(&'a Interface) -> &'a Vec<Map>) -> Option<Map> {
    // A route with several next hops has them on the lines below.
    let routes = routes.replace("\n\t", " ");
    let route = routes.lines().find(|line| line.starts_with("default"))?;
    let interface = interfaces.iter().find(|interface| Some(interface.name) == after(route, "dev"))?;
    let addresses = || interfaces.iter().flat_map(family);
    let source = after(route, "src").map(Value::from);
    let address = addresses().find(|address| address.get("address") == source.as_ref());
    let mut default = address.or(family(interface).first()).cloned().unwrap_or_default();
    default.insert("interface", interface.name);
    if default.contains_key("netmask") {
        default.insert("alias", interface.name);
    }
    default.extend(after(route, "via").map(|gateway| ("gateway".into(), gateway.into())));
    let of_link = ["macaddress", "mtu", "type"].into_iter().filter_map(|key| interface.link.get_key_value(key));
    default.overlay(&of_link.collect());
    Some(default)
}

fn dns(survey: &Survey) -> Map {
    let lines = || survey.text("/etc/resolv.conf").lines().map(str::split_whitespace);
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
