"""What the configuration modes of NX-OS and EOS share: prefix lengths, and remarks with numbers of their own."""

import re
import subprocess
from ipaddress import IPv4Interface, IPv4Network
from typing import ClassVar

from editor import Editor, edited_vlans, vlan_list, vlan_set
from grammar import IP, Refused, Rule
from tree import Node

ENDPOINT = rf"(any|host {IP}|{IP}/\d+|{IP} {IP})( (eq|neq|gt|lt) \S+| range \S+ \S+)?"
ENTRY = rf"remark .*|(permit|deny) \w+ {ENDPOINT} {ENDPOINT}( [a-z][\w -]*)?"


def hashed(password: str, scheme: str) -> str:
    """With a new salt each time."""
    return subprocess.check_output(["openssl", "passwd", f"-{scheme}", "-stdin"], input=password, text=True).strip()


class DatacenterEditor(Editor):
    services: ClassVar[dict[str, dict[str, str]]]
    # The device's words for `bgp`, `duplicate`, `overlap` and `physical`.
    refusals: ClassVar[dict[str, str]]

    def apply(self, mode: str, parent: Node, rule: Rule, words: list[str], negated: bool) -> list[Node]:
        if mode == "acl":
            self.edit_entries(parent, words, negated)
            return []
        key = " ".join(words[: rule.key_length])
        match words:
            case ["interface", span] if re.search(r"\d-", span):
                return [node for name in self.port_range(span) for node in self.run(f"interface {name}", negated)]
            case ["interface", name] if (
                "Ethernet" in name and not self.booting and (negated or key not in parent.children)
            ):
                raise Refused(self.refusals["physical"])
            case ["default", "interface", name]:
                self.run(f"interface {name}")[0].children.clear()
                return []
            case ["vlan", ids] if not ids.isdigit():
                return [node for vlan in sorted(vlan_set(ids)) for node in self.run(f"vlan {vlan}", negated)]
            case ["vlan", vlan] if not 1 <= int(vlan) <= 4094:
                raise Refused(column=5)
            case ["ip" | "ipv6", "address"] if negated:
                self.forget(parent, key)
                return []
            case _ if negated:
                parent.children.pop(key, None)
                if rule.default_on:
                    parent.children[key] = Node(f"no {key}", (rule.rank,))
                return []
            case ["router", "bgp", number]:
                for other, _ in parent.sections("router bgp "):
                    if other != number:
                        raise Refused(self.refusals["bgp"].format(other))
            case ["ip", "address", address, *_]:
                self.check_overlap(parent, IPv4Interface(address).network)
            case ["switchport", "trunk", "allowed", "vlan", *how, ids]:
                vlans = edited_vlans(parent.value(key, "all"), "".join(how), ids)
                spans = (span.replace(",", "-") for span in vlan_list(vlans))
                words = [key, "all" if vlans == vlan_set("all") else ",".join(spans) or "none"]
        text = " ".join(words)
        if rule.default_on or text == f"{key} {rule.default}":
            parent.children.pop(key, None)
            return []
        kind = [at for at, name in enumerate(rule.ports) if key.startswith(f"interface {name}")]
        node = parent.children.setdefault(key, Node())
        node.text, node.order = text, (rule.rank, *kind, *map(int, re.findall(r"\d+", key)))
        return [node]

    def enter(self, line: str) -> None:
        if not self.banner and (found := re.match(rf"(\s*(?:no )?ip (?:add\w*|route) {IP}) ({IP})(.*)", line)):
            try:
                line = f"{found[1]}/{IPv4Network(f'0.0.0.0/{found[2]}').prefixlen}{found[3]}"
            except ValueError:
                raise Refused(column=found.start(2)) from None
        super().enter(line)

    def check_overlap(self, port: Node, network: IPv4Network) -> None:
        for name, other in self.root.sections("interface "):
            theirs = other.value("ip address")
            if other is not port and theirs and IPv4Interface(theirs).network.overlaps(network):
                raise Refused(self.refusals["overlap"].format(network=network, port=name))

    def spell_addresses(self, entry: str) -> str:
        raise NotImplementedError

    @staticmethod
    def resequence(acl: Node, number: int, step: int) -> None:
        entries, acl.children = acl.sections(), {}
        for _, node in entries:
            acl.children[str(number)] = Node(f"{number} {node.text.partition(' ')[2]}", (number,))
            number += step

    def edit_entries(self, acl: Node, words: list[str], negated: bool) -> None:
        entries = {int(number): node.text.partition(" ")[2] for number, node in acl.children.items()}
        given = int(words.pop(0)) if words[0].isdigit() else None
        entry = " ".join(words)
        if words[:1] != ["remark"] and words:
            names = self.services.get(words[1].split()[0], {})
            entry = re.sub(r"(?<=eq )\d+", lambda port: names.get(port[0], port[0]), self.spell_addresses(entry))
        if negated:
            for number in [given] if given else [number for number, text in entries.items() if text == entry]:
                acl.children.pop(str(number), None)
        elif not re.fullmatch(ENTRY, entry):
            raise Refused(column=0)
        elif given in entries:
            raise Refused(self.refusals["duplicate"])
        elif entry not in entries.values() or entry.startswith("remark"):
            number = given or max(entries, default=0) + 10
            acl.children[str(number)] = Node(f"{number} {entry}", (number,))
