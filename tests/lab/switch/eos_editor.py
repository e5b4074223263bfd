"""Configuration mode of EOS. `grammar.py` explains the notation."""

import copy
import re
from ipaddress import IPv4Network
from typing import ClassVar

from datacenter_editor import DatacenterEditor, hashed
from editor import SERVICES
from grammar import IP, Rule, compile_rules
from tree import Node

PORTS = ["Port-Channel", "Ethernet", "Loopback", "Management", "Vlan"]
GRAMMAR = {
    "config": """+aaa root; username WORD = [privilege 0-15] [role WORD] secret [0|sha512] WORD
        username WORD = [privilege 0-15] [role WORD] nopassword; transceiver qsfp default-mode = WORD
        service routing protocols model = multi-agent|ribd; +lldp run; logging buffered = LINE; logging host IP
        hostname = WORD; ip name-server vrf WORD IP; dns domain = WORD; snmp-server contact|location = LINE
        snmp-server community WORD = ro|rw; spanning-tree mode = mstp|rapid-pvst|rstp|none; clock timezone = WORD
        vlan VLANS > vlan; vrf instance WORD > vrf; banner login|motd; interface PORT > if; interface SPAN > if
        default interface PORT; ip access-list WORD > acl; ip routing; ip prefix-list WORD seq 0-65535 = LINE
        ip route NET IP = [1-255]; ntp server WORD = [prefer] [iburst]; route-map WORD permit|deny 0-65535 > route-map
        router bgp|ospf WORD > router; management ssh > mgmt-ssh
        aaa group server tacacs+ WORD > sg-tacacs+; aaa authentication login WORD = LINE""",
    "if": """description = LINE; shutdown; load-interval = 0-600; mtu = 68-9214 ~ 1500; speed = LINE
        switchport access vlan = 1-4094 ~ 1; switchport trunk native vlan = 1-4094 ~ 1
        switchport trunk allowed vlan = all|none ~ all; switchport trunk allowed vlan = [add|remove|except] VLANS ~ all
        switchport mode = access|trunk|dot1q-tunnel ~ access; +switchport; vrf = WORD; ip address NET secondary
        ip address = NET; ipv6 address IP6; ip access-group WORD in|out; channel-group = 1-2000 mode active|passive|on
        +lldp transmit|receive; spanning-tree portfast = [edge|network]; spanning-tree bpduguard = enable|disable""",
    "vlan": "name = WORD; state = active|suspend ~ active; trunk group WORD",
    "acl": "[1-4294967295] permit|deny|remark LINE; 1-4294967295; resequence 1-4294967295 1-4294967295",
    "sg-tacacs+": "server IP",
    "route-map": "description = LINE; match LINE; set WORD = LINE",
    "vrf": "description = LINE",
    "router": """router-id = IP; maximum-paths = LINE; neighbor IP remote-as|description|update-source = LINE
        network LINE; address-family ipv4|ipv6 > router-af""",
    "router-af": "neighbor IP activate; neighbor IP route-map WORD in|out; network LINE",
    "mgmt-ssh": "idle-timeout = 0-86400; ip access-group WORD in",
}


class EosEditor(DatacenterEditor):
    rules: ClassVar = {mode: compile_rules(grammar, PORTS) for mode, grammar in GRAMMAR.items()}
    synonyms: ClassVar = {
        "ip domain-name": "dns domain",
        r"ip name-server (?=\d)": "ip name-server vrf default ",
        r"logging (?=\d+\.)": "logging host ",
        r"(snmp-server community \S+)\s*$": r"\2 ro",
    }
    services: ClassVar = SERVICES | {"tcp": SERVICES["tcp"] | {"22": "ssh", "443": "https"}}
    refusals: ClassVar = {
        "bgp": "% BGP is already running with AS number {}",
        "duplicate": "% Error: Duplicate sequence number",
        "overlap": "% Subnet {network} overlaps with existing subnet of interface {port}",
        "physical": "% Invalid input",
    }

    @property
    def is_editing_list(self) -> bool:
        return bool(self.stack) and self.stack[-1][0] == "acl"

    def leave(self, depth: int) -> None:
        """An access list is edited as a copy, which replaces it only when its mode is left."""
        if self.is_editing_list and depth < len(self.stack):
            (acl,) = self.stack[-1][1]
            self.root.children[acl.text] = acl
        super().leave(depth)

    def spell_addresses(self, entry: str) -> str:
        entry = re.sub(rf"({IP})(/32| 0\.0\.0\.0)", r"host \1", entry)
        return re.sub(rf"({IP}) (0\.[\d.]+)", lambda found: str(IPv4Network(f"{found[1]}/{found[2]}", False)), entry)

    def apply(self, mode: str, parent: Node, rule: Rule, words: list[str], negated: bool) -> list[Node]:
        match words:
            case ["vrf", *name] if mode == "if" and self.changes_vrf(parent, "vrf", name, negated):
                self.forget(parent, ("ip address", "ipv6 address"))
            case ["ip", "access-list", _] if mode == "config" and not negated:
                key = " ".join(words)
                empty = Node(key, (rule.rank, *map(int, re.findall(r"\d+", key))))
                return [copy.deepcopy(parent.children.get(key, empty))]
            case ["resequence", start, step]:
                self.resequence(parent, int(start), int(step))
                return []
            case ["vlan", "1"] if not negated:
                return [Node()]
            case ["username", *start, "secret", plain] | ["username", *start, "secret", "0", plain]:
                words = ["username", *start, "secret sha512", hashed(plain, "6")]
            case ["banner", kind] if not negated:
                self.banner = f"banner {kind}", "EOF", Node(f"banner {kind}", (rule.rank,))
                self.notes.append("Enter TEXT message. Type 'EOF' on its own line to end.")
                return []
        return super().apply(mode, parent, rule, words, negated)

    def add_to_banner(self, text: str) -> None:
        assert self.banner
        key, last_line, node = self.banner
        node.text += text
        if text.strip() == last_line:
            self.root.children[key], self.banner = node, None
