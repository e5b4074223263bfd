"""A Nexus 9000: what its `show` commands print, and two-stage commit, which needs `version 10` or later in the seed."""

import copy
from typing import ClassVar

import asyncssh

from datacenter import Data, DatacenterSession, DatacenterSwitch, hardware_address, indented
from device import clock
from editor import vlan_list
from grammar import Refused, compile_rules
from nxos_editor import PORTS, NxosEditor, is_shut, is_switched
from tree import Node

SEED = """\
version 10.3(4a) Bios:version 05.47
feature interface-vlan
username admin password 5 $5$LABLAB$Zm9yLnRoZS5sYWIub25seS5ub3QuYS5yZWFsLmhhc2g role network-admin
vlan 1
vrf context management
interface Vlan1
interface Ethernet1/1-4
interface mgmt0
  vrf member management
  ip address 192.0.2.10/24
line console
line vty
"""
COMMANDS = """exit; terminal length|width 0-511; terminal dont-ask; configure [terminal|dual-stage]
    configure replace WORD; commit [confirmed 30-65535]; abort; copy running-config startup-config; dir; show file WORD
    show version|inventory|privilege|hostname|feature|module|startup-config; show running-config [all]
    show running-config interface [PORT]; show vlan [brief]; show interface [PORT]; show ipv6 interface [vrf all]
    show lldp|cdp neighbors [detail]; show license host-id; show system resources; show environment fan|power
    show port-channel summary; show processes cpu; show ip access-lists [WORD]
    [no] checkpoint WORD; rollback running-config checkpoint WORD"""
TEXTS = {
    "version": """\
Cisco Nexus Operating System (NX-OS) Software

Software
  BIOS: version 05.47
  NXOS: version {version}
  NXOS image file is: bootflash:///nxos64-cs.bin

Hardware
  cisco Nexus9000 C93180YC-FX Chassis
  Intel(R) Xeon(R) CPU D-1528 @ 1.90GHz with 24569356 kB of memory.
  Processor Board ID {serial}

  Device name: {hostname}
  bootflash:  115805708 kB

Kernel uptime is 23 day(s), 4 hour(s), 11 minute(s), 2 second(s)""",
    "inventory": 'NAME: "Chassis",  DESCR: "Nexus9000 C93180YC-FX Chassis"\n'
    "PID: N9K-C93180YC-FX     ,  VID: V04 ,  SN: {serial}",
    "privilege": "User name: admin\nCurrent privilege level: -1\nFeature privilege: Disabled",
    "hostname": "{hostname}",
    "license": "License hostid: VDH={serial}",
    "dir": " 1964521472    Mar 01 09:00:00 2024  nxos64-cs.bin\n\nUsage for bootflash://sup-local\n"
    " 2964521472 bytes used\n113620523520 bytes free\n116585044992 bytes total",
    "port-channel": "Group Port-       Type     Protocol  Member Ports\n      Channel",
}


def table(name: str, rows: list[Data]) -> Data:
    """A table of one row holds that row, and not a list."""
    return {f"TABLE_{name}": {f"ROW_{name}": rows[0] if len(rows) == 1 else rows}} if rows else {}


