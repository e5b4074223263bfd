"""Which lines of a configuration a list of commands takes away on IOS, NX-OS or EOS.

It is written from how the devices behave, shares nothing with runbook's tables, and errs towards removing too much.
"""

import re
from collections import Counter
from dataclasses import dataclass

from printed import Line, read

Place = tuple[str, ...]


@dataclass
class Rule:
    """A command that removes more than the lines that start with its words."""

    platforms: str
    command: str
    # `{0}` stands for the command's first group. A line goes with all that is under it.
    victims: str
    # Whether the victims are anywhere in the configuration, or only in the command's section and below it.
    is_global: bool = False
    # The line without which the device cannot hold the victims at all.
    needs: str | None = None


ADDRESSES = r"ip(v6)? address "
PEER = r"(?:[\d.]+|\S*:\S*)"
MAKES_A_PEER = "{0} (remote-as|peer.group|inherit)"
MEMBERS = r"neighbor \S+ peer.group {0}$"
RULES = [
    Rule("ios", r"no (ip as-path access-list \d+) ", "{0} "),
    Rule("ios", r"no (ip community-list \d+) ", "{0} "),
    Rule("ios", r"no (username \S+) ", "{0} "),
    Rule("ios nxos eos", r"no (snmp-server community \S+) (?!use-)", "{0} "),
    Rule("ios", rf"no (neighbor {PEER}) (?:remote-as|peer-group)", "(no )?{0} ", needs=MAKES_A_PEER),
    Rule("ios eos", r"no (neighbor \S+)$", "(no )?{0} ", needs=MAKES_A_PEER),
    Rule("ios eos", r"no (neighbor \S+) peer.group$", "(no )?{0} ", needs="{0} peer.group$"),
    Rule("ios eos", r"no neighbor (\S+) peer.group$", MEMBERS, needs="neighbor {0} peer.group$"),
    Rule("ios", r"no neighbor (\S+) remote-as", MEMBERS, needs="neighbor {0} remote-as"),
    Rule("ios nxos eos", r"no (switchport|bridge-group \d+)$", "{0} ", needs="{0}$"),
    Rule("ios", r"(?:no )?(?:ip )?vrf forwarding", ADDRESSES),
    Rule("nxos", r"(?:no )?vrf member", ADDRESSES),
    Rule("eos", r"(?:no |default )?vrf(?: forwarding)?(?: \S+)?$", ADDRESSES),
    Rule("ios nxos eos", r"switchport$", ADDRESSES, needs="no switchport$"),
    Rule("ios", r"no encapsulation dot1Q", ADDRESSES, needs="encapsulation dot1Q"),
    Rule("ios", r"no rd\b", "route-target ", needs="rd "),
    Rule("ios", r"no aaa new-model", "aaa ", needs="aaa new-model"),
    Rule("ios", r"no ip sla (\d+)$", "ip sla schedule {0} ", needs="ip sla {0}$"),
    Rule(
        "ios",
        r"no crypto pki trustpoint (\S+)",
        "crypto pki certificate chain {0}$",
        needs=r"crypto pki trustpoint {0}$",
    ),
    Rule("ios nxos eos", r"no (interface \S+)$", r"{0}\.", needs="{0}$"),
    Rule("ios nxos", r"no interface [Pp]ort-channel(\d+)$", r"channel-group {0}\b", True, "interface .ort-channel{0}$"),
    Rule(
        "ios nxos eos",
        r"no (?:vrf definition|ip vrf|vrf context|vrf instance) (\S+)$",
        r"((ip )?vrf (forwarding|member)|ip(v6)? route vrf|address-family \S+ vrf) {0}( |$)",
        True,
        "(vrf definition|ip vrf|vrf context|vrf instance) {0}$",
    ),
    Rule("nxos", r"no feature (\S+)$", r"(ip )?(router )?{0}\b", True, "feature {0}$"),
    Rule("nxos", r"no feature interface-vlan", "interface Vlan", needs="feature interface-vlan"),
]
# A section has one of each of these, and `no` removes it whatever value follows.
ONE_VALUE = re.compile(
    r"(description|name|hostname|(ip )?mtu|speed|duplex|bandwidth|(bgp )?router-id|remote-as|update-source|exec-timeout"
    r"|switchport (mode|access vlan|voice vlan|trunk native vlan)|ip ospf (cost|network|priority)|channel-group"
    r"|set (metric|local-preference|weight)|snmp-server (location|contact)|logging (buffered|trap)|ip domain.name"
    r"|neighbor \S+ (description|password|update-source|ebgp-multihop|maximum-routes|local-as))(?= |$)"
)
# These `no` forms name one line in full, though a longer line may start with the same words.
EXACT = r"(permit|deny|remark) |send-community$|ip routing$|ipv6 unicast-routing$"
SECTION = (
    r"(interface|router|address-family|line|class|class-map|policy-map|route-map \S+ (permit|deny)|template"
    r"|vrf (definition|context|instance)|(ip|ipv6|mac) access-list (?!resequence))\b|(vlan [\d,-]+|neighbor \S+)$"
)
ACCESS_LIST = r"(ip|ipv6|mac) access-list (?!resequence)"


