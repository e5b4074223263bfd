"""An Arista switch: what its `show` commands print, and configuration sessions with their commit timer."""

import copy
import difflib
import re
from pathlib import Path
from typing import ClassVar

from datacenter import Data, DatacenterSession, DatacenterSwitch, hardware_address, indented
from eos_editor import PORTS, EosEditor
from grammar import Refused, compile_rules
from tree import Node

SEED = """\
no aaa root
username admin privilege 15 role network-admin secret sha512 $6$LABLAB$Zm9yLnRoZS5sYWIub25seS5ub3QuYS5yZWFsLmhhc2g
transceiver qsfp default-mode 4x10G
service routing protocols model multi-agent
spanning-tree mode mstp
interface Ethernet1-4
interface Management1
   ip address 192.0.2.10/24
"""
COMMANDS = """exit; enable; disable; terminal length|width 0-32767; terminal dont-ask; configure [terminal]
    configure session WORD [commit|abort]; commit [timer WORD]; abort; rollback clean-config; write [memory]
    copy running-config startup-config; dir [all-filesystems]; bash LINE; show version|hostname|startup-config|vlan
    show running-config [all]; show running-config section LINE; show interfaces [PORT]; show lldp neighbors
    show boot-config; show configuration sessions [detail]; show session-config [diffs]; show ip access-lists [WORD]
    configure checkpoint save|restore WORD; delete WORD"""
UNPRIVILEGED = r"exit|enable|terminal|show (version|hostname|vlan|interfaces|lldp)"
VERSION, MODEL, MOST_PENDING = "4.32.2F", "DCS-7050SX3-48YC8", 5


class Eos(DatacenterSwitch):
    editor, default_seed = EosEditor, SEED

    def __init__(self, state: Path, user: str) -> None:
        super().__init__(state, user)
        self.sessions: dict[str, Node] = {}

    def banner(self, kind: str) -> str:
        return self.config.value(f"banner {kind}").removesuffix("EOF")

    def text(self, config: Node, defaults: bool = False) -> str:
        out, last = [], ""
        for key, node in config.sections():
            kind = key if node.children or key.startswith(("interface", "vlan")) else key.split()[0]
            out += ["!"] * (kind != last) + list(indented(node, "   "))
            out += ["   no shutdown"] * (defaults and key.startswith("interface ") and "shutdown" not in node.children)
            last = kind
        return "\n".join([*out, *["!", "no ip routing"] * ("ip routing" not in config.children), "!", "end", ""])

    def show(self, words: list[str]) -> str:
        name = self.config.value("hostname", "localhost")
        header = f"! Command: show {' '.join(words)}\n! device: {name} ({MODEL}, EOS-{VERSION})\n"
        match words:
            case ["running-config", *every]:
                return header + self.text(self.config, bool(every))
            case ["startup-config"]:
                return f"{header}! Startup-config last modified at {self.saved_at}\n{self.text(self.startup)}"
            case ["configuration", *_]:
                rows = [f"  {name:20} pending" for name in self.sessions]
                rows += [f"  {self.revert[2]:20} pendingCommitTimer"] if self.revert else []
                return "\n".join([f"Maximum number of pending sessions: {MOST_PENDING}\n\n  {'Name':20} State", *rows])
            case ["ip", "access-lists", *only]:
                return self.access_lists(only)
            case ["boot-config"]:
                return "Software image: flash:/EOS.swi\nConsole speed: (not set)"
            case ["version"]:
                return f"Arista {MODEL}\nSerial number: {self.serial}\n\nSoftware image version: {VERSION}"
            case ["hostname"]:
                return "Hostname: {hostname}\nFQDN:     {fqdn}".format(**self.names())
            case ["vlan"]:
                rows = [f"{vlan:5} {row['name']:32} {row['status']}" for vlan, row in self.vlans().items()]
                return "\n".join([f"VLAN  {'Name':32} Status", *rows])
            case ["interfaces", *only]:
                return "\n".join(f"{row[0]} is {row[2]}, line protocol is {row[3]}" for row in self.ports(*only))
            case ["lldp", _]:
                return (
                    "Port  Neighbor Device ID  Neighbor Port ID  TTL\nEt1   spine1              Ethernet7         120"
                )
        return "Directory of flash:/\n\n  -rw-  24  Mar 1 09:00  boot-config\n\nDirectory of system:/\n"

    def names(self) -> Data:
        name, domain = self.config.value("hostname", "localhost"), self.config.value("dns domain")
        return {"hostname": name, "fqdn": f"{name}.{domain}" if domain else name}

    def vlans(self) -> Data:
        return {"1": {"name": "default", "status": "active"}} | {
            vlan: {"name": node.value("name", f"VLAN{int(vlan):04}"), "status": node.value("state", "active")}
            for vlan, node in self.config.sections("vlan ")
        }

    def port(self, name: str, node: Node, status: str, link: str) -> Data:
        row: Data = {
            "name": name,
            "description": node.value("description"),
            "lineProtocolStatus": link,
            "interfaceStatus": "connected" if status == "up" else "disabled",
            "hardware": "loopback"
            if name.startswith("Loopback")
            else "vlan"
            if name.startswith("Vlan")
            else "ethernet",
            "mtu": int(node.value("mtu", "1500")),
            "bandwidth": 10**10,
            "interfaceAddress": [],
        }
        if row["hardware"] == "ethernet":
            row |= {"duplex": "duplexFull", "physicalAddress": ":".join(re.findall("..", hardware_address(name)))}
        for address, _, length in (it.partition("/") for it in self.addresses(node, "ip")[:1]):
            row["interfaceAddress"] = [{"primaryIp": {"address": address, "maskLen": int(length)}}]
        if six := [it.lower() for it in self.addresses(node, "ipv6")]:
            row["interfaceAddressIp6"] = {
                "globalUnicastIp6s": [{"address": it.partition("/")[0], "subnet": it} for it in six]
            }
        return row

    def data(self, words: list[str]) -> Data | None:
        match words:
            case ["version"]:
                return {"modelName": MODEL, "version": VERSION, "serialNumber": self.serial, "isIntlVersion": False} | {
                    "memTotal": 8098984,
                    "memFree": 6131068,
                }
            case ["hostname"]:
                return self.names()
            case ["vlan"]:
                return {"vlans": self.vlans()}
            case ["interfaces", *only]:
                return {"interfaces": {row[0]: self.port(*row) for row in self.ports(*only)}}
            case ["lldp", _]:
                return {
                    "lldpNeighbors": [{"port": "Ethernet1", "neighborDevice": "spine1", "neighborPort": "Ethernet7"}]
                }
        return None


