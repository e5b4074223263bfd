"""One switch: its configurations, their files, the revert timer, and what its `show` commands print."""

import asyncio
import copy
import re
import sys
import textwrap
import time
import zlib
from ipaddress import IPv4Interface
from pathlib import Path

from display import displayed, vlan_database
from editor import BUILT_IN_VLANS, Editor
from grammar import Refused
from tree import Node

DEFAULT_SEED = """\
version 17.9
service timestamps log datetime msec
vtp mode transparent
spanning-tree mode rapid-pvst
username admin privilege 15 secret 9 $9$bGFiLW9ubHkuLg$Zm9yLnRoZS5sYWIub25seS5ub3QuYS5yZWFsLmhhc2g
interface range GigabitEthernet1/0/1-8
interface Vlan1
 ip address 192.0.2.10 255.255.255.0
ip ssh version 2
line con 0
line vty 0 15
 login local
 transport input ssh
"""
FIXED = {
    "version": """\
Cisco IOS XE Software, Version 17.09.04a
Cisco IOS Software [Cupertino], Catalyst L3 Switch Software (CAT9K_IOSXE), Version 17.9.4a, RELEASE SOFTWARE (fc3)
Compiled Fri 20-Oct-23 10:44 by mcpre

ROM: IOS-XE ROMMON
BOOTLDR: System Bootstrap, Version 17.9.1r, RELEASE SOFTWARE (P)

{hostname} uptime is 3 weeks, 2 days, 4 hours, 11 minutes
System returned to ROM by Reload Command
System image file is "flash:packages.conf"
Last reload reason: Reload Command

cisco C9300-24T (X86) processor with 1310496K/6147K bytes of memory.
Processor board ID {serial}
2048K bytes of non-volatile configuration memory.
8388608K bytes of physical memory.

Base Ethernet MAC Address          : 00:00:5e:00:53:00
Model Number                       : C9300-24T
System Serial Number               : {serial}

Switch Ports Model              SW Version        SW Image              Mode
------ ----- -----              ----------        ----------            ----
*    1 32    C9300-24T          17.09.04a         CAT9K_IOSXE           INSTALL

Configuration register is 0x102
""",
    "inventory": 'NAME: "Switch 1", DESCR: "C9300-24T"\nPID: C9300-24T         , VID: V02  , SN: {serial}\n',
    "memory": "                Head    Total(b)     Used(b)     Free(b)   Lowest(b)  Largest(b)\n"
    "Processor  7F3A1C2048   1342177280   268435456   1073741824   1069547520   1065353216",
    "processes": "CPU utilization for five seconds: 2%/0%; one minute: 3%; five minutes: 1%",
    "dir": "Directory of flash:/\n\n311297  -rw-             7585  Mar 1 2024 09:00:00 +00:00  packages.conf\n\n"
    "11353194496 bytes total (8589934592 bytes free)",
    "lldp": "% LLDP is not enabled",
    "cdp": "Global CDP information:\n\tSending CDP packets every 60 seconds\n\tSending a holdtime value of 180 seconds",
}
NOTHING_PENDING = "%No Rollback Confirmed Change pending"


def clock() -> str:
    return time.strftime("%H:%M:%S UTC %a %b %-d %Y", time.gmtime())


def short(port: str) -> str:
    return re.sub(r"^(\w\w)[A-Za-z-]*", r"\1", port)


