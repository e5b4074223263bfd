"""How the text that IOS shows differs from the configuration that it holds."""

import itertools
import re

from tree import Node

IN_VLAN_DATABASE = re.compile(r"vlan \d+|vtp mode|vtp domain")


def vlan_database(config: Node) -> dict[str, Node]:
    """What a VTP server or client keeps in `vlan.dat`, where neither `show running-config` nor a rollback reaches."""
    if config.value("vtp mode") not in ("server", "client"):
        return {}
    return {key: node for key, node in config.children.items() if IN_VLAN_DATABASE.fullmatch(key)}


def vty_runs(config: Node) -> dict[str, Node]:
    """Neighbouring lines with equal settings are shown as one range, but 0 to 4 never with the later ones."""
    lines = sorted((int(number), node) for number, node in config.sections("line vty "))
    runs = {}
    for _, run in itertools.groupby(enumerate(lines), lambda it: (it[1][0] - it[0], it[1][0] > 4, it[1][1].children)):
        members = [line for _, line in run]
        (first, node), last = members[0], members[-1][0]
        text = f"line vty {first}" + f" {last}" * (last > first)
        runs[text] = Node(text, (*node.order, last), node.children)
    return runs


def without_sequence_numbers(acl: Node) -> Node:
    """IOS 15 also shows a list whose name is a number as global lines."""
    entries = {key: Node(node.text.partition(" ")[2], node.order) for key, node in acl.sections()}
    name = acl.text.split()[-1]
    if name.isdigit() and entries:
        return Node("\n".join(f"access-list {name} {node.text}" for node in entries.values()), acl.order)
    return Node(acl.text, acl.order, entries)


def displayed(config: Node, hides_sequence_numbers: bool) -> Node:
    hidden = vlan_database(config)
    children = {
        key: without_sequence_numbers(node) if hides_sequence_numbers and key.startswith("ip access-list ") else node
        for key, node in config.children.items()
        if key not in hidden and not key.startswith("line vty ")
    }
    return Node(children=children | vty_runs(config))
