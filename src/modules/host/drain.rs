//! The connections that a port of a Linux host still has.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::target::Reader;
use crate::contract::Args;
use crate::shell::Script;
use crate::value::{Error, Result};

/// In the order of the kernel's numbers, from 1.
const STATES: [&str; 6] = ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

pub struct Drain {
    port: u16,
    own: Vec<IpAddr>,
    excluded: Vec<IpAddr>,
    states: Vec<usize>,
}

impl Drain {
    pub async fn new(args: &Args, port: u16, host: &Reader) -> Result<Self> {
        let number = |name: &String| {
            let unknown = || Error::new(format!("`{name}` is not a TCP state")).suggest(name, STATES);
            let at = STATES.iter().position(|known| known == name);
            at.map(|at| at + 1).ok_or_else(|| unknown().at(args.location("active_connection_states")))
        };
        Ok(Self {
            port,
            states: args.texts("active_connection_states").iter().map(number).try_collect()?,
            own: addresses(&args.texts("host"), host).await?,
            excluded: addresses(&args.texts("exclude_hosts"), host).await?,
        })
    }

    pub async fn is_over(&self, host: &Reader) -> Result<bool> {
        let script = Script::new("cat /proc/net/tcp && { cat /proc/net/tcp6 2>/dev/null || :; }");
        let table = host.probe(&script).await?.into_stdout()?;
        Ok(!String::from_utf8_lossy(&table).lines().any(|row| self.counts(row) == Some(true)))
    }

    fn counts(&self, row: &str) -> Option<bool> {
        let (_, own, peer, state) = row.split_whitespace().next_tuple()?;
        let (own, peer) = (endpoint(own)?, endpoint(peer)?);
        Some(
            own.port() == self.port
                && self.states.contains(&usize::from_str_radix(state, 16).ok()?)
                && self.own.iter().any(|address| address.is_unspecified() || *address == own.ip())
                && !self.excluded.contains(&peer.ip()),
        )
    }
}

async fn addresses(names: &[String], host: &Reader) -> Result<Vec<IpAddr>> {
    let mut found = Vec::new();
    for name in names {
        if let Ok(address) = name.parse() {
            found.push(address);
            continue;
        }
        let listed = host.probe(&Script::new(r#"getent -- ahosts "$1""#).args([name])).await?.into_stdout();
        let listed = listed.map_err(|_| Error::new(format!("the host cannot find the address of `{name}`")))?;
        found.extend(String::from_utf8_lossy(&listed).split_whitespace().flat_map(str::parse::<IpAddr>));
    }
    Ok(found)
}

/// The kernel prints an address as 32-bit words, which are little-endian on nearly every machine.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = hex::decode(address).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let short = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let address = short.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_active_connections_to_the_port_from_other_peers_count() {
        let (own, excluded) = (vec![[127, 0, 0, 1].into()], vec![[10, 0, 0, 9].into()]);
        let drain = Drain { port: 8080, own, excluded, states: vec![1] };
        for (row, expected) in [
            ("0: 0100007F:1F90 0200000A:C350 01", Some(true)),
            ("0: 0000000000000000FFFF00000100007F:1F90 0000000000000000FFFF00000200000A:C350 01", Some(true)),
            ("0: 0100007F:1F90 0900000A:C350 01", Some(false)),
            ("0: 0100007F:1F90 00000000:0000 0A", Some(false)),
            ("0: 0100007F:C350 0100007F:1F90 01", Some(false)),
            ("sl local_address rem_address st", None),
        ] {
            assert_eq!(drain.counts(row), expected, "{row}");
        }
    }
}
