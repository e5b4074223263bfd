"""Random intents for `net_config`, each line written as its platform shows it."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from trees import Tree


@dataclass
class Platform:
    network_os: str
    owns: list[str]
    intent: Callable[[random.Random], Tree]


def leaves(lines: list[str]) -> Tree:
    return {line: {} for line in lines}


def some(rng: random.Random, *choices: str | list[str]) -> Tree:
    """About half of the lines, in their order. Of a list, one."""
    return {it if isinstance(it, str) else rng.choice(it): {} for it in choices if rng.random() < 0.55}


def sections(rng: random.Random, names: list[str], body: Callable[[], Tree]) -> Tree:
    return {name: body() for name in some(rng, *names)}


def prefix_list(rng: random.Random, name: str) -> Tree:
    prefixes = rng.sample(["10.1.0.0/16", "10.2.0.0/16", "10.3.0.0/16 le 24"], rng.randint(0, 3))
    return {f"ip prefix-list {name} seq {5 * at} permit {prefix}": {} for at, prefix in enumerate(prefixes, 1)}


def access_list(rng: random.Random) -> Tree:
    entries = [
        "permit tcp any any eq www",
        "permit udp any any eq ntp",
        "deny ip host 10.0.0.9 any",
        "permit ip any any",
    ]
    entries += ["permit icmp any any", "deny tcp any any eq 8080", "permit tcp 10.0.0.0 0.0.0.255 any eq 22"]
    return {entry: {} for entry in rng.sample(entries, rng.randint(1, len(entries)))}


def ios(rng: random.Random) -> Tree:
    subnets = rng.sample(range(4), 4)

    def port() -> Tree:
        common = some(rng, ["description desk", "description printer  2"], "shutdown", "no cdp enable")
        if rng.random() < 0.3:
            return common | {"no switchport": {}, f"ip address 10.9.{subnets.pop()}.1 255.255.255.0": {}}
        return common | some(
            rng,
            ["switchport access vlan 10", "switchport access vlan 20"],
            ["switchport trunk allowed vlan 10,20", "switchport trunk allowed vlan 10-12,30"],
            ["switchport mode access", "switchport mode trunk"],
            "spanning-tree portfast",
        )

    def loopback() -> Tree:
        return {f"ip address 10.9.{subnets.pop()}.2 255.255.255.0": {}} | some(rng, "ip access-group EDGE in")

    return (
        {f"interface GigabitEthernet1/0/{number}": port() for number in (1, 2)}
        | sections(rng, ["interface Loopback1", "interface Loopback2"], loopback)
        | {f"vlan {number}": some(rng, ["name red", "name blue"]) for number in (10, 20, rng.choice([30, 40]))}
        | sections(rng, ["ip access-list extended EDGE"], lambda: access_list(rng))
        | sections(
            rng, [rng.choice(["router bgp 65001", "router bgp 65002"])], lambda: some(rng, "bgp router-id 1.1.1.1")
        )
        | sections(rng, [f"route-map OUT {rng.choice(['permit', 'deny'])} 10"], lambda: some(rng, "set metric 5"))
        | prefix_list(rng, "OUT")
        | some(
            rng,
            ["ntp server 192.0.2.1", "ntp server 192.0.2.1 prefer"],
            "ntp server 192.0.2.2",
            ["logging buffered 4096", "logging buffered 8192"],
            "no cdp run",
            ["ip route 10.0.0.0 255.0.0.0 192.0.2.1", "ip route 10.0.0.0 255.0.0.0 192.0.2.1 20"],
            ["snmp-server location rack 1", "snmp-server location rack 2"],
        )
    )


def datacenter(rng: random.Random, ports: list[str], loopback: str, host: str, routed: Tree) -> Tree:
    """What NX-OS and EOS write alike. `routed` is what a port that routes may show besides."""
    subnets = rng.sample(range(4), 4)

    def port() -> Tree:
        described = some(rng, ["description desk", "description printer  2"])
        if rng.random() < 0.4:
            return described | {"no switchport": {}, f"ip address 10.9.{subnets.pop()}.1/24": {}} | some(rng, *routed)
        return described | some(
            rng,
            "shutdown",
            ["switchport access vlan 10", "switchport access vlan 20"],
            ["switchport trunk allowed vlan 10,20", "switchport trunk allowed vlan 10-12,30"],
            "switchport mode trunk",
        )

    def addressed() -> Tree:
        return {f"ip address 10.9.{subnets.pop()}.2/24": {}} | some(rng, "ip access-group EDGE in", "shutdown")

    entries = ["remark web", "remark the rest", "permit tcp any any eq www", "permit udp 10.0.0.0/24 any eq ntp"]
    entries += [f"deny ip {host} any", "permit ip any any"]
    return (
        {f"interface {name}": port() for name in ports}
        | sections(rng, [f"interface {loopback}{number}" for number in (1, 2)], addressed)
        | {f"vlan {number}": leaves([rng.choice(["name red", "name blue"])]) for number in (10, rng.choice([20, 30]))}
        | sections(rng, ["ip access-list EDGE"], lambda: leaves(rng.sample(entries, rng.randint(1, 6))))
        | sections(rng, [f"route-map OUT {rng.choice(['permit', 'deny'])} 10"], lambda: some(rng, "set metric 5"))
        | prefix_list(rng, "OUT")
        | some(
            rng,
            ["ip route 10.0.0.0/8 192.0.2.1", "ip route 10.0.0.0/8 192.0.2.1 20"],
            ["snmp-server location rack 1", "snmp-server location rack 2"],
        )
    )


def nxos(rng: random.Random) -> Tree:
    def peer() -> Tree:
        family = sections(rng, ["address-family ipv4 unicast"], lambda: some(rng, "next-hop-self", "route-map OUT out"))
        remote: Tree = {f"remote-as {rng.choice([65010, 65020])}": {}}
        return remote | some(rng, "description uplink") | family

    intent = datacenter(rng, ["Ethernet1/1", "Ethernet1/2"], "loopback", "10.0.0.9/32", {"no shutdown": {}})
    if rng.random() < 0.7:
        bgp = some(rng, "router-id 1.1.1.1") | sections(rng, ["neighbor 192.0.2.1", "neighbor 192.0.2.2"], peer)
        intent |= {"feature bgp": {}, rng.choice(["router bgp 65001", "router bgp 65001", "router bgp 65002"]): bgp}
    servers = ["ntp server 192.0.2.1 use-vrf default", "ntp server 192.0.2.1 prefer use-vrf management"]
    return intent | some(rng, servers, "no cdp enable")


def eos(rng: random.Random) -> Tree:
    def bgp() -> Tree:
        return some(rng, "router-id 1.1.1.1", [f"neighbor 192.0.2.1 remote-as {it}" for it in (65010, 65020)])

    return (
        datacenter(rng, ["Ethernet1", "Ethernet2"], "Loopback", "host 10.0.0.9", {"shutdown": {}})
        | sections(rng, [rng.choice(["router bgp 65001", "router bgp 65002"])], bgp)
        | some(rng, ["ntp server 192.0.2.1", "ntp server 192.0.2.1 prefer"], "no lldp run")
    )


def frr(rng: random.Random) -> Tree:
    def route_map() -> Tree:
        return some(
            rng,
            ["description one", "description two words"],
            "match ip address prefix-list GENERATED",
            ["match tag 7", "match tag 8"],
            ["set local-preference 150", "set local-preference 200"],
            ["set as-path prepend 65001", "set as-path prepend 65001 65001"],
        )

    def bgp() -> Tree:
        peers = list(some(rng, "192.0.2.1", "192.0.2.2"))
        lines = some(rng, ["bgp router-id 1.1.1.1", "bgp router-id 2.2.2.2"], "no bgp ebgp-requires-policy")
        family = some(rng, "network 10.1.0.0/16", "redistribute static")
        for peer in peers:
            lines[f"neighbor {peer} remote-as {rng.choice([65010, 65020])}"] = {}
            lines |= some(rng, f"neighbor {peer} description uplink")
            maps = [f"neighbor {peer} route-map GENERATED-{name} out" for name in "AB"]
            family |= some(rng, maps, f"neighbor {peer} next-hop-self")
        return lines | ({"address-family ipv4 unicast": family} if family else {})

    names = [f"route-map GENERATED-A {rng.choice(['permit', 'deny'])} 10", "route-map GENERATED-B permit 20"]
    return (
        sections(rng, [rng.choice(["router bgp 65001", "router bgp 65001", "router bgp 65002"])], bgp)
        | sections(rng, names, route_map)
        | prefix_list(rng, "GENERATED")
        | some(rng, ["ip route 10.77.0.0/16 Null0", "ip route 10.77.0.0/16 Null0 20"], "ip route 10.77.1.0/24 reject")
    )


DATACENTER = [
    r"^interface (Ethernet(1/)?[12]$|[Ll]oopback)",
    r"^(vlan \d\d|feature bgp|(router|route-map|ntp|snmp-server|no cdp|no lldp) )",
    r"^ip (access-list|prefix-list|route) ",
]
PLATFORMS = [
    Platform(
        "cisco.ios.ios",
        [
            r"^interface (GigabitEthernet1/0/[12]$|Loopback)",
            r"^(vlan|router|route-map|ntp|logging|snmp-server|no cdp) ",
            r"^ip (access-list|prefix-list|route) ",
        ],
        ios,
    ),
    Platform("cisco.nxos.nxos", DATACENTER, nxos),
    Platform("arista.eos.eos", DATACENTER, eos),
    Platform("frr.frr.frr", ["GENERATED", "^router bgp", r"^ip route 10\.77\."], frr),
]
