//! What an entry of an access list matches, as far as its text tells.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::ListSyntax;

/// The numbers that a device shows by name.
type Names = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const PROTOCOLS: Names = &[
    ("1", "icmp"), ("2", "igmp"), ("6", "tcp"), ("17", "udp"), ("47", "gre"), ("50", "esp"), ("51", "ahp"),
    ("88", "eigrp"), ("89", "ospf"), ("103", "pim"), ("108", "pcp"), ("112", "vrrp"), ("132", "sctp"),
];
#[rustfmt::skip]
const ICMP_MESSAGES: Names = &[
    ("0", "echo-reply"), ("3", "unreachable"), ("3 0", "net-unreachable"), ("3 1", "host-unreachable"),
    ("3 2", "protocol-unreachable"), ("3 3", "port-unreachable"), ("3 4", "packet-too-big"),
    ("3 13", "administratively-prohibited"), ("4", "source-quench"), ("5", "redirect"), ("8", "echo"),
    ("9", "router-advertisement"), ("10", "router-solicitation"), ("11", "time-exceeded"), ("11 0", "ttl-exceeded"),
    ("12", "parameter-problem"), ("13", "timestamp-request"), ("14", "timestamp-reply"), ("30", "traceroute"),
];
#[rustfmt::skip]
const DSCP_VALUES: Names = &[
    ("0", "default"), ("8", "cs1"), ("10", "af11"), ("12", "af12"), ("14", "af13"), ("16", "cs2"), ("18", "af21"),
    ("20", "af22"), ("22", "af23"), ("24", "cs3"), ("26", "af31"), ("28", "af32"), ("30", "af33"), ("32", "cs4"),
    ("34", "af41"), ("36", "af42"), ("38", "af43"), ("40", "cs5"), ("46", "ef"), ("48", "cs6"), ("56", "cs7"),
];
#[rustfmt::skip]
const PRECEDENCES: Names = &[
    ("0", "routine"), ("1", "priority"), ("2", "immediate"), ("3", "flash"), ("4", "flash-override"),
    ("5", "critical"), ("6", "internet"), ("7", "network"),
];
/// Keywords that a name follows, which may be any word.
const BEFORE_A_NAME: [&str; 5] = ["object-group", "addrgroup", "portgroup", "time-range", "reflect"];
/// Keywords that may follow `log`, and are therefore not its tag.
const AFTER_LOG: [&str; 9] =
    ["time-range", "fragments", "dscp", "precedence", "tos", "ttl", "option", "reflect", "established"];

/// An entry or a remark, without its sequence number.
pub(super) struct Rule {
    pub text: String,
    /// A form of the text that is equal for the spellings of one entry.
    pub key: String,
    /// `None` stands for any protocol, and for one that may have another name.
    protocol: Option<&'static str>,
    /// The source and the destination.
    ends: [End; 2],
}

/// The addresses and ports of one end of a packet. `None` stands for any, and for those that are not known.
#[derive(Default)]
struct End {
    /// An address, and the bits of it that may differ.
    addresses: Option<(u128, u128)>,
    ports: Option<RangeInclusive<u16>>,
}

impl Rule {
    pub(super) fn parse(syntax: &ListSyntax, text: &str) -> Self {
        let mut rule = Self { text: text.into(), key: text.into(), protocol: None, ends: Default::default() };
        let words = text.split(' ').collect_vec();
        let [action @ ("permit" | "deny"), rest @ ..] = &words[..] else { return rule };
        let (mut rest, mut key) = (rest, vec![(*action).to_owned()]);
        let mut protocol = "";
        if let (false, [first, later @ ..]) = (syntax.is_standard(), rest) {
            (protocol, rest) = (name_of(PROTOCOLS, first), later);
            rule.protocol = PROTOCOLS.iter().map(|(_, name)| *name).find(|name| *name == protocol);
            key.push(protocol.into());
        }
        let services = syntax.grammar.services.get(protocol);
        let port = |word: &str| {
            word.parse().ok().or_else(|| services?.iter().find(|(_, name)| *name == word).map(|(number, _)| *number))
        };
        for end in &mut rule.ends {
            let Some((address, wildcard, length)) = parse_addresses(rest) else { break };
            end.addresses = Some((address & !wildcard, wildcard));
            key.push(format!("{:x}/{wildcard:x}", address & !wildcard));
            rest = &rest[length..];
            let (ports, length) = match rest {
                ["range", first, last, ..] => (port(first).zip(port(last)), 3),
                ["eq", only] => (port(only).map(|only| (only, only)), 2),
                // Several ports may follow `eq`, and an unknown word may be the name of one.
                ["eq", only, next, ..] if next.starts_with("log") || parse_addresses(&rest[2..]).is_some() => {
                    (port(only).map(|only| (only, only)), 2)
                }
                ["neq" | "gt" | "lt", _, ..] => (None, 2),
                _ => (None, 0),
            };
            end.ports = ports.map(|(first, last)| first..=last);
            key.extend(rest[..length].iter().map(|word| port(word).map_or((*word).into(), |port| port.to_string())));
            rest = &rest[length..];
        }
        if protocol == "icmp" && syntax.header.starts_with("ip ") {
            let (numbers, later) = rest.split_at(rest.iter().take_while(|word| word.parse::<u8>().is_ok()).count());
            key.extend((!numbers.is_empty()).then(|| name_of(ICMP_MESSAGES, &numbers.join(" ")).to_owned()));
            rest = later;
        }
        key.extend([""].iter().chain(rest).zip(rest).map(|(before, word)| match *before {
            "dscp" => name_of(DSCP_VALUES, word).to_owned(),
            "precedence" => name_of(PRECEDENCES, word).to_owned(),
            _ => (*word).to_owned(),
        }));
        Self { key: key.join(" "), ..rule }
    }

