//! IP addresses and networks, for the filters and tests of `ansible.utils`.

pub(super) mod arithmetic;
pub(super) mod mac;
pub(super) mod queries;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::value::Value;

/// The qualified names of a filter, which moved from Ansible itself to `ansible.netcommon`, and then to
/// `ansible.utils`.
macro_rules! names {
    ($name:literal) => {
        &[concat!("ansible.utils.", $name), concat!("ansible.netcommon.", $name)]
    };
}
use names;

pub(crate) const LOOPBACK: &str = "127.0.0.0/8 ::1";
pub(crate) const MULTICAST: &str = "224.0.0.0/4 ff00::/8";
/// The ranges of carrier-grade NAT and of 6to4. The filters count both as private, and the Jinja tests do not.
pub(crate) const CARRIER_GRADE_NAT: &str = "100.64.0.0/10";
pub(crate) const SIX_TO_FOUR: &str = "2002::/16";
pub(crate) const IPV4_MAPPED: &str = "::ffff:0:0/96";
/// The ranges that IANA's registries of special addresses list as not reachable from the internet.
const NOT_GLOBAL: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";
/// The addresses inside [`NOT_GLOBAL`] that are reachable nevertheless.
const GLOBAL_EXCEPTIONS: &str =
    "192.0.0.9 192.0.0.10 2001:1::1 2001:1::2 2001:3::/32 2001:4:112::/48 2001:20::/28 2001:30::/28";

/// An address with the length of its network's prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ip {
    pub number: u128,
    pub prefix: u32,
    pub is_v6: bool,
    /// Whether the address is written with its prefix length.
    pub shows_prefix: bool,
}

impl Ip {
    /// Parses an address, which may be followed by a slash and a prefix length, a netmask or a host mask.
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

    /// Like [`Ip::parse`], but the address may also be a number. A number that fits in 32 bits is IPv4, unless
    /// `prefers_v6` is set.
    pub fn from_value(value: &Value, prefers_v6: bool) -> Option<Self> {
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
    fn with_number(self, number: u128) -> Self {
        Self { number, shows_prefix: false, ..self }
    }

    fn as_cidr(self) -> Self {
        Self { shows_prefix: true, ..self }
    }

    /// The host mask, which is the size of the network minus one. The size itself may not fit in a `u128`.
    fn hostmask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.bits() + self.prefix).unwrap_or(0)
    }

    fn max_number(self) -> u128 {
        u128::MAX >> (128 - self.bits())
    }

    pub fn first(self) -> u128 {
        self.number & !self.hostmask()
    }

    fn last(self) -> u128 {
        self.number | self.hostmask()
    }

    fn network(self) -> Self {
        self.with_number(self.first()).as_cidr()
    }

    /// The first and last addresses that hosts can use. A point-to-point link has only two addresses, and both are
    /// usable.
    fn usable_range(self) -> Option<(u128, u128)> {
        match self.hostmask() {
            0 => None,
            1 => Some((self.first(), self.last())),
            _ => Some((self.first() + 1, self.last() - 1)),
        }
    }

    /// The address that is `offset` after this one, if it is usable.
    fn usable_after(self, offset: i128) -> Option<Self> {
        let ((first, last), number) = self.usable_range().zip(self.number.checked_add_signed(offset))?;
        (first..=last).contains(&number).then_some(self.with_number(number))
    }

    /// The address at `index` in the network. A negative index counts from the end.
    fn nth(self, index: i128) -> Option<Self> {
        let number =
            if index < 0 { self.last().checked_add_signed(index + 1) } else { self.first().checked_add_signed(index) };
        number.filter(|number| (self.first()..=self.last()).contains(number)).map(|number| self.with_number(number))
    }

    pub fn contains(self, other: Self) -> bool {
        self.is_v6 == other.is_v6 && self.first() <= other.first() && other.last() <= self.last()
    }

    /// Whether the address is in one of `networks`, which are separated by spaces.
    pub fn is_in(self, networks: &str) -> bool {
        let alone = Self { prefix: self.bits(), ..self };
        networks.split_whitespace().filter_map(Self::parse).any(|network| network.contains(alone))
    }

    pub fn is_private(self) -> bool {
        self.is_in(NOT_GLOBAL) && !self.is_in(GLOBAL_EXCEPTIONS)
    }

    /// The prefix length, if the address is a netmask.
    pub fn as_netmask(self) -> Option<u32> {
        self.with_number(self.number ^ self.max_number()).as_hostmask()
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

/// Converts a number to a [`Value`]. A number that is too large for an integer value becomes text.
fn integer_value(number: u128) -> Value {
    i128::try_from(number).map_or_else(|_| number.to_string().into(), Value::Int)
}

/// 2 to the power of `bits`.
fn power_of_two(bits: u32) -> Value {
    1u128.checked_shl(bits).map_or_else(|| "340282366920938463463374607431768211456".into(), integer_value)
}
