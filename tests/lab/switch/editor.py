"""Configuration mode: what each line does to the tree."""

import base64
import hashlib
import re
import secrets
import textwrap
from collections.abc import Iterable
from ipaddress import IPv4Interface
from typing import ClassVar

from grammar import IP, PORT_KINDS, RULES, Refused, Rule, parse
from tree import Node

SYNONYMS = {
    r"ip domain-(?=name|lookup)": "ip domain ",
    r"logging (?=\d+\.)": "logging host ",
    r"line con\w+": "line con",
}
BUILT_IN_VLANS = {
    1: "default",
    1002: "fddi-default",
    1003: "token-ring-default",
    1004: "fddinet-default",
    1005: "trnet-default",
}
SERVICES = {
    "tcp": {"21": "ftp", "23": "telnet", "25": "smtp", "49": "tacacs", "53": "domain", "80": "www", "179": "bgp"},
    "udp": {"53": "domain", "67": "bootps", "69": "tftp", "123": "ntp", "161": "snmp", "514": "syslog"},
}
# The settings whose `no` form turns them off, which is not their default, and how that is shown.
TURNED_OFF = {
    "logging trap": "no logging trap",
    "login": "no login",
    "transport input": "transport input none",
    "transport output": "transport output none",
}
ENDPOINT = rf"(any|host {IP}|{IP} {IP})( (eq|neq|gt|lt) \S+| range \S+ \S+)?"
ENTRY = {"std-nacl": rf"(any|{IP}( {IP})?)( log)?", "ext-nacl": rf"\w+ {ENDPOINT} {ENDPOINT}( [a-z][\w -]*)?"}