class EosSession(DatacenterSession):
    device: Eos
    commands = compile_rules(COMMANDS, PORTS)
    refusals: ClassVar = {
        "Invalid": "% Invalid input",
        "Incomplete": "% Incomplete command",
        "Ambiguous": "% Ambiguous command",
        "json": "% This is an unconverted command",
    }
    saved = "Copy completed successfully."
    name = ""  # of the configuration session

    @property
    def prompt(self) -> str:
        name = self.device.config.value("hostname", "localhost")
        if not self.editor:
            return name + ("#" if self.enabled else ">")
        parts = ["config", *[f"s-{self.name[:6]}"] * bool(self.staged)]
        for mode, nodes in self.editor.stack[1:][-1:]:
            parts += [mode, *[re.sub(r"^interface (..)\D*", r"\1", nodes[0].text)] * (mode == "if")]
            parts += nodes[0].text.split()[-1:] * (mode in ("acl", "sg-tacacs+"))
        return "" if self.editor.banner else f"{name}({'-'.join(parts)})#"

    def admit(self, words: list[str]) -> None:
        if not (self.enabled or re.match(UNPRIVILEGED, " ".join(words))):
            raise Refused("% Invalid input (privileged mode required)")

    def output_of(self, words: list[str], pipes: list[list[str]]) -> str:
        match words:
            case ["show", "running-config", "section", pattern]:
                return super().output_of(words[:2], [["section", pattern], *pipes])
            case ["show", "session-config", *diffs] if self.staged:
                old, new = (self.device.text(it).splitlines() for it in (self.device.config, self.staged))
                names = "system:/running-config", f"session:/{self.name}-session-config"
                return "\n".join(difflib.unified_diff(old, new, *names, lineterm="") if diffs else new)
            case ["show", "session-config", *_]:
                raise Refused(column=5)
        return super().output_of(words, pipes)

    async def act(self, words: list[str]) -> None:
        device, staged = self.device, self.staged
        match words:
            case ["enable"] if not self.enabled:
                await self.enable()
            case ["enable" | "disable" | "terminal", *_]:
                self.enabled &= words[0] != "disable"
            case ["bash", command] if command.endswith("boot-config"):
                self.say("SWI=flash:/EOS.swi")
            case ["configure", "session", name, how] if device.revert and device.revert[2] == name:
                device.end_revert_timer(go_back=how == "abort")
            case ["configure", "session", name, how]:
                self.end_session(name, how)
            case ["configure", "session", name]:
                if name not in device.sessions and len(device.sessions) >= MOST_PENDING:
                    raise Refused("% Maximum number of pending sessions has been reached.")
                self.name, self.editor = name, EosEditor(device.sessions.setdefault(name, copy.deepcopy(device.config)))
            case ["configure", "checkpoint", "save", name]:
                device.make_checkpoint(name, "% Error saving checkpoint (No space left on device)")
            case ["configure", "checkpoint", "restore", name]:
                device.restore_checkpoint(name, f"% Checkpoint {name} does not exist")
            case ["delete", url]:
                refusal = f"% Error deleting {url} (No such file or directory)"
                device.delete_checkpoint(url.removeprefix("checkpoint:"), refusal)
            case ["abort"] if isinstance(self.editor, EosEditor) and self.editor.is_editing_list:
                self.editor.stack.pop()
            case ["commit" | "abort" as how, *timer] if staged and self.editor:
                self.editor.leave(1)
                hours, minutes, seconds = map(int, timer[1].split(":")) if timer else (0, 0, 0)
                self.end_session(self.name, how, (hours * 60 + minutes) * 60 + seconds)
                self.editor = None
            case ["rollback", _] if staged:
                fixed = (
                    item
                    for item in staged.children.items()
                    if re.match("interface (Eth|Man)|transceiver|service", item[0])
                )
                staged.children = {key: Node(node.text, node.order) for key, node in fixed}
            case _:
                raise Refused(column=0)

    def end_session(self, name: str, how: str, seconds: int = 0) -> None:
        device = self.device
        if name not in device.sessions:
            raise Refused(f"% Cannot {how} session {name}: it is not pending")
        if how == "commit":
            if device.revert:
                raise Refused(f"% Cannot commit, as another session {device.revert[2]} is pending commit timer")
            device.commit(device.sessions[name], seconds, name)
        del device.sessions[name]