def list_section(number: str) -> str:
    is_standard = int(number) < 100 or 1300 <= int(number) < 2000
    return f"ip access-list {'standard' if is_standard else 'extended'} {number}"


def vlans(text: str) -> set[int]:
    if not (found := re.fullmatch(r"vlan (\d[\d,-]*)", text)):
        return set()
    spans = [span.split("-") for span in found[1].split(",") if span]
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}


def add_entry(section: Line, text: str) -> None:
    numbered = re.fullmatch(r"(?:seq(?:uence)? )?(\d+) (.*)", text)
    entry = Line(numbered[2], number=int(numbered[1])) if numbered else Line(text)
    if not numbered and re.match("permit|deny", text):
        entry.number = max((it.number or 0 for it in section.under), default=0) + 10
    section.under.append(entry)


def section_of(parent: Line, text: str) -> Line:
    if not (line := parent.find(text)):
        parent.under.append(line := Line(text))
    return line


def model_of(rows: list[str]) -> Line:
    """Every access list becomes a section, with the numbers of its entries kept apart from their text."""
    top = Line("")
    for line in read(rows).under:
        if numbered := re.fullmatch(r"access-list (\d+) (.*)", line.text):
            add_entry(section_of(top, list_section(numbered[1])), numbered[2])
        elif re.match(ACCESS_LIST, line.text):
            section = section_of(top, line.text)
            for _, entry in line.walk():
                add_entry(section, entry.text)
        else:
            section_of(top, line.text).under += line.under
    return top


def places(top: Line) -> Counter[Place]:
    return Counter(place for place, _ in top.walk())


