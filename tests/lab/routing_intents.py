"""Random BGP, OSPF and routing policy for FRR, as lines that can be typed on a blank router.

A configuration is made of named parts, each with a seed of its own. An intent gives some parts another seed, so that
it differs from the start as a real change does, and a failure can be narrowed down to the parts that cause it.
"""

import random
from dataclasses import dataclass, field

from intents import leaves, sections, some
from trees import Tree

OWNS = [
    r"^router (bgp \d+|ospf)( vrf red)?$",
    r"^(vrf red|interface eth[12])$",
    r"^(route-map|ip(v6)? prefix-list|bgp as-path access-list|bgp community-list \w+) (IN|OUT)\b",
    r"^ip(v6)? route (10\.77\.|2001:db8:77:)",
]
# What no intent owns. Each of these lines starts like one that is owned.
UNOWNED: Tree = {
    "ip route 10.78.0.0/16 Null0": {},
    "ip prefix-list INNER seq 5 permit 10.1.0.0/16": {},
    "bgp as-path access-list INNER seq 5 permit _65010_": {},
    "bgp community-list standard INNER seq 5 permit 65001:1": {},
    "route-map INNER permit 10": leaves(["set metric 5"]),
    "interface eth10": leaves(["description kept", "ip ospf cost 5"]),
    "router ospf vrf kept": leaves(["ospf router-id 9.9.9.9"]),
    "router bgp 65001 vrf kept": leaves(["neighbor 192.0.2.1 remote-as 65010"]),
}
NAMES = ["IN", "OUT"]
GROUPS = ["EDGE", "EDGE2"]
PEERS = ["192.0.2.1", "192.0.2.10", "192.0.2.2", "2001:db8::1"]
EXTERNAL = ["65010", "65020", "external"]


@dataclass
class Parts:
    seed: str
    changed: frozenset[str] = frozenset()
    names: set[str] = field(default_factory=set)

    def rng(self, name: str) -> random.Random:
        self.names.add(name)
        return random.Random(f"{self.seed} {name} {name in self.changed}")


def either(start: str, *ends: object) -> list[str]:
    return [f"{start} {end}".rstrip() for end in ends]


def numbered(rng: random.Random, name: str, entries: list[str]) -> Tree:
    chosen = rng.sample(entries, rng.randint(0, len(entries)))
    numbers = sorted(rng.sample(range(5, 30, 5), len(chosen)))
    return {f"{name} seq {number} {entry}": {} for number, entry in zip(numbers, chosen, strict=True)}


def route_map_entry(rng: random.Random, name: str, number: int) -> Tree:
    body = some(
        rng,
        either("description", "one", "two words"),
        either("match ip address prefix-list", *NAMES),
        either("match as-path", *NAMES),
        either("match community", "IN", "IN exact-match", "OUT"),
        either("set local-preference", 150, 200),
        either("set community", "65001:1", "65001:1 additive", "65001:1 65001:2"),
        either("set as-path prepend", "65001", "65001 65001"),
    )
    return sections(rng, [f"route-map {name} {rng.choice(['permit', 'permit', 'deny'])} {number}"], lambda: body)


def policy(parts: Parts) -> Tree:
    lists = {
        "ip prefix-list": [*either("permit 10.1.0.0/16", "", "le 24"), "deny 10.1.0.0/16", "permit 0.0.0.0/0"],
        "ipv6 prefix-list": either("permit 2001:db8::/32", "", "le 48"),
        "bgp as-path access-list": ["permit _65010_", "deny _65020$", "permit ^$", "permit .*"],
        "bgp community-list standard": [*either("permit 65001:1", "", "65001:2"), "deny 65001:3"],
    }
    tree: Tree = {}
    for name in NAMES:
        for kind, entries in lists.items():
            tree |= numbered(parts.rng(f"{kind} {name}"), f"{kind} {name}", entries)
        for number in (10, 100):
            tree |= route_map_entry(parts.rng(f"route-map {name} {number}"), name, number)
    return tree


def static_routes(rng: random.Random) -> Tree:
    return some(
        rng,
        either("ip route 10.77.0.0/16", "Null0", "Null0 20", "reject", "192.0.2.9"),
        either("ip route 10.77.1.0/24 192.0.2.8", "", 20),
        either("ip route 10.77.1.0/24 192.0.2.9", "", 20, "tag 5 30"),
        either("ipv6 route 2001:db8:77::/48", "blackhole", "2001:db8::9"),
    )


def neighbors(parts: Parts, instance: str, peers: list[str]) -> dict[str, list[str]]:
    """Each group and peer, with the words that create it. FRR does not mix internal and external peers in a group."""
    made: dict[str, list[str]] = {}
    for group in GROUPS:
        rng = parts.rng(f"{instance} {group}")
        if rng.random() < 0.7:
            made[group] = ["peer-group", *some(rng, either("remote-as", *EXTERNAL))]
    for peer in peers:
        rng = parts.rng(f"{instance} {peer}")
        group = rng.choice([*GROUPS, "none"])
        if rng.random() < 0.2:
            continue
        if group not in made:
            made[peer] = [f"remote-as {rng.choice([*EXTERNAL, 'internal'])}"]
        elif len(made[group]) > 1:
            made[peer] = [f"peer-group {group}"]
        else:
            made[peer] = [f"remote-as {rng.choice(EXTERNAL)}", f"peer-group {group}"]
    return made


