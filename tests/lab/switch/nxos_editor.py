"""Configuration mode of NX-OS on a Nexus 9000. `grammar.py` explains the notation."""

import re
from typing import ClassVar

from datacenter_editor import DatacenterEditor, hashed
from editor import SERVICES
from grammar import IP, Refused, Rule, compile_rules
from tree import Node

PORTS = ["Vlan", "port-channel", "Ethernet", "mgmt", "loopback"]
GRAMMAR = {
    "config": """version = LINE; hostname = WORD; feature WORD; +password strength-check
        username WORD = password [0|5] WORD [role WORD]; banner motd|exec = LINE; +ip domain-lookup
        ip domain-name = WORD; ip name-server = LINE; +system default switchport; system default switchport shutdown
        ip access-list WORD > acl; snmp-server contact|location = LINE; snmp-server community WORD group = WORD
        ntp server WORD = [prefer] use-vrf WORD; +cdp enable; ip route NET IP = [1-255]; vlan VLANS > vlan
        spanning-tree mode = mst|rapid-pvst ~ rapid-pvst; ip prefix-list WORD seq 1-4294967294 = LINE
        route-map WORD permit|deny 0-65535 > route-map; vrf context WORD > vrf; interface PORT > if
        interface SPAN > if; default interface PORT; line console|vty > line; boot nxos = WORD
        router bgp|ospf WORD > router; logging server IP = [LINE]; +logging console
        aaa group server tacacs+ WORD > tacacs+; aaa authentication login WORD = LINE
        resequence ip access-list WORD 1-4294967295 1-4294967295""",
    "tacacs+": "server IP",
    "if": """description = LINE; switchport; switchport mode = access|trunk|dot1q-tunnel ~ access
        switchport access vlan = 1-4094 ~ 1; switchport trunk native vlan = 1-4094 ~ 1
        switchport trunk allowed vlan = all|none ~ all; switchport trunk allowed vlan = [add|remove|except] VLANS ~ all
        +cdp enable; spanning-tree port type = edge|network|normal [trunk]; mtu = 576-9216 ~ 1500
        speed = 100|1000|10000|auto ~ auto; duplex = full|half|auto ~ auto; ip access-group WORD in|out
        vrf member = WORD; +ip redirects; ip address NET secondary; ip address = NET; ip forward; ipv6 address IP6
        channel-group = 1-4096 [mode active|passive]; shutdown""",
    "vlan": "name = WORD; state = active|suspend ~ active; shutdown; mode = ce ~ ce; vn-segment = 1-16777214",
    "acl": "[1-4294967295] permit|deny|remark LINE; 1-4294967295",
    "line": "exec-timeout = 0-525600 ~ 30; access-class WORD in|out",
    "route-map": "description = LINE; match LINE; set WORD = LINE",
    "vrf": "description = LINE; ip route NET IP = [1-255]",
    "router": """router-id = IP; log-neighbor-changes; address-family ipv4|ipv6 unicast > router-af
        neighbor IP > router-neighbor""",
    "router-af": "network NET; maximum-paths = 1-64",
    "router-neighbor": """remote-as = WORD; description = LINE; update-source = PORT
        address-family ipv4|ipv6 unicast > router-neighbor-af""",
    "router-neighbor-af": "route-map WORD in|out; next-hop-self; send-community",
}
FEATURES = {"interface Vlan": "interface-vlan", "router bgp": "bgp", "router ospf": "ospf"}


def switches_by_default(config: Node, port: Node) -> bool:
    return bool(re.search("Ethernet|port-channel", port.text)) and "system default switchport" not in config.children


def is_switched(config: Node, port: Node) -> bool:
    shown = port.children.get("switchport")
    return shown.text == "switchport" if shown else switches_by_default(config, port)


def is_shut_by_default(config: Node, port: Node) -> bool:
    if "Ethernet" not in port.text:
        return "Vlan" in port.text
    return not is_switched(config, port) or "system default switchport shutdown" in config.children


def is_shut(config: Node, port: Node) -> bool:
    shown = port.children.get("shutdown")
    return shown.text == "shutdown" if shown else is_shut_by_default(config, port)


class NxosEditor(DatacenterEditor):
    rules: ClassVar = {mode: compile_rules(grammar, PORTS) for mode, grammar in GRAMMAR.items()}
    synonyms: ClassVar = {
        "switchname": "hostname",
        r"(ntp server \S+(?: prefer)?)\s*$": r"\2 use-vrf default",
        r"(snmp-server community \S+)(?: ro)?\s*$": r"\2 group network-operator",
        r"(snmp-server community \S+) rw\s*$": r"\2 group network-admin",
    }
    services = SERVICES
    has_default = False
    refusals: ClassVar = {
        "bgp": "BGP is already running; AS is {}",
        "duplicate": "ERROR: Duplicate sequence number",
        "overlap": "% IP address is configured/overlaps with {port}",
        "physical": "Invalid range at '^' marker.",
    }

    def spell_addresses(self, entry: str) -> str:
        return re.sub(rf"host ({IP})", r"\1/32", entry)

    def apply(self, mode: str, parent: Node, rule: Rule, words: list[str], negated: bool) -> list[Node]:
        for start, feature in FEATURES.items():
            if " ".join(words).startswith(start) and f"feature {feature}" not in self.root.children:
                raise Refused(column=len(words[0]) + 1)
        match words:
            case ["switchport" | "shutdown" as key] if mode == "if":
                if key == "switchport" and is_switched(self.root, parent) == negated:
                    self.forget(parent, ("switchport", "spanning-tree", "ip", "vrf", "shutdown"))
                by_default = switches_by_default if key == "switchport" else is_shut_by_default
                parent.children.pop(key, None)
                if by_default(self.root, parent) == negated:
                    parent.children[key] = Node("no " * negated + key, (rule.rank,))
                return []
            case ["switchport", *_] if not is_switched(self.root, parent):
                raise Refused(column=len("switchport "))
            case ["ip" | "ipv6" | "vrf", *_] if mode == "if" and is_switched(self.root, parent):
                raise Refused(column=len(words[0]) + 1)
            case ["resequence", _, _, name, start, step]:
                self.resequence(parent.children.get(f"ip access-list {name}", Node()), int(start), int(step))
                return []
            case ["vrf", "member", *name] if self.changes_vrf(parent, "vrf member", name, negated):
                self.forget(parent, "ip")
                self.notes.append(f"Warning: Deleted all L3 config on {parent.text}")
            case ["vlan", "1"] if negated:
                raise Refused("ERROR: Default VLAN cannot be deleted")
            case ["username", name, "password", *rest] if rest and rest[0] != "5":
                plain, *role = rest[rest[0] == "0" :]
                stored = hashed(plain, "5")
                words = ["username", name, "password 5", f"{stored} ", *(role or ["role network-operator"])]
            case ["banner", kind, text] if not negated:
                self.banner = f"banner {kind}", text[0], Node(f"banner {kind} {text[0]}", (rule.rank,))
                self.add_to_banner(text[1:])
                self.notes += [f"Enter TEXT message. End with the character '{text[0]}'."] * bool(self.banner)
                return []
        return super().apply(mode, parent, rule, words, negated)

    def add_to_banner(self, text: str) -> None:
        assert self.banner
        key, delimiter, node = self.banner
        node.text += "".join(text.partition(delimiter)[:2])
        if delimiter in text:
            self.root.children[key], self.banner = node, None