class Device:
    def __init__(self, platform: str, running: list[str], intent: list[str]) -> None:
        self.platform, self.top, self.intent = platform, model_of(running), model_of(intent)
        self.start, self.wanted = places(self.top), places(self.intent)
        self.known = self.start + self.wanted
        self.sections = {place[:-1] for place in self.known}
        self.modes = [self.top]
        self.removed: set[Place] = set()
        # What went because the intent lacks the line that it needs.
        self.orphans: set[Place] = set()

    def place(self, depth: int) -> Place:
        return tuple(mode.text for mode in self.modes[1 : depth + 1])

    def knows(self, depth: int, command: str) -> bool:
        if (*self.place(depth), command) in self.known:
            return True
        negated = re.fullmatch("(?:no|default) (.*)", command)
        if negated and self.named(self.modes[depth], negated[1]):
            return True
        return depth == 0 and bool(re.match(r"(no |default )?(access-list |ip access-list |interface \S+$)", command))

    def named(self, section: Line, words: str) -> list[Line]:
        """The lines that `no WORDS` removes."""
        if re.match(ACCESS_LIST, section.text) and (number := re.match(r"(?:seq(?:uence)? )?(\d+)\b", words)):
            return [line for line in section.under if line.number == int(number[1])]
        if numbered := re.match(r"access-list (\d+)", words):
            words = list_section(numbered[1])
        if re.match(EXACT, words):
            return [line for line in section.under if line.text == words][:1]
        if numbers := vlans(words):
            return [line for line in section.under if (held := vlans(line.text)) and held <= numbers]
        words = key[0] if (key := ONE_VALUE.match(words)) else words
        return [line for line in section.under if f"{line.text} ".startswith(f"{words} ")]

    def remove(self, section: Line, place: Place, victims: list[Line], are_orphans: bool = False) -> None:
        gone = {at for at, _ in Line("", under=victims).walk(place)}
        self.removed |= gone
        self.orphans |= gone if are_orphans else set()
        section.under = [line for line in section.under if line not in victims]

    def follow_rules(self, command: str) -> None:
        here = self.place(len(self.modes))
        for rule in RULES:
            if self.platform not in rule.platforms or not (found := re.match(rule.command, command)):
                continue
            groups = [re.escape(group) for group in found.groups()]
            beside = [place[-1] for place in self.wanted if place[:-1] == here]
            are_orphans = rule.needs is not None and not any(re.match(rule.needs.format(*groups), it) for it in beside)
            root, at = (self.top, ()) if rule.is_global else (self.modes[-1], here)
            if rule.victims == ADDRESSES and not root.text.startswith("interface "):
                continue
            for place, section in [(at, root), *root.walk(at)]:
                victims = [line for line in section.under if re.match(rule.victims.format(*groups), line.text)]
                self.remove(section, place, victims, are_orphans)

    def add(self, command: str) -> None:
        section, place = self.modes[-1], self.place(len(self.modes))
        if numbered := re.fullmatch(r"access-list (\d+) (.*)", command):
            add_entry(section_of(self.top, list_section(numbered[1])), numbered[2])
        elif renumber := re.fullmatch(r"ip access-list resequence (\S+) (\d+) (\d+)", command):
            for it in self.top.under:
                if re.match(ACCESS_LIST, it.text) and it.text.endswith(f" {renumber[1]}"):
                    for at, entry in enumerate(entry for entry in it.under if entry.number is not None):
                        entry.number = int(renumber[2]) + at * int(renumber[3])
        elif re.match(ACCESS_LIST, section.text):
            add_entry(section, command)
        else:
            self.remove(section, place, [line for line in section.under if line.text == f"no {command}"])
            line = section_of(section, command)
            if (*place, command) in self.sections or re.match(SECTION, command):
                self.modes.append(line)

    def type(self, command: str) -> None:
        if re.fullmatch(r"exit(-\S+)?", command):
            self.modes = self.modes[:-1] or [self.top]
            return
        # A device tries a command that its mode does not have in the modes above.
        depths = range(len(self.modes) - 1, -1, -1)
        self.modes = self.modes[: next((it for it in depths if self.knows(it, command)), depths[0]) + 1]
        section, place = self.modes[-1], self.place(len(self.modes))
        if not section.find(command):
            self.follow_rules(command)
        if not (negated := re.fullmatch("(no|default) (.*)", command)):
            self.add(command)
        elif negated[1] == "default" and negated[2].startswith("interface ") and (port := section.find(negated[2])):
            self.remove(port, (*place, port.text), port.under)
        else:
            self.remove(section, place, self.named(section, negated[2]))
            if (*place, command) in self.known:
                section_of(section, command)

    def type_all(self, commands: list[str]) -> None:
        for command in commands:
            # A banner or a certificate is one command, which its first line names.
            self.type(" ".join(command.strip().partition("\n")[0].split()))

    def lost(self) -> set[Place]:
        """What the intent has, and the commands removed for good."""
        return set(self.wanted - places(self.top)) & self.removed

    def put_back(self) -> set[Place]:
        """What the start and the intent share, and the commands removed for a while."""
        return (set(self.start & self.wanted) & self.removed) - self.lost()
