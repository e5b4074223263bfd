"""The commands that IOS-XE takes, and its parser of abbreviated lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# One command a line, in the order of the running configuration. `a|b` is a choice, `[a]` is optional, `1-9` and
# capitals are arguments. The words before `=` name the setting: a second value replaces the first.
# `~ x`: x is the default, which is not shown. `+`: on by default, so only the `no` form is shown. `> m`: opens mode m.
ENTRIES = "[1-2147483647] permit|deny LINE; [1-2147483647] remark = LINE; 1-2147483647"
GRAMMAR = {
    "config": """version = WORD; +service pad; service timestamps debug|log = LINE; service password-encryption
        hostname = WORD; vrf definition WORD > vrf; logging buffered = LINE; +logging console; enable secret = LINE
        aaa new-model; aaa authentication|authorization|accounting WORD WORD = LINE; clock timezone = LINE; ip routing
        aaa group server tacacs+ WORD > sg-tacacs+; aaa group server radius WORD > sg-radius
        ip name-server = LINE; +ip domain lookup; ip domain name = WORD; ip dhcp snooping; vtp domain = WORD
        vtp mode = client|server|transparent|off; spanning-tree mode = mst|pvst|rapid-pvst
        spanning-tree vlan VLANS priority = 0-61440 ~ 32768; archive > archive; errdisable recovery cause WORD
        username WORD = [privilege 0-15] [view WORD] [nopassword] [secret|password LINE]; vlan VLANS > vlan
        lldp run; +cdp run; interface PORT > if; interface range LINE > if-range; default interface PORT
        router ospf|bgp 1-4294967295 > router; ip default-gateway = IP; +ip http server|secure-server
        ip route [vrf WORD] IP IP [PORT] [IP] = [1-255] [tag 1-4294967295] [permanent] [name WORD] [track 1-1000]
        ip ssh version = 1-2; ip ssh time-out = 1-120 ~ 120; ip ssh pubkey-chain > ssh-pubkey
        ip access-list standard WORD > std-nacl; ip access-list extended WORD > ext-nacl
        ip access-list resequence WORD 1-2147483647 1-2147483647
        access-list 1-199 = LINE; ip prefix-list WORD seq 1-4294967294 = LINE
        logging trap = WORD ~ informational; logging source-interface = PORT; logging host IP = [LINE]
        ipv6 unicast-routing; ipv6 route IP6 [PORT] [IP6] = [1-254] [tag 1-4294967295] [name WORD]
        route-map WORD permit|deny 0-65535 > route-map; snmp-server community WORD = [RO|RW] [WORD]
        snmp-server location|contact = LINE; snmp-server host IP = LINE; banner exec|incoming|login|motd = LINE
        line con|vty 0-97 [0-97] > line; ntp source = PORT; ntp server WORD = [prefer]""",
    "if": """description = LINE; +switchport; switchport access vlan = 1-4094 ~ 1
        switchport trunk native vlan = 1-4094 ~ 1; switchport trunk allowed vlan = all|none ~ all
        switchport trunk allowed vlan = [add|remove|except] VLANS
        switchport mode = dynamic auto|desirable ~ dynamic auto
        switchport mode = access|trunk; switchport nonegotiate; switchport voice vlan = 1-4094
        switchport port-security maximum = 1-4097 ~ 1; switchport port-security; mtu = 1500-9198 ~ 1500
        vrf forwarding = WORD; ip address IP IP secondary; ip address = IP IP; ip address = dhcp; ip helper-address IP
        +ip redirects|unreachables|proxy-arp; ip access-group WORD in|out; ip ospf cost = 1-65535; shutdown
        load-interval = 30-600 ~ 300; speed = 10|100|1000|auto ~ auto; duplex = full|half|auto ~ auto; ipv6 address IP6
        ipv6 enable; +cdp enable; +autostate
        channel-group = 1-128 mode active|passive|on; storm-control broadcast level = LINE
        spanning-tree portfast = [trunk|disable]; spanning-tree bpduguard = enable|disable; ip dhcp snooping trust""",
    "vlan": "name = LINE; state = active|suspend ~ active; mtu = 576-18190 ~ 1500; remote-span; shutdown",
    "line": """access-class WORD in|out; exec-timeout = 0-35791 [0-2147483] ~ 10 0; logging synchronous; login = [local]
        length = 0-512 ~ 24; transport input|output = LINE""",
    "router": """router-id = IP; bgp router-id = IP; bgp log-neighbor-changes; passive-interface PORT; network LINE
        redistribute WORD = [LINE]; neighbor IP remote-as|description|update-source = LINE
        address-family ipv4|ipv6 > router-af""",
    "router-af": """network LINE; neighbor IP activate|next-hop-self; neighbor IP route-map WORD in|out
        maximum-paths = 1-32""",
    "archive": "path = WORD; maximum = 1-14 ~ 10; write-memory; time-period = 1-525600",
    "route-map": "description = LINE; match LINE; set WORD = LINE",
    "vrf": "description = LINE; rd = WORD",
    "ssh-pubkey": "username WORD > ssh-pubkey-user",
    "ssh-pubkey-user": "key-hash LINE",
    "sg-tacacs+": "server IP; server name WORD",
    "sg-radius": "server IP; server name WORD",
    "std-nacl": ENTRIES,
    "ext-nacl": ENTRIES,
}
PORT_KINDS = ["Loopback", "Port-channel", "Tunnel", "GigabitEthernet", "TenGigabitEthernet", "Vlan"]
IP = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)"
ARGUMENTS = {
    "WORD": r"\S+",
    "LINE": r".*\S",
    "IP": IP,
    "NET": rf"{IP}/(3[0-2]|[12]?\d)",
    "SPAN": r"[A-Za-z-]+ ?[\d/]+-\d+",
    "IP6": r"[\da-fA-F]*:[\da-fA-F:]+(/\d+)?",
    "VLANS": r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*",
    "PORT": r"([A-Za-z-]+) ?(\d+(?:/\d+)*)",
}


class Refused(Exception):
    """The device's answer to a line that it does not take. With `column`, a caret is shown under that place."""

    def __init__(self, text: str = "% Invalid input detected at '^' marker.\n", column: int | None = None) -> None:
        self.text, self.column = text, column