def vlan_set(text: str) -> set[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", text.replace("all", "1-4094"))
    return {vlan for low, high in spans for vlan in range(int(low), int(high or low) + 1)}


def vlan_list(vlans: set[int]) -> list[str]:
    starts, ends = (sorted(vlan for vlan in vlans if vlan + step not in vlans) for step in (-1, 1))
    return [
        str(low) if low == high else f"{low}{',' if high == low + 1 else '-'}{high}"
        for low, high in zip(starts, ends, strict=False)
    ]


def edited_vlans(present: str, how: str, ids: str) -> set[int]:
    now, given = vlan_set(present if present == "all" else present.replace("allowed", "")), vlan_set(ids)
    return {"": given, "add": now | given, "remove": now - given, "except": vlan_set("all") - given}[how]


def stored_secret(kind: str, value: str) -> str:
    """`secret x` is kept as a type 9 hash with a new salt each time; a hash that is given is kept as it is."""
    if re.match(r"[5789] \S+$", value):
        return f"{kind} {value}"
    plain, salt = value.removeprefix("0 "), secrets.token_hex(7)
    if kind == "password":
        return f"password 0 {plain}"
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    digest = base64.b64encode(hashlib.scrypt(plain.encode(), salt=salt.encode(), n=16384, r=1, p=1, dklen=32)).decode()
    return f"secret 9 $9${salt}$" + digest.translate(
        str.maketrans(letters + "0123456789+/", "./0123456789" + letters, "=")
    )


class Editor:
    """One visit to configuration mode. While `booting`, physical ports can be created."""

    rules: ClassVar = RULES
    synonyms: ClassVar = SYNONYMS
    # Whether `default` may stand before any command.
    has_default: ClassVar = True

    def __init__(self, root: Node, booting: bool = False) -> None:
        self.root, self.booting = root, booting
        self.stack: list[tuple[str, list[Node]]] = [("config", [root])]
        self.banner: tuple[str, str, Node] | None = None  # key, delimiter, the text so far
        self.notes: list[str] = []

    def enter(self, line: str) -> None:
        if self.banner:
            return self.add_to_banner("\n" + line)
        first = (line.split() or ["!"])[0].lower()
        if first in ("ex", "exi", "exit", "exit-address-family", "end"):
            self.leave(0 if first == "end" else len(self.stack) - 1)
        elif not first.startswith("!"):
            for old, new in self.synonyms.items():
                line = re.sub(rf"^(\s*(?:no |default )?){old}", rf"\1{new}", line)
            if self.has_default and (default := re.match(r"\s*default (?! *int)", line)):
                return self.reset(*self.find_rule(line, default.end(), negated=True))
            negated = first == "no"
            rule, words = self.find_rule(line, line.lower().index("no") + 2 if negated else 0, negated)
            mode, parents = self.stack[-1]
            opened = [node for parent in parents for node in self.apply(mode, parent, rule, list(words), negated)]
            if rule.opens and not negated:
                self.stack.append((rule.opens, opened))

    def leave(self, depth: int) -> None:
        """Leaves all modes but the outermost `depth`."""
        del self.stack[depth:]

    def reset(self, rule: Rule, words: list[str]) -> None:
        mode, parents = self.stack[-1]
        for parent in parents:
            self.apply(mode, parent, rule, list(words), negated=not rule.default_on)
            if words[0] != "hostname":
                parent.children.pop(" ".join(words[: rule.key_length]), None)

    def find_rule(self, line: str, start: int, negated: bool) -> tuple[Rule, list[str]]:
        """A line that the current mode does not know is tried in the modes around it, and leaves for that mode."""
        errors = []
        for depth in range(len(self.stack), 0, -1):
            try:
                found = parse(self.rules[self.stack[depth - 1][0]], line, start, negated)
            except Refused as error:
                errors.append(error)
            else:
                self.leave(depth)
                return found
        raise max(errors, key=lambda error: len(line) if error.column is None else error.column)

    def apply(self, mode: str, parent: Node, rule: Rule, words: list[str], negated: bool) -> list[Node]:
        if mode.endswith("nacl"):
            self.edit_access_list(mode, parent, words, negated)
            return []
        if mode.startswith("if"):
            self.check_port_command(parent, words, negated)
        key = " ".join(words[: rule.key_length])
        match words:
            case ["interface", "range", spans]:
                return [node for name in self.port_range(spans) for node in self.run(f"interface {name}")]
            case ["interface", name] if (
                "Ethernet" in name and not self.booting and (negated or key not in parent.children)
            ):
                raise Refused("% Removal of physical interfaces is not permitted") if negated else Refused(column=10)
            case ["default", "interface", name]:
                self.run(f"interface {name}")[0].children.clear()
                raise Refused(f"Interface {name} set to default configuration")
            case ["vlan", _] if self.root.value("vtp mode") == "client" and not self.booting:
                raise Refused("VTP VLAN configuration not allowed when device is in CLIENT mode.")
            case ["vlan", ids] if not ids.isdigit():
                return [node for vlan in sorted(vlan_set(ids)) for node in self.run(f"vlan {vlan}", negated)]
            case ["vlan", vlan] if not 1 <= int(vlan) <= 4094:
                raise Refused(
                    "Command rejected: Bad VLAN list - character #5 (EOL) delimits a VLAN\n"
                    f"number ({vlan}) out of the range 1..4094."
                )
            case ["vlan", vlan] if int(vlan) in BUILT_IN_VLANS:
                if negated:
                    raise Refused(f"%Default VLAN {vlan} may not be deleted.")
                return [Node(key)]
            case ["name", *_] if int(parent.text.split()[1]) in BUILT_IN_VLANS:
                raise Refused(f"%Default VLAN {parent.text.split()[1]} may not have its name changed.")
            case ["line", "vty", first, *_] if negated and int(first) < 5:
                raise Refused("% Can't delete last 5 VTY lines")
            case ["line", "vty", first, last]:
                numbers = range(int(first), int(last) + 1)
                return [node for number in numbers for node in self.run(f"line vty {number}", negated)]
            case ["ip", "access-list", "resequence", name, start, step]:
                for title, acl in self.root.sections("ip access-list "):
                    if title.split()[-1] == name:
                        self.resequence(acl, int(start), int(step))
                return []
            case ["access-list", number, *entry]:
                standard = int(number) < 100
                for acl in self.run(f"ip access-list {'standard' if standard else 'extended'} {number}", negated):
                    acl_mode = "std-nacl" if standard else "ext-nacl"
                    self.edit_access_list(acl_mode, acl, parse(RULES[acl_mode], entry[0])[1], False)
                return []
            case ["hostname", *_] if negated:
                return self.run("hostname Switch")
            case _ if negated:
                if rule.default_on:
                    parent.children[key] = Node(f"no {key}", (rule.rank,))
                elif key in TURNED_OFF and (key, parent.text) != ("login", "line con 0"):
                    parent.children[key] = Node(TURNED_OFF[key], (rule.rank,))
                else:
                    parent.children.pop(key, None)
                return []
            case ["banner", _, text]:
                delimiter = "^C" if self.booting and text.startswith("^C") else text[0]
                self.banner = key, delimiter, Node(f"{key} ^C", (rule.rank,))
                self.add_to_banner(text[len(delimiter) :])
                self.notes += [f"Enter TEXT message.  End with the character '{delimiter}'."] * bool(self.banner)
                return []
        text = self.stored_text(parent, key, words)
        if rule.default_on or text in (f"{key} {rule.default}", ""):
            parent.children.pop(key, None)
            return []
        order = [rule.rank]
        if rule.opens or words[:2] == ["ip", "route"]:
            order += [at for at, kind in enumerate(PORT_KINDS) if key.startswith(f"interface {kind}")]
            order += [] if rule.opens.endswith("nacl") else map(int, re.findall(r"\d+", key))
        node = parent.children.setdefault(key, Node())
        node.text, node.order = text, tuple(order)
        return [node]

    def run(self, line: str, negated: bool = False) -> list[Node]:
        return self.apply("config", self.root, *parse(self.rules["config"], line), negated)

    def stored_text(self, parent: Node, key: str, words: list[str]) -> str:
        """The line as the running configuration shows it; empty if it is not shown."""
        match words:
            case ["switchport", "trunk", "allowed", "vlan", *how, ids]:
                vlans, every = edited_vlans(parent.value(key, "all"), "".join(how), ids), vlan_set("all")
                rows = textwrap.wrap(" ".join(vlan_list(vlans)) or "none", 48, break_on_hyphens=False)
                return (
                    "" if vlans == every else f"{key} " + f"\n {key} add ".join(row.replace(" ", ",") for row in rows)
                )
            case ["switchport", "access", "vlan", vlan]:
                if int(vlan) not in BUILT_IN_VLANS and f"vlan {vlan}" not in self.root.children:
                    self.notes.append(f"% Access VLAN does not exist. Creating vlan {vlan}")
                    self.run(f"vlan {vlan}")
            case ["enable", "secret", value]:
                return "enable " + stored_secret("secret", value)
            case ["username", _, *options]:
                stored = parent.value(key)
                old = dict(
                    re.findall(r"(privilege|view|nopassword|secret|password) ?((?<=ege )\d+|(?<=view )\S+|.*)", stored)
                )
                parts = [part for word in options for part in ([word, ""] if word == "nopassword" else [word])]
                new = dict(zip(parts[::2], parts[1::2], strict=False))
                if {"secret", "password"} <= {*old, *new}:
                    raise Refused(
                        "ERROR: Can not have both a user password and a user secret.\nPlease choose one or the other."
                    )
                credentials = [
                    stored_secret(k, v) if v else k for k, v in new.items() if k not in ("privilege", "view")
                ]
                credentials = credentials or [
                    f"{k} {v}".strip() for k, v in old.items() if k not in ("privilege", "view")
                ]
                rights = [f"{k} {v}" for k in ("privilege", "view") if (v := (old | new).get(k, "1")) != "1"]
                return " ".join([key, *rights, *credentials])
            case ["exec-timeout", minutes]:
                return f"{key} {minutes} 0"
            case ["ip", "route", network, mask, *hop] if network != "vrf":
                if not hop:
                    raise Refused("% Incomplete command.\n")
                if any(int(a) & ~int(m) for a, m in zip(network.split("."), mask.split("."), strict=False)):
                    raise Refused("%Inconsistent address and mask")
                return re.sub(rf"^({re.escape(key)}) 1(?!\S)", r"\1", " ".join(words))
        return " ".join(words)

    def check_port_command(self, port: Node, words: list[str], negated: bool) -> None:
        match words:
            case ["switchport"]:
                self.forget(port, "switchport " if negated else ("ip address", "ipv6 "))
            case ["vrf", "forwarding", *vrf] if self.changes_vrf(port, "vrf forwarding", vrf, negated):
                if "ip address" in port.children:
                    cause = f"disabling VRF {port.value('vrf forwarding')}" if negated else f"enabling VRF {vrf[0]}"
                    self.notes.append(
                        f"% Interface {port.text.split()[1]} IPv4 disabled and address(es) removed due to {cause}"
                    )
                self.forget(port, ("ip address", "ipv6 address"))
            case ["ip" | "ipv6", "address"] if negated:
                self.forget(port, " ".join(words))
            case ["ip", "address", address, mask] if negated and port.value("ip address") != f"{address} {mask}":
                raise Refused("Invalid address")
            case ["switchport", *_] if not port.switched and not negated:
                raise Refused(f"Command rejected: {port.text.split()[1]} is not a switching port.")
            case ["ip" | "ipv6", "address", *_] if port.switched:
                raise Refused(column=len(words[0]) + 1)
            case ["ip", "address", address, mask, *_] if not negated:
                try:
                    network = IPv4Interface(f"{address}/{mask}").network
                except ValueError:
                    raise Refused(f"Bad mask 0x{int(IPv4Interface(mask).ip):X} for address {address}") from None
                for name, other in self.root.sections("interface "):
                    theirs = other.value("ip address").replace(" ", "/")
                    if other is not port and "/" in theirs and IPv4Interface(theirs).network.overlaps(network):
                        raise Refused(f"% {network.network_address} overlaps with {name}")

    def changes_vrf(self, port: Node, key: str, name: list[str], negated: bool) -> bool:
        return not self.booting and port.value(key) != ("" if negated else name[0])

    @staticmethod
    def resequence(acl: Node, number: int, step: int) -> None:
        """A remark has the number of the entry that follows it."""
        entries, acl.children = acl.sections(), {}
        for _, node in entries:
            text = f"{number} {node.text.partition(' ')[2]}"
            acl.children[text] = Node(text, (number, node.order[1]))
            number += step * node.order[1]

    @staticmethod
    def forget(node: Node, prefix: str | tuple[str, ...]) -> None:
        node.children = {key: child for key, child in node.children.items() if not key.startswith(prefix)}

    @staticmethod
    def port_range(spans: str) -> Iterable[str]:
        for span in spans.split(","):
            if not (found := re.fullmatch(r"\s*(.*?)(\d+)(?: ?- ?(\d+))?\s*", span)):
                raise Refused(column=16)
            yield from (f"{found[1]}{number}" for number in range(int(found[2]), int(found[3] or found[2]) + 1))

    def edit_access_list(self, mode: str, acl: Node, words: list[str], negated: bool) -> None:
        entries = {node.order[0]: node.text.partition(" ")[2] for node in acl.children.values() if node.order[1]}
        given = int(words.pop(0)) if words[0].isdigit() else None
        sequence = given or max(entries, default=0) + 10
        if words[:1] == ["remark"]:
            text = f"{sequence} {' '.join(words)}"
            if negated:
                return self.forget(acl, text)
            acl.children[text] = Node(text, (sequence, 0))
        elif negated and given:
            self.forget(acl, f"{given} ")
        elif not words:
            raise Refused("% Incomplete command.\n")
        else:
            body = re.sub(rf"({IP}) 0\.0\.0\.0", r"host \1", " ".join(words[1].split()))
            names = SERVICES.get(body.split()[0], {})
            body = re.sub(r"(?<=eq )\d+", lambda port: names.get(port[0], port[0]), body)
            body = body.removeprefix("host ") if mode == "std-nacl" else body
            if not re.fullmatch(ENTRY[mode], body):
                raise Refused(column=len(words[0]) + 1)
            entry = f"{words[0]:6} {body}"
            if negated:
                self.forget(acl, tuple(f"{number} " for number, text in entries.items() if text == entry))
            elif sequence in entries:
                raise Refused("% Duplicate sequence number")
            elif entry not in entries.values():
                acl.children[f"{sequence} {entry}"] = Node(f"{sequence} {entry}", (sequence, 1))

    def add_to_banner(self, text: str) -> None:
        assert self.banner
        key, delimiter, node = self.banner
        text, ended, _ = text.partition(delimiter)
        node.text += text + "^C" * bool(ended)
        if ended:
            self.root.children[key], self.banner = node, None
