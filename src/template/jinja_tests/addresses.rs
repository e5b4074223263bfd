//! Jinja tests for IP addresses, MAC addresses and URLs.

use super::{JinjaTest, PluginCall};
use crate::template::filters::ip::{self, Ip};
use crate::template::filters::{input, urls};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Result, Value};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.utils.ip"], &[], |value, _| Ok(parse_network(value).is_some())),
    JinjaTest::new(&["ansible.utils.ipv4"], &[], |value, _| Ok(parse_network(value).is_some_and(|ip| !ip.is_v6))),
    JinjaTest::new(&["ansible.utils.ipv6"], &[], |value, _| Ok(parse_network(value).is_some_and(|ip| ip.is_v6))),
    JinjaTest::new(&["ansible.utils.ip_address"], &[], |value, _| address_satisfies(value, |_| true)),
    JinjaTest::new(&["ansible.utils.ipv4_address"], &[], |value, _| address_satisfies(value, |ip| !ip.is_v6)),
    JinjaTest::new(&["ansible.utils.ipv6_address"], &[], |value, _| address_satisfies(value, |ip| ip.is_v6)),
    JinjaTest::new(&["ansible.utils.ipv4_netmask"], &[], |value, _| is_mask(value, Ip::as_netmask)),
    JinjaTest::new(&["ansible.utils.ipv4_hostmask"], &[], |value, _| {
        is_mask(value, |ip| ip.as_hostmask().filter(|prefix| *prefix > 0))
    }),
    JinjaTest::new(&["ansible.utils.ipv6_ipv4_mapped"], &[], |value, _| address_is_in(value, ip::IPV4_MAPPED)),
    JinjaTest::new(&["ansible.utils.ipv6_sixtofour"], &[], |value, _| address_is_in(value, ip::SIX_TO_FOUR)),
    JinjaTest::new(&["ansible.utils.ipv6_teredo"], &[], |value, _| address_is_in(value, "2001::/32")),
    JinjaTest::new(&["ansible.utils.loopback"], &[], |value, _| address_is_in(value, ip::LOOPBACK)),
    JinjaTest::new(&["ansible.utils.multicast"], &[], |value, _| address_is_in(value, ip::MULTICAST)),
    JinjaTest::new(&["ansible.utils.unspecified"], &[], |value, _| address_satisfies(value, |ip| ip.number == 0)),
    JinjaTest::new(&["ansible.utils.reserved"], &[], |value, _| address_is_in(value, RESERVED)),
    JinjaTest::new(&["ansible.utils.private"], &[], |value, _| address_satisfies(value, Ip::is_private)),
    JinjaTest::new(&["ansible.utils.public"], &[], |value, _| {
        address_satisfies(value, |ip| !ip.is_private() && !ip.is_in(ip::CARRIER_GRADE_NAT))
    }),
    JinjaTest::new(&["ansible.utils.in_network"], &["network"], |part, call| {
        Ok(is_subnet_of(part, call.required("network")?))
    }),
    JinjaTest::new(&["ansible.utils.subnet_of"], &["network_b"], |part, call| {
        Ok(is_subnet_of(part, call.required("network_b")?))
    }),
    JinjaTest::new(&["ansible.utils.supernet_of"], &["network_b"], |all, call| {
        Ok(is_subnet_of(call.required("network_b")?, all))
    }),
    JinjaTest::new(&["ansible.utils.in_any_network"], &["networks"], |part, call| {
        Ok(count_containing_networks(part, call)? > 0)
    }),
    JinjaTest::new(&["ansible.utils.in_one_network"], &["networks"], |part, call| {
        Ok(count_containing_networks(part, call)? == 1)
    }),
    JinjaTest::new(&["ansible.utils.mac"], &[], mac),
    JinjaTest::new(&["ansible.builtin.uri"], &["schemes"], |value, call| has_scheme(value, call.get("schemes"))),
    JinjaTest::new(&["ansible.builtin.url"], &["schemes"], url),
    JinjaTest::new(&["ansible.builtin.urn"], &[], |value, _| has_scheme(value, Some(&vec!["urn"].into()))),
];

const RESERVED: &str = "240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5 f800::/6 fe00::/9";

/// Parses a bare address, or a network without host bits.
fn parse_network(value: &Value) -> Option<Ip> {
    Ip::parse(value.as_str()?).filter(|ip| ip.number == ip.first())
}

/// Whether `value` is an address without a prefix length for which `predicate` is true.
fn address_satisfies(value: &Value, predicate: impl Fn(Ip) -> bool) -> Result<bool> {
    Ok(parse_network(value).is_some_and(|ip| !ip.shows_prefix && predicate(ip)))
}

fn address_is_in(value: &Value, networks: &str) -> Result<bool> {
    address_satisfies(value, |ip| ip.is_in(networks))
}

fn is_mask(value: &Value, prefix: fn(Ip) -> Option<u32>) -> Result<bool> {
    address_satisfies(value, |ip| !ip.is_v6 && ip.number != 0 && prefix(ip).is_some())
}

fn is_subnet_of(part: &Value, whole: &Value) -> bool {
    parse_network(whole).zip(parse_network(part)).is_some_and(|(whole, part)| whole.contains(part))
}

fn count_containing_networks(part: &Value, call: &PluginCall) -> Result<usize> {
    Ok(input::list(call.required("networks")?)?.iter().filter(|whole| is_subnet_of(part, whole)).count())
}

fn mac(value: &Value, _: &PluginCall) -> Result<bool> {
    const FORMS: &str = r"(?i)(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}|[0-9a-f]{12}";
    PythonRegex::new(FORMS, RegexFlags::default())?.matches_whole(&input::stringify(value))
}

fn has_scheme(value: &Value, schemes: Option<&Value>) -> Result<bool> {
    let Some(parts) = value.as_str().and_then(|url| urls::split_url(url).ok()) else { return Ok(false) };
    schemes.filter(|schemes| schemes.is_truthy()).map_or(Ok(true), |schemes| input::contains(schemes, &parts["scheme"]))
}

fn url(value: &Value, call: &PluginCall) -> Result<bool> {
    let parts = value.as_str().and_then(|url| urls::split_url(url).ok());
    let has_location = parts.is_some_and(|parts| parts.is_true("netloc") || parts["scheme"].as_str() == Some("file"));
    Ok(has_location && has_scheme(value, call.get("schemes"))?)
}
