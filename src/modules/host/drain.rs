//! The `drained` state of `wait_for`: checks whether a port of a Linux host still has active connections.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::target::HostReader;
use crate::contract::Args;
use crate::shell::Script;
use crate::value::{Error, Result};

/// The TCP states, in the order of the kernel's numbers for them, which start at 1.
const TCP_STATES: [&str; 6] = ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

/// Selects the connections that must end before a port counts as drained.
pub(super) struct DrainCheck {
    port: u16,
    local_addresses: Vec<IpAddr>,
    excluded_peers: Vec<IpAddr>,
    /// The kernel's numbers for the TCP states that count as active.
    states: Vec<usize>,
}

impl DrainCheck {
    pub(super) async fn new(args: &Args, port: u16, host: &HostReader) -> Result<Self> {
        let state_number = |name: &String| {
            let unknown = || Error::new(format!("`{name}` is not a TCP state")).suggest(name, TCP_STATES);
            let index = TCP_STATES.iter().position(|known| known == name);
            index.map(|index| index + 1).ok_or_else(|| unknown().at(args.location("active_connection_states")))
        };
        Ok(Self {
            port,
            states: args.texts("active_connection_states").iter().map(state_number).try_collect()?,
            local_addresses: resolve_addresses(&args.texts("host"), host).await?,
            excluded_peers: resolve_addresses(&args.texts("exclude_hosts"), host).await?,
        })
    }

    pub(super) async fn is_drained(&self, host: &HostReader) -> Result<bool> {
        let script = Script::new("cat /proc/net/tcp && { cat /proc/net/tcp6 2>/dev/null || :; }");
        let table = host.probe(&script).await?.into_stdout()?;
        Ok(!String::from_utf8_lossy(&table).lines().any(|row| self.is_active_connection(row) == Some(true)))
    }

    /// Whether a row of `/proc/net/tcp` is an active connection to the port. `None` if the row cannot be parsed.
    fn is_active_connection(&self, row: &str) -> Option<bool> {
        let (_, local, peer, state) = row.split_whitespace().next_tuple()?;
        let (local, peer) = (parse_endpoint(local)?, parse_endpoint(peer)?);
        Some(
            local.port() == self.port
                && self.states.contains(&usize::from_str_radix(state, 16).ok()?)
                && self.local_addresses.iter().any(|address| address.is_unspecified() || *address == local.ip())
                && !self.excluded_peers.contains(&peer.ip()),
        )
    }
}

async fn resolve_addresses(names: &[String], host: &HostReader) -> Result<Vec<IpAddr>> {
    let mut found = Vec::new();
    for name in names {
        if let Ok(address) = name.parse() {
            found.push(address);
            continue;
        }
        let stdout = host.probe(&Script::new(r#"getent -- ahosts "$1""#).args([name])).await?.into_stdout();
        let stdout = stdout.map_err(|_| Error::new(format!("the host cannot find the address of `{name}`")))?;
        found.extend(String::from_utf8_lossy(&stdout).split_whitespace().flat_map(str::parse::<IpAddr>));
    }
    Ok(found)
}

/// Parses an address and port of `/proc/net/tcp`. The kernel prints an address as 32-bit words, which are little-endian
/// on nearly every machine.
fn parse_endpoint(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = hex::decode(address).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let ipv4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let address = ipv4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_active_connections_to_the_port_from_other_peers_count() {
        let local_addresses = vec![[127, 0, 0, 1].into()];
        let excluded_peers = vec![[10, 0, 0, 9].into()];
        let drain = DrainCheck { port: 8080, local_addresses, excluded_peers, states: vec![1] };
        for (row, expected) in [
            ("0: 0100007F:1F90 0200000A:C350 01", Some(true)),
            ("0: 0000000000000000FFFF00000100007F:1F90 0000000000000000FFFF00000200000A:C350 01", Some(true)),
            ("0: 0100007F:1F90 0900000A:C350 01", Some(false)),
            ("0: 0100007F:1F90 00000000:0000 0A", Some(false)),
            ("0: 0100007F:C350 0100007F:1F90 01", Some(false)),
            ("sl local_address rem_address st", None),
        ] {
            assert_eq!(drain.is_active_connection(row), expected, "{row}");
        }
    }
}