def session(rng: random.Random, is_internal: bool) -> Tree:
    return some(
        rng,
        either("description", "uplink", "uplink two"),
        either("password", "first-Secret", "second-Secret"),
        either("timers", "3 9", "10 30"),
        either("timers connect", 7, 20),
        either("update-source", "lo", "10.9.1.1"),
    ) | ({} if is_internal else some(rng, either("ebgp-multihop", 2, 5)))


def bindings(rng: random.Random, is_internal: bool) -> Tree:
    return some(
        rng,
        either("route-map", "IN in", "OUT in"),
        either("route-map", "IN out", "OUT out"),
        either("prefix-list", "IN in", "OUT in") + either("filter-list", "IN in", "OUT out"),
        ["next-hop-self", "soft-reconfiguration inbound", *either("default-originate", "", "route-map OUT")],
        either("maximum-prefix", 100, "100 warning-only", 200),
    ) | (some(rng, "route-reflector-client") if is_internal else {})


def address_family(parts: Parts, name: str, network: str, made: dict[str, list[str]]) -> Tree:
    tree = some(
        parts.rng(name),
        either(f"network {network}", "", "route-map OUT"),
        either("redistribute static", "", "metric 5", "route-map OUT"),
        "redistribute connected",
        either("maximum-paths", 2, 4),
    )
    for peer, words in made.items():
        rng = parts.rng(f"{name} {peer}")
        if rng.random() < 0.5:
            settings = bindings(rng, "remote-as internal" in words)
            tree |= leaves(either(f"neighbor {peer}", "activate", *settings))
        elif rng.random() < 0.3:
            tree[f"no neighbor {peer} activate"] = {}
    return tree


def bgp(parts: Parts, vrf: str, peers: list[str]) -> Tree:
    name = f"bgp{vrf}"
    rng = parts.rng(f"{name} instance")
    number = rng.choice([65001, 65001, 65001, 65002])
    if rng.random() < (0.4 if vrf else 0.1):
        return {}
    tree = some(
        parts.rng(f"{name} settings"),
        either("bgp router-id", "1.1.1.1", "2.2.2.2"),
        ["no bgp ebgp-requires-policy", "no bgp default ipv4-unicast", "bgp log-neighbor-changes"],
        either("timers bgp", "10 30", "20 60"),
    )
    made = neighbors(parts, name, peers)
    for peer, words in made.items():
        settings = session(parts.rng(f"{name} {peer} session"), "remote-as internal" in words)
        tree |= leaves(either(f"neighbor {peer}", *words, *settings))
    for family, network in {"ipv4": "10.1.0.0/16", "ipv6": "2001:db8:1::/48"}.items():
        tree[f"address-family {family} unicast"] = address_family(parts, f"{name} {family}", network, made)
    return {f"router bgp {number}{vrf}": tree}


def ospf(parts: Parts) -> Tree:
    # FRR takes either `network` lines or areas on interfaces, and never both.
    has_networks = parts.rng("ospf style").random() < 0.5
    router = some(
        parts.rng("ospf settings"),
        either("ospf router-id", "1.1.1.1", "2.2.2.2"),
        either("auto-cost reference-bandwidth", 1000, 10000),
        either("redistribute static", "", "metric 5", "metric-type 1 route-map OUT"),
        either("default-information originate", "", "always", "always metric 3"),
    ) | some(
        parts.rng("ospf areas"),
        either("area 1", "stub", "stub no-summary", "nssa"),
        either("area 2 range 10.2.0.0/16", "", "cost 4", "not-advertise"),
        either("area 0 authentication", "", "message-digest"),
    )
    tree: Tree = {}
    for number in (1, 2):
        rng = parts.rng(f"eth{number} area")
        areas = either("area", 0, 1, 2)
        if has_networks:
            router |= some(rng, either(f"network 10.9.{number}.0/24", *areas))
        tree[f"interface eth{number}"] = some(
            parts.rng(f"eth{number}"),
            either("description", "core", "core two"),
            either("ip address", f"10.9.{number}.1/24", f"10.9.{number}.2/24"),
            either("ip ospf cost", 5, 50),
            either("ip ospf hello-interval", 1, 3),
            either("ip ospf network", "point-to-point", "non-broadcast"),
            either("ip ospf message-digest-key", "1 md5 first-Key", "1 md5 second-Key", "2 md5 first-Key"),
            "ip ospf passive",
        ) | ({} if has_networks else some(rng, either("ip ospf", *areas)))
    return tree | ({"router ospf": router} if parts.rng("ospf instance").random() < 0.8 else {})


def routing(parts: Parts) -> Tree:
    return (
        policy(parts)
        | static_routes(parts.rng("routes"))
        | {"vrf red": static_routes(parts.rng("routes vrf red"))}
        | bgp(parts, "", PEERS)
        | bgp(parts, " vrf red", PEERS[:2])
        | ospf(parts)
    )