    pub(super) fn is_remark(&self) -> bool {
        self.text.split(' ').next() == Some("remark")
    }

    pub(super) fn is_deny(&self) -> bool {
        self.text.starts_with("deny ")
    }

    pub(super) fn may_permit(&self) -> bool {
        !self.is_remark() && !self.is_deny()
    }

    /// Whether the entry decides about packets and has no [`Rule::twin`].
    pub(super) fn must_stay_in_place(&self) -> bool {
        self.may_permit() && !self.text.starts_with("permit ")
    }

    pub(super) fn is_from_one_host(&self) -> bool {
        self.ends[0].addresses.is_some_and(|(_, wildcard)| wildcard == 0)
    }

    /// Returns false only if it is certain that no packet matches both entries.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let meet = |(one, other): (&End, &End)| {
            let addresses = one.addresses.zip(other.addresses);
            let ports = one.ports.as_ref().zip(other.ports.as_ref());
            addresses.is_none_or(|(one, other)| (one.0 ^ other.0) & !(one.1 | other.1) == 0)
                && ports.is_none_or(|(one, other)| one.start() <= other.end() && other.start() <= one.end())
        };
        self.protocol.zip(other.protocol).is_none_or(|(one, other)| one == other)
            && self.ends.iter().zip(&other.ends).all(meet)
    }

    /// The same entry with `log` added or taken away. It treats packets alike, but a device does not take it for a
    /// repeat, so it can stand in for this entry.
    pub(super) fn twin(&self, syntax: &ListSyntax) -> Option<Self> {
        let text = without_log(&self.text).unwrap_or_else(|| format!("{} log", self.text));
        (!self.is_remark() && !self.must_stay_in_place()).then(|| Self::parse(syntax, &text))
    }

    /// A key that an entry shares with its twins.
    pub(super) fn key_without_log(&self) -> String {
        without_log(&self.key).unwrap_or_else(|| self.key.clone())
    }
}

fn name_of(names: Names, word: &str) -> &str {
    names.iter().find(|(number, _)| *number == word).map_or(word, |(_, name)| name)
}

/// The entry without its `log` or `log-input` and their tag, if it has one.
fn without_log(entry: &str) -> Option<String> {
    let mut words = entry.split(' ').collect_vec();
    let is_log = |pair: &[&str]| ["log", "log-input"].contains(&pair[1]) && !BEFORE_A_NAME.contains(&pair[0]);
    let at = words.windows(2).position(is_log)? + 1;
    let has_tag = words.get(at + 1).is_some_and(|next| !AFTER_LOG.contains(next));
    words.drain(at..=at + usize::from(has_tag));
    Some(words.join(" "))
}

/// Parses the addresses at the start of `words`. Returns an address, its wildcard, and how many words they take.
fn parse_addresses(words: &[&str]) -> Option<(u128, u128, usize)> {
    let bits = |word: &str| {
        Some(match word.parse().ok()? {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        })
    };
    // A wildcard that covers all of IPv4 is widened, so that it equals `any`.
    let widened = |wildcard| if wildcard == u128::from(u32::MAX) { u128::MAX } else { wildcard };
    match words {
        ["any", ..] => Some((0, u128::MAX, 1)),
        ["host", address, ..] => Some((bits(address)?, 0, 2)),
        [prefix, ..] if prefix.contains('/') => match prefix.parse().ok()? {
            ipnet::IpNet::V4(net) => Some((net.addr().to_bits().into(), widened(net.hostmask().to_bits().into()), 1)),
            ipnet::IpNet::V6(net) => Some((net.addr().to_bits(), net.hostmask().to_bits(), 1)),
        },
        [address, wildcard, ..] if wildcard.parse::<Ipv4Addr>().is_ok() => {
            Some((bits(address)?, widened(bits(wildcard)?), 2))
        }
        [address, ..] => Some((bits(address)?, 0, 1)),
        [] => None,
    }
}