class Device:
    editor, default_seed = Editor, DEFAULT_SEED

    def __init__(self, state: Path, user: str) -> None:
        self.state, self.user, self.name = state, user, user.rpartition("-")[2]
        self.read_quirks()
        self.config, self.changed_at = Node(), clock()
        self.lines_received = 0
        self.link_up_at: dict[str, float] = {}
        self.archives: list[str] = []
        self.checkpoints: dict[str, Node] = {}
        self.revert: tuple[Node, asyncio.TimerHandle, str] | None = None  # what to go back to, when, its description
        seed = self.file("seed")
        editor = self.editor(self.config, booting=True)
        text = seed.read_text() if seed.exists() else self.default_seed
        for line in [f"hostname {self.name}", *text.splitlines()]:
            try:
                editor.stack = editor.stack or [("config", [self.config])]
                editor.enter(line)
            except Refused as error:
                print(f"{seed}: {line!r}: {error.text.strip()}", file=sys.stderr, flush=True)
        editor.leave(0)
        self.file("log").write_text("")
        self.file("checkpoints").write_text("")
        self.publish()
        self.save()

    def file(self, suffix: str) -> Path:
        return self.state / f"{self.user}.{suffix}"

    def read_quirks(self) -> None:
        words = self.file("quirks").read_text().split() if self.file("quirks").exists() else []
        self.quirks = {name: value for name, _, value in (word.partition("=") for word in words)}

    def quirk(self, name: str, default: float, absent: float = 0) -> float:
        return float(self.quirks[name] or default) if name in self.quirks else absent

    def banner(self, kind: str) -> str:
        return self.config.value(f"banner {kind}")[2:-2]

    def ignores(self, line: str) -> bool:
        return "ignore" in self.quirks and bool(re.search(self.quirks["ignore"], line.strip()))

    def text(self, config: Node, defaults: bool = False) -> str:
        return displayed(config, "no-sequence" in self.quirks).render(defaults)

    def publish(self) -> None:
        self.changed_at = clock()
        self.file("running").write_text(self.text(self.config))

    def save(self) -> None:
        self.startup, self.saved_at = copy.deepcopy(self.config), self.changed_at
        self.file("startup").write_text(self.text(self.startup))

    def restore(self, config: Node) -> None:
        earlier_database = vlan_database(config)
        restored = {key: node for key, node in config.children.items() if key not in earlier_database}
        self.config.children = copy.deepcopy(restored) | vlan_database(self.config)
        self.publish()

    def make_checkpoint(self, name: str, refusal: str) -> None:
        if "no-checkpoint" in self.quirks:
            raise Refused(refusal)
        self.checkpoints[name] = copy.deepcopy(self.config)
        self.record_checkpoint("made", name, refusal)

    def restore_checkpoint(self, name: str, refusal: str) -> None:
        self.record_checkpoint("restored", name, refusal)
        self.restore(self.checkpoints[name])

    def delete_checkpoint(self, name: str, refusal: str) -> None:
        self.record_checkpoint("deleted", name, refusal)
        del self.checkpoints[name]

    def record_checkpoint(self, event: str, name: str, refusal: str) -> None:
        if name not in self.checkpoints:
            raise Refused(refusal)
        with self.file("checkpoints").open("a") as log:
            print(event, name, file=log)

    @property
    def archive_path(self) -> str:
        return self.config.children.get("archive", Node()).value("path")

    def start_revert_timer(self, minutes: int) -> str:
        if not self.archive_path:
            raise Refused("%Turn config archive on before using Rollback Confirmed Change")
        if self.revert:
            raise Refused("%Rollback Confirmed Change is already activated on a config")
        self.archives.append(f"{self.archive_path}-{time.strftime('%b-%d-%H-%M-%S.000')}-{len(self.archives)}")
        timer = asyncio.get_running_loop().call_later(
            minutes * self.quirk("minute", 2, 60), self.end_revert_timer, True
        )
        about = f"Time configured(or reconfigured): {clock()}\nTimer type: absolute timer\nTimer value: {minutes} min"
        self.revert = copy.deepcopy(self.config), timer, f"{about}\nUser: {self.user}"
        return f"Rollback Confirmed Change: Backing up current running config to {self.archives[-1]}\n"

    def end_revert_timer(self, go_back: bool) -> str:
        if not self.revert:
            return NOTHING_PENDING
        (config, timer, _), self.revert = self.revert, None
        timer.cancel()
        if not go_back:
            return ""
        self.restore(config)
        return (
            f"Rollback Confirmed Change: rolling to:{self.archives[-1]}\n\nTotal number of passes: 1\nRollback Done\n"
        )

    def shut_ports(self) -> set[str]:
        return {name for name, port in self.config.sections("interface ") if "shutdown" in port.children}

    def ports(self, only: str = "") -> list[tuple[str, Node, str, str]]:
        """Name, configuration, status and line protocol of each port."""
        rows = []
        for name, port in self.config.sections("interface "):
            link = "up" if time.monotonic() >= self.link_up_at.get(name, 0) else "down"
            rows += [
                (name, port, *(("administratively down", "down") if "shutdown" in port.children else (link, link)))
            ]
        if only and not (rows := [row for row in rows if row[0] == only]):
            raise Refused(column=16)
        return rows

    def show(self, words: list[str]) -> str:
        match words:
            case ["running-config", "interface", name]:
                text = "\n".join(["!", *self.ports(name)[0][1].lines(), "end\n"])
                return f"Building configuration...\n\nCurrent configuration : {len(text)} bytes\n{text}"
            case ["running-config", *every]:
                text = f"!\n! Last configuration change at {self.changed_at}\n{self.text(self.config, bool(every))}"
                return f"Building configuration...\n\nCurrent configuration : {len(text)} bytes\n{text}"
            case ["startup-config"]:
                text = f"!\n! Last configuration change at {self.saved_at}\n{self.text(self.startup)}"
                return f"Using {len(text)} out of 2097152 bytes\n{text}"
            case ["vtp", "status"]:
                mode, domain = self.config.value("vtp mode", "transparent").title(), self.config.value("vtp domain")
                return f"{'VTP Domain Name':32}: {domain}\n{'VTP Operating Mode':34}: {mode}"
            case ["vlan", *brief]:
                return self.show_vlans(bool(brief))
            case ["interfaces", "description"]:
                rows = [("Interface", "Status", "Protocol", "Description")]
                for name, port, status, link in self.ports():
                    rows.append((short(name), status.replace("istratively", ""), link, port.value("description")))
                return "\n".join("{:31}{:15}{:9}{}".format(*row) for row in rows)
            case ["ip", "interface", "brief"]:
                table = [("Interface", "IP-Address", "OK?", "Method", "Status", "Protocol")]
                for name, port, status, link in self.ports():
                    address = port.value("ip address").partition(" ")[0]
                    table.append((name, address or "unassigned", "YES", "manual" if address else "unset", status, link))
                return "\n".join("{:22} {:15} {:3} {:6} {:21} {}".format(*row) for row in table)
            case ["interfaces", *only] | ["ip", "interface", *only]:
                return "\n".join(self.show_port(*row, words[0] == "ip") for row in self.ports(*only))
            case ["ipv6", "interface"] | ["cdp", "neighbors", *_]:
                return ""
            case ["access-lists", *only] | ["ip", "access-lists", *only]:
                out = []
                for title, acl in self.config.sections("ip access-list "):
                    kind, name = title.split()
                    if only in ([], [name]):
                        out.append(f"{kind.title()} IP access list {name}")
                        out += [f"    {entry.text}" for _, entry in acl.sections() if entry.order[1]]
                return "\n".join(out)
            case ["archive"] if self.archive_path:
                return "\n".join(
                    [
                        "The maximum archive configurations allowed is 10.",
                        f"The next archive file will be named {self.archive_path}-<timestamp>-{len(self.archives)}",
                        " Archive #  Name",
                        *(f"   {at:<8} {name}" for at, name in enumerate(self.archives, 1)),
                    ]
                )
            case ["archive"]:
                return " Archive feature not enabled"
            case ["archive", *_]:
                return self.revert[2] if self.revert else NOTHING_PENDING
            case ["clock"]:
                return "*" + clock().replace(" ", ".000 ", 1)
        hostname = self.config.value("hostname")
        return FIXED[words[0]].format(hostname=hostname, serial=f"FOC{zlib.crc32(self.name.encode()):08X}")

    @staticmethod
    def show_port(name: str, port: Node, status: str, link: str, ip_only: bool) -> str:
        physical = "Ethernet" in name
        detail = (
            {"up": " (connected)", "down": " (notconnect)"}.get(status, " (disabled)")
            if physical and not ip_only
            else ""
        )
        addresses = [
            (IPv4Interface(f"{found[1]}/{found[2]}"), found[3])
            for node in port.children.values()
            if (found := re.fullmatch(r"ip address (\S+) (\S+)( secondary)?", node.text))
        ]
        primary = [f"Internet address is {address}" for address, secondary in addresses if not secondary]
        if ip_only:
            rows = primary + [f"Secondary address {address}" for address, secondary in addresses if secondary]
        else:
            mac = f"0000.5e00.53{zlib.crc32(name.encode()) % 256:02x}"
            hardware = f"{'Gigabit Ethernet' if physical else 'Ethernet SVI'}, address is {mac} (bia {mac})"
            speed, duplex, description = (
                port.value("speed", "1000"),
                port.value("duplex", "full"),
                port.value("description"),
            )
            rows = [
                f"Hardware is {'Loopback' if name.startswith('Lo') else hardware}",
                description and f"Description: {description}",
                *primary,
                f"MTU {port.value('mtu', '1500')} bytes, BW {speed}000 Kbit/sec, DLY 10 usec,",
                "Encapsulation ARPA, loopback not set",
                f"{duplex.title()}-duplex, {speed}Mb/s, media type is 10/100/1000BaseTX" if physical else "",
                "   0 input errors, 0 CRC, 0 frame, 0 overrun, 0 ignored",
            ]
        rows = [row for row in rows if row] or ["Internet protocol processing disabled"]
        return "\n  ".join([f"{name} is {status}, line protocol is {link}{detail}", *rows])

    def show_vlans(self, brief: bool) -> str:
        vlans = {vlan: Node(children={"name": Node(f"name {name}")}) for vlan, name in BUILT_IN_VLANS.items()}
        vlans = dict(sorted((vlans | {int(vlan): node for vlan, node in self.config.sections("vlan ")}).items()))
        access = [
            (short(name), port.value("switchport access vlan", "1"))
            for name, port, *_ in self.ports()
            if port.switched and port.value("switchport mode") != "trunk"
        ]
        out = ["", f"VLAN {'Name':32} Status    Ports", f"---- {'-' * 32} --------- {'-' * 31}"]
        for vlan, node in vlans.items():
            status = "suspended" if "state" in node.children else "active"
            status = (
                "act/unsup"
                if 1002 <= vlan <= 1005
                else f"{status[:3]}/lshut"
                if "shutdown" in node.children
                else status
            )
            members = textwrap.wrap(", ".join(name for name, member in access if member == str(vlan)), 31)
            ports = f"\n{'':48}".join(row.rstrip(",") for row in members)
            out.append(f"{vlan:<4} {node.value('name', f'VLAN{vlan:04}'):32} {status:9} {ports}")
        if not brief:
            out += [
                "",
                "VLAN Type  SAID       MTU   Parent RingNo BridgeNo Stp  BrdgMode Trans1 Trans2",
                "---- ----- ---------- ----- ------ ------ -------- ---- -------- ------ ------",
            ]
            media = {1002: "fddi", 1003: "tr", 1004: "fdnet", 1005: "trnet"}
            out += [
                f"{vlan:<4} {media.get(vlan, 'enet'):5} {100000 + vlan:<10} {node.value('mtu', '1500'):5} "
                "-      -      -        -    -        0      0"
                for vlan, node in vlans.items()
            ]
            remote = ",".join(str(vlan) for vlan, node in vlans.items() if "remote-span" in node.children)
            out += [
                "",
                "Remote SPAN VLANs",
                "-" * 78,
                remote,
                "",
                "Primary Secondary Type              Ports",
                f"------- --------- ----------------- {'-' * 42}",
                "",
            ]
        return "\n".join(out)