class Nxos(DatacenterSwitch):
    editor, default_seed = NxosEditor, SEED

    @property
    def version(self) -> str:
        return self.config.value("version", "10.3(4a)").split()[0]

    def banner(self, kind: str) -> str:
        return self.config.value(f"banner {kind}")[1:-1]

    def text(self, config: Node, defaults: bool = False) -> str:
        vlans = {int(vlan) for vlan, _ in config.sections("vlan ")}
        out: list[str] = []
        for key, node in config.sections():
            if key.startswith("vlan ") and int(key[5:]) == min(vlans):
                out += ["", "vlan " + ",".join(span.replace(",", "-") for span in vlan_list(vlans))]
            if node.children or not key.startswith("vlan "):
                out += [""] * key.startswith("interface ") + list(indented(node, "  "))
            if defaults and key.startswith("interface ") and "shutdown" not in node.children:
                out.append("  shutdown" if is_shut(config, node) else "  no shutdown")
        hidden = {"system default switchport": "", "system default switchport shutdown": "no "}
        out += [no + key for key, no in hidden.items() if defaults and key not in config.children]
        return "\n".join([*out, ""])

    def show(self, words: list[str]) -> str:
        title = f"\n!Command: show {' '.join(words)}\n"
        header = f"{title}!Running configuration last done at: {self.changed_at}\n!Time: {clock()}\n\n"
        match words:
            case ["running-config", "interface", *only]:
                return header + self.text(Node(children={row[0]: row[1] for row in self.ports(*only)}))
            case ["running-config", *every]:
                return header + self.text(self.config, bool(every))
            case ["startup-config"]:
                return f"{title}!Startup config saved at: {self.saved_at}\n\n{self.text(self.startup)}"
            case ["ip", "access-lists", *only]:
                return self.access_lists(only)
            case ["file", name]:
                return self.stored_file(name)
            case ["vlan", *_]:
                rows = (list(row.values()) for row in self.vlans())
                return "\n".join([f"VLAN {'Name':32} Status", *(f"{row[0]:4} {row[2]:32} {row[3]}" for row in rows)])
            case ["interface", *only]:
                rows = (list(self.port(*row[:2]).values()) for row in self.ports(*only))
                return "\n".join("{} is {}\nadmin state is {}".format(*row) for row in rows)
            case ["feature"]:
                return "\n".join(f"{name:22} 1          enabled" for name, _ in self.config.sections("feature "))
        text = TEXTS.get(words[0], "")
        return text.format(hostname=self.config.value("hostname"), serial=self.serial, version=self.version)

    def stored_file(self, name: str) -> str:
        """`bootflash:NAME` is the file USER.NAME."""
        file = self.file(name.removeprefix("bootflash:").replace("/", ""))
        if not file.is_file():
            raise Refused("No such file or directory")
        return file.read_text()

    def vlans(self) -> list[Data]:
        return [
            {
                "vlanshowbr-vlanid": vlan,
                "vlanshowbr-vlanid-utf": vlan,
                "vlanshowbr-vlanname": node.value("name", "default" if vlan == "1" else f"VLAN{int(vlan):04}"),
                "vlanshowbr-vlanstate": node.value("state", "active"),
                "vlanshowbr-shutstate": "shutdown" if "shutdown" in node.children else "noshutdown",
            }
            for vlan, node in self.config.sections("vlan ")
        ]

    def port(self, name: str, node: Node) -> Data:
        state, digits = "down" if is_shut(self.config, node) else "up", hardware_address(name)
        mac, mtu = f"{digits[:4]}.{digits[4:8]}.{digits[8:]}", node.value("mtu", "1500")
        address, _, length = node.value("ip address").partition("/")
        row: Data = {"interface": name}
        if name.startswith("Vlan"):
            kind = "svi"
            row |= {
                "svi_line_proto": state,
                "svi_admin_state": state,
                "svi_mac": mac,
                "svi_mtu": mtu,
                "svi_bw": "1000000",
            }
        else:
            kind = "eth"
            row |= {"state": state, "admin_state": state, "eth_hw_desc": "100/1000/10000 Ethernet", "eth_hw_addr": mac}
            row |= {"eth_mtu": mtu, "eth_bw": "10000000", "eth_duplex": "full", "eth_speed": "10 Gb/s"}
            row |= {"eth_mode": node.value("switchport mode", "access")} if is_switched(self.config, node) else {}
        row |= {"desc": node.value("description")} if "description" in node.children else {}
        return row | ({f"{kind}_ip_addr": address, f"{kind}_ip_mask": length} if address else {})

    def data(self, words: list[str]) -> Data | None:
        match words:
            case ["version"]:
                return {
                    "bios_ver_str": "05.47",
                    "kickstart_ver_str": self.version,
                    "nxos_ver_str": self.version,
                    "kick_file_name": "bootflash:///nxos64-cs.bin",
                    "chassis_id": "Nexus9000 C93180YC-FX Chassis",
                    "memory": 24569356,
                    "proc_board_id": self.serial,
                    "host_name": self.config.value("hostname"),
                    "rr_reason": "Reset Requested by CLI command reload",
                }
            case ["hostname"]:
                return {"hostname": self.config.value("hostname")}
            case ["license", _]:
                return {"host_id": f"VDH={self.serial}"}
            case ["vlan", *brief]:
                modes = [
                    {"vlanshowinfo-vlanid": vlan, "vlanshowinfo-media-type": "enet", "vlanshowinfo-vlanmode": "ce-vlan"}
                    for vlan, _ in self.config.sections("vlan ")
                ]
                return (
                    table("vlanbriefxbrief", self.vlans())
                    if brief
                    else table("vlanbrief", self.vlans()) | table("mtuinfo", modes)
                )
            case ["interface", *only]:
                return table("interface", [self.port(*row[:2]) for row in self.ports(*only)])
            case ["ipv6", *_]:
                found = ((name, self.addresses(node, "ipv6")) for name, node, *_ in self.ports())
                return table(
                    "intf",
                    [
                        {"intf-name": name, "addr": own[0].lower(), "prefix": own[0].lower()}
                        for name, own in found
                        if own
                    ],
                )
            case ["lldp", *_]:
                return table("nbor", [{"chassis_id": "spine1", "l_port_id": "Eth1/1", "port_id": "Ethernet1/7"}])
            case ["cdp", *_]:
                row = {"device_id": "spine2", "sysname": "spine2", "intf_id": "Ethernet1/2", "port_id": "Ethernet1/7"}
                return table("cdp_neighbor_detail_info", [row])
            case ["system", _]:
                return {
                    "memory_usage_total": "24569356",
                    "memory_usage_used": "8192000",
                    "memory_usage_free": "16377356",
                }
            case ["processes", _]:
                return {
                    "fivesec_percent": "4",
                    "fivesec_intr_percent": "1",
                    "onemin_percent": "3",
                    "fivemin_percent": "2",
                }
            case ["module"]:
                row = {"modinf": "1", "ports": "54", "modtype": "48x10/25G + 6x40/100G Ethernet Module"}
                return table("modinfo", [row | {"model": "N9K-C93180YC-FX", "status": "active *"}])
            case ["environment", "fan"]:
                fan = {"fanmodel": "NXA-FAN-30CFM-B", "fanhwver": "--", "fandir": "front-to-back", "fanstatus": "Ok"}
                return {"fandetails": table("faninfo", [{"fanname": f"Fan{at}(sys_fan{at})"} | fan for at in (1, 2)])}
            case ["environment", "power"]:
                supply = {
                    "psmodel": "NXA-PAC-500W-PI",
                    "actual_out": "80 W",
                    "actual_input": "91 W",
                    "tot_capa": "500 W",
                }
                return {"powersup": table("psinfo", [{"psnum": at, "ps_status": "Ok"} | supply for at in "12"])}
        return None