@dataclass(frozen=True)
class Rule:
    rank: int
    tokens: tuple[str, ...]
    key_length: int
    default: str
    default_on: bool
    opens: str
    ports: tuple[str, ...]


def compile_rules(grammar: str, ports: Sequence[str] = PORT_KINDS) -> list[Rule]:
    def variants(text: str) -> list[str]:
        if option := re.search(r"\[(.*?)\]", text):
            return [v for part in ("", option[1]) for v in variants(text.replace(option[0], part, 1))]
        return [text]

    rules = []
    for rank, entry in enumerate(re.split(r"[;\n]", grammar)):
        entry, _, opens = entry.strip().partition(" > ")
        entry, _, default = entry.partition(" ~ ")
        for text in variants(entry.lstrip("+")):
            tokens, key = tuple(text.replace("=", "").split()), text.partition("=")[0].split()
            rules.append(Rule(rank, tokens, len(key), default, entry.startswith("+"), opens, tuple(ports)))
    return rules


def readings(token: str, rest: str, ports: Sequence[str] = PORT_KINDS) -> list[tuple[str, int, bool]]:
    """What the start of `rest` can mean as `token`: its full spelling, its length, whether it is a keyword."""
    typed = rest.split()[0]
    if token in ARGUMENTS:
        found = re.match(rf"(?:{ARGUMENTS[token]})(?!\S)", rest)
        if found and token == "PORT":
            kinds = [kind for kind in ports if kind.lower().startswith(found[1].lower())]
            return [(kinds[0] + found[2], found.end(), False)] if len(kinds) == 1 else []
        return [(found[0].upper() if token == "IP6" else found[0], found.end(), False)] if found else []
    if token[0].isdigit() and "-" in token:
        low, high = map(int, token.split("-"))
        return [(str(int(typed)), len(typed), False)] if typed.isdecimal() and low <= int(typed) <= high else []
    return [(word, len(typed), True) for word in token.split("|") if word.lower().startswith(typed.lower())]


def parse(rules: list[Rule], line: str, start: int = 0, negated: bool = False) -> tuple[Rule, list[str]]:
    """Finds the rule for a line whose keywords may be abbreviated, and spells its words out."""
    live: list[tuple[Rule, list[str], str]] = [(rule, [], line[start:].strip()) for rule in rules]
    while True:
        for rule, words, rest in live:
            if not rest and len(words) >= (rule.key_length if negated else len(rule.tokens)):
                return rule, words
        steps = [
            (rule, words, rest, *reading)
            for rule, words, rest in live
            if rest and len(words) < len(rule.tokens)
            for reading in readings(rule.tokens[len(words)], rest, rule.ports)
        ]
        if not steps:
            left = min(len(rest) for _, _, rest in live)
            raise Refused(column=len(line.rstrip()) - left) if left else Refused("% Incomplete command.\n")
        if keywords := [step for step in steps if step[5]]:
            steps = [step for step in keywords if len(step[3]) == step[4]] or keywords
            if len({step[3] for step in steps}) > 1:
                raise Refused(f'% Ambiguous command:  "{line.strip()}"')
        live = [(rule, [*words, word], rest[size:].lstrip()) for rule, words, rest, word, size, _ in steps]


RULES = {mode: compile_rules(grammar) for mode, grammar in GRAMMAR.items()}
RULES["if-range"] = RULES["if"]
