"""A device's configuration as a tree of lines."""

import re

# Each line, with the lines under it.
Tree = dict[str, "Tree"]


def text_of(tree: Tree, depth: int = 0) -> str:
    return "".join(f"{' ' * depth}{line}\n{text_of(under, depth + 1)}" for line, under in tree.items())


def tree_of(text: str) -> Tree:
    """Without NX-OS's list of all VLANs, which the sections after it repeat."""
    top: Tree = {}
    parents = [(-1, top)]
    for line in text.splitlines():
        if not re.match(r"\s*(!|exit|end$|$|Building|Current|vlan 1,|vlan 1$)", line):
            indent = len(line) - len(line.lstrip())
            parents = [parent for parent in parents if parent[0] < indent]
            parents.append((indent, parents[-1][1].setdefault(line.strip(), {})))
    return top


def split(tree: Tree, owns: list[str]) -> tuple[Tree, Tree]:
    """The owned part, and the rest."""
    owned = {line: under for line, under in tree.items() if any(re.search(it, line) for it in owns)}
    return owned, {line: under for line, under in tree.items() if line not in owned}


def difference(old: Tree, new: Tree, depth: int = 0) -> str:
    """The lines that only one of the two has, each under its sections."""
    text = ""
    for line in old | new:
        if line not in old or line not in new:
            sign, side = ("-", old) if line in old else ("+", new)
            text += "".join(sign + it for it in text_of({line: side[line]}, depth).splitlines(keepends=True))
        elif inside := difference(old[line], new[line], depth + 1):
            text += f" {' ' * depth}{line}\n{inside}"
    return text