class NxosSession(DatacenterSession):
    device: Nxos
    commands = compile_rules(COMMANDS, PORTS)
    refusals: ClassVar = {
        kind: f"% {kind} command at '^' marker." for kind in ("Invalid", "Incomplete", "Ambiguous")
    } | {"json": "% Invalid command: structured output is not supported"}
    saved = f"[{'#' * 40}] 100%\nCopy complete, now saving to disk (please wait)...\nCopy complete."

    def __init__(self, device: Nxos, process: asyncssh.SSHServerProcess[str]) -> None:
        super().__init__(device, process)
        self.enabled = True

    @property
    def prompt(self) -> str:
        name = self.device.config.value("hostname", "switch")
        if not self.editor:
            return f"{name}# "
        parts = ["config", *["dual-stage"] * bool(self.staged), *(mode for mode, _ in self.editor.stack[1:][-1:])]
        return "> " if self.editor.banner else f"{name}({'-'.join(parts)})# "

    async def act(self, words: list[str]) -> None:
        device, staged = self.device, self.staged
        match words:
            case ["terminal", *_]:
                pass
            case ["configure", "dual-stage"] if int(device.version.partition(".")[0]) >= 10:
                self.say("Enter configuration commands, one per line. End with CNTL/Z.")
                self.editor = NxosEditor(copy.deepcopy(device.config))
            case ["configure", "replace", name]:
                editor = NxosEditor(Node(), booting=True)
                for line in device.stored_file(name).splitlines():
                    editor.enter(line)
                device.restore(editor.root)
                self.say("Configure replace completed successfully.")
            case ["checkpoint", name]:
                device.make_checkpoint(name, "ERROR: Maximum number of user checkpoints reached")
                self.say("..Done")
            case ["no", "checkpoint", name]:
                device.delete_checkpoint(name, "ERROR: Checkpoint does not exist")
                self.say("Done")
            case ["rollback", _, _, name]:
                device.restore_checkpoint(name, "ERROR: Checkpoint does not exist")
                self.say("Generating Rollback Patch\nExecuting Rollback Patch\n\nRollback completed successfully.")
            case ["commit", *confirmed] if staged:
                is_only_confirming = device.revert and not confirmed and staged == device.config
                device.end_revert_timer(go_back=False)
                if not is_only_confirming:
                    device.commit(staged, int(confirmed[1]) if confirmed else 0)
                    self.say("Verification Succeeded.\n\nConfiguration committed by user 'admin'")
            case ["abort"] if staged:
                self.editor = None
            case _:
                raise Refused(column=0)
