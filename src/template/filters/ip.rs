//! IP addresses and networks, for the filters and tests of `ansible.utils`.

pub(super) mod arithmetic;
pub(super) mod hardware;
pub(super) mod queries;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::value::Value;

/// The names of a filter: it moved from Ansible itself to `ansible.netcommon`, and from there to `ansible.utils`.
macro_rules! names {
    ($name:literal) => {
        &[concat!("ansible.utils.", $name), concat!("ansible.netcommon.", $name)]
    };
}
use names;

pub const LOOPBACK: &str = "127.0.0.0/8 ::1";
pub const MULTICAST: &str = "224.0.0.0/4 ff00::/8";
/// Carrier-grade NAT and 6to4, which the filters count as private and the tests do not.
pub const SHARED: &str = "100.64.0.0/10";
pub const SIX_TO_FOUR: &str = "2002::/16";
pub const MAPPED: &str = "::ffff:0:0/96";
/// What IANA's registries of special addresses list as not reachable from the internet, and the exceptions.
const NOT_GLOBAL: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";
const GLOBAL_AFTER_ALL: &str =
    "192.0.0.9 192.0.0.10 2001:1::1 2001:1::2 2001:3::/32 2001:4:112::/48 2001:20::/28 2001:30::/28";

/// An address with the length of its network's prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ip {
    pub number: u128,
    pub prefix: u32,
    pub is_v6: bool,
    /// Whether it is written with its prefix.
    pub shows_prefix: bool,
}

impl Ip {
    /// An address, with or without a prefix length, a netmask or a host mask after a slash.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, suffix) = text.split_once('/').map_or((text, None), |(address, suffix)| (address, Some(suffix)));
        let ip = Self::from(address.parse::<IpAddr>().ok()?);
        let Some(suffix) = suffix else { return Some(ip) };
        let of_mask = || {
            let mask = Self::parse(suffix).filter(|mask| mask.is_v6 == ip.is_v6 && !mask.shows_prefix)?;
            mask.as_netmask().or(mask.as_hostmask())
        };
        ip.with_prefix(suffix.parse().ok().or_else(of_mask)?)
    }

    /// As [`Ip::parse`], but the address may be a number too, which is IPv4 where it can be.
    pub fn read(value: &Value, prefers_v6: bool) -> Option<Self> {
        let text = matches!(value, Value::Text(_) | Value::Int(1..)).then(|| value.to_string())?;
        let (digits, suffix) = text.split_at(text.find('/').unwrap_or(text.len()));
        let Ok(number) = digits.parse::<u128>() else { return Self::parse(&text) };
        let v4 = u32::try_from(number).ok().filter(|_| !prefers_v6);
        v4.and_then(|number| Self::parse(&format!("{}{suffix}", Ipv4Addr::from(number))))
            .or_else(|| Self::parse(&format!("{}{suffix}", Ipv6Addr::from(number))))
    }

    fn bits(self) -> u32 {
        if self.is_v6 { 128 } else { 32 }
    }

    fn with_prefix(self, prefix: u32) -> Option<Self> {
        (prefix <= self.bits()).then_some(Self { prefix, shows_prefix: true, ..self })
    }

    /// Another address of the same family, written without a prefix.
    fn at(self, number: u128) -> Self {
        Self { number, shows_prefix: false, ..self }
    }

    fn in_cidr(self) -> Self {
        Self { shows_prefix: true, ..self }
    }

    /// One less than the size of the network, which may not fit a number.
    fn hostmask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.bits() + self.prefix).unwrap_or(0)
    }

    fn highest(self) -> u128 {
        u128::MAX >> (128 - self.bits())
    }

    pub fn first(self) -> u128 {
        self.number & !self.hostmask()
    }

    fn last(self) -> u128 {
        self.number | self.hostmask()
    }

    fn network(self) -> Self {
        self.at(self.first()).in_cidr()
    }

    /// The first and last address for hosts. On a point-to-point link these are the only two.
    fn usable(self) -> Option<(u128, u128)> {
        match self.hostmask() {
            0 => None,
            1 => Some((self.first(), self.last())),
            _ => Some((self.first() + 1, self.last() - 1)),
        }
    }

    /// The usable address that is `offset` further on.
    fn usable_after(self, offset: i128) -> Option<Self> {
        let ((first, last), number) = self.usable().zip(self.number.checked_add_signed(offset))?;
        (first..=last).contains(&number).then_some(self.at(number))
    }

    /// A negative index counts from the end of the network.
    fn nth(self, index: i128) -> Option<Self> {
        let number =
            if index < 0 { self.last().checked_add_signed(index + 1) } else { self.first().checked_add_signed(index) };
        number.filter(|number| (self.first()..=self.last()).contains(number)).map(|number| self.at(number))
    }

    pub fn contains(self, other: Self) -> bool {
        self.is_v6 == other.is_v6 && self.first() <= other.first() && other.last() <= self.last()
    }

    /// Whether the address is in one of `networks`, which have spaces between them.
    pub fn is_in(self, networks: &str) -> bool {
        let alone = Self { prefix: self.bits(), ..self };
        networks.split_whitespace().filter_map(Self::parse).any(|network| network.contains(alone))
    }

    pub fn is_private(self) -> bool {
        self.is_in(NOT_GLOBAL) && !self.is_in(GLOBAL_AFTER_ALL)
    }

    /// The prefix length, if the address is a netmask.
    pub fn as_netmask(self) -> Option<u32> {
        self.at(self.number ^ self.highest()).as_hostmask()
    }

    /// The prefix length, if the address is a host mask.
    pub fn as_hostmask(self) -> Option<u32> {
        (self.number.count_ones() == self.number.trailing_ones()).then(|| self.bits() - self.number.count_ones())
    }

    fn address(self) -> IpAddr {
        if self.is_v6 { Ipv6Addr::from(self.number).into() } else { Ipv4Addr::from(self.number as u32).into() }
    }
}

impl From<IpAddr> for Ip {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(v4) => Self { number: v4.to_bits().into(), prefix: 32, is_v6: false, shows_prefix: false },
            IpAddr::V6(v6) => Self { number: v6.to_bits(), prefix: 128, is_v6: true, shows_prefix: false },
        }
    }
}

impl From<IpNet> for Ip {
    fn from(network: IpNet) -> Self {
        Self { prefix: network.prefix_len().into(), shows_prefix: true, ..network.addr().into() }
    }
}

impl From<Ip> for Value {
    fn from(ip: Ip) -> Self {
        ip.to_string().into()
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match u32::try_from(self.number) {
            // The C library writes these in the old IPv4-compatible form.
            Ok(low @ 0x1_0000..) if self.is_v6 => write!(f, "::{}", Ipv4Addr::from(low))?,
            _ => self.address().fmt(f)?,
        }
        if self.shows_prefix { write!(f, "/{}", self.prefix) } else { Ok(()) }
    }
}

/// A number too large for a [`Value`] comes as its digits.
fn whole_number(number: u128) -> Value {
    i128::try_from(number).map_or_else(|_| number.to_string().into(), Value::Int)
}

/// The number of values that so many bits can hold.
fn two_to_the(bits: u32) -> Value {
    1u128.checked_shl(bits).map_or_else(|| "340282366920938463463374607431768211456".into(), whole_number)
}
