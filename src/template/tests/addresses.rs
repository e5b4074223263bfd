//! Tests of IP and MAC addresses, and of URLs.

use super::{Call, Test};
use crate::template::filters::ip::{self, Ip};
use crate::template::filters::{input, urls};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Result, Value};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.utils.ip"], &[], |value, _| Ok(network(value).is_some())),
    Test::new(&["ansible.utils.ipv4"], &[], |value, _| Ok(network(value).is_some_and(|ip| !ip.is_v6))),
    Test::new(&["ansible.utils.ipv6"], &[], |value, _| Ok(network(value).is_some_and(|ip| ip.is_v6))),
    Test::new(&["ansible.utils.ip_address"], &[], |value, _| is(value, |_| true)),
    Test::new(&["ansible.utils.ipv4_address"], &[], |value, _| is(value, |ip| !ip.is_v6)),
    Test::new(&["ansible.utils.ipv6_address"], &[], |value, _| is(value, |ip| ip.is_v6)),
    Test::new(&["ansible.utils.ipv4_netmask"], &[], |value, _| is_mask(value, Ip::as_netmask)),
    Test::new(&["ansible.utils.ipv4_hostmask"], &[], |value, _| {
        is_mask(value, |ip| ip.as_hostmask().filter(|prefix| *prefix > 0))
    }),
    Test::new(&["ansible.utils.ipv6_ipv4_mapped"], &[], |value, _| is_in(value, ip::MAPPED)),
    Test::new(&["ansible.utils.ipv6_sixtofour"], &[], |value, _| is_in(value, ip::SIX_TO_FOUR)),
    Test::new(&["ansible.utils.ipv6_teredo"], &[], |value, _| is_in(value, "2001::/32")),
    Test::new(&["ansible.utils.loopback"], &[], |value, _| is_in(value, ip::LOOPBACK)),
    Test::new(&["ansible.utils.multicast"], &[], |value, _| is_in(value, ip::MULTICAST)),
    Test::new(&["ansible.utils.unspecified"], &[], |value, _| is(value, |ip| ip.number == 0)),
    Test::new(&["ansible.utils.reserved"], &[], |value, _| is_in(value, RESERVED)),
    Test::new(&["ansible.utils.private"], &[], |value, _| is(value, Ip::is_private)),
    Test::new(&["ansible.utils.public"], &[], |value, _| is(value, |ip| !ip.is_private() && !ip.is_in(ip::SHARED))),
    Test::new(&["ansible.utils.in_network"], &["network"], |part, call| Ok(within(part, call.required("network")?))),
    Test::new(&["ansible.utils.subnet_of"], &["network_b"], |part, call| Ok(within(part, call.required("network_b")?))),
    Test::new(&["ansible.utils.supernet_of"], &["network_b"], |all, call| Ok(within(call.required("network_b")?, all))),
    Test::new(&["ansible.utils.in_any_network"], &["networks"], |part, call| Ok(networks_around(part, call)? > 0)),
    Test::new(&["ansible.utils.in_one_network"], &["networks"], |part, call| Ok(networks_around(part, call)? == 1)),
    Test::new(&["ansible.utils.mac"], &[], mac),
    Test::new(&["ansible.builtin.uri"], &["schemes"], |value, call| has_scheme(value, call.get("schemes"))),
    Test::new(&["ansible.builtin.url"], &["schemes"], url),
    Test::new(&["ansible.builtin.urn"], &[], |value, _| has_scheme(value, Some(&vec!["urn"].into()))),
];

const RESERVED: &str = "240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5 f800::/6 fe00::/9";

/// An address alone, or a network without host bits.
fn network(value: &Value) -> Option<Ip> {
    Ip::parse(value.as_str()?).filter(|ip| ip.number == ip.first())
}

fn is(value: &Value, holds: impl Fn(Ip) -> bool) -> Result<bool> {
    Ok(network(value).is_some_and(|ip| !ip.shows_prefix && holds(ip)))
}

fn is_in(value: &Value, networks: &str) -> Result<bool> {
    is(value, |ip| ip.is_in(networks))
}

fn is_mask(value: &Value, prefix: fn(Ip) -> Option<u32>) -> Result<bool> {
    is(value, |ip| !ip.is_v6 && ip.number != 0 && prefix(ip).is_some())
}

fn within(part: &Value, whole: &Value) -> bool {
    network(whole).zip(network(part)).is_some_and(|(whole, part)| whole.contains(part))
}

fn networks_around(part: &Value, call: &Call) -> Result<usize> {
    Ok(input::list(call.required("networks")?)?.iter().filter(|whole| within(part, whole)).count())
}

fn mac(value: &Value, _: &Call) -> Result<bool> {
    const FORMS: &str = r"(?i)(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}|[0-9a-f]{12}";
    PythonRegex::new(FORMS, RegexFlags::default())?.matches_whole(&input::printed(value))
}

fn has_scheme(value: &Value, schemes: Option<&Value>) -> Result<bool> {
    let Some(parts) = value.as_str().and_then(|url| urls::parts(url).ok()) else { return Ok(false) };
    schemes.filter(|schemes| schemes.is_truthy()).map_or(Ok(true), |schemes| input::contains(schemes, &parts["scheme"]))
}

fn url(value: &Value, call: &Call) -> Result<bool> {
    let parts = value.as_str().and_then(|url| urls::parts(url).ok());
    let has_a_place = parts.is_some_and(|parts| parts.is_true("netloc") || parts["scheme"].as_str() == Some("file"));
    Ok(has_a_place && has_scheme(value, call.get("schemes"))?)
}
