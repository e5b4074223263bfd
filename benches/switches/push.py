"""The work of play.yml with netmiko on threads, as Nornir runs it: read, compare, send what is missing."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jinja2 import Template
from netmiko import ConnectHandler

run, size, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
template = Template(Path("access.j2").read_text(), trim_blocks=True)


def push(name: str) -> None:
    wanted = ["ntp server 192.0.2.10", "logging host 192.0.2.20"]
    wanted += template.render(inventory_hostname=name).splitlines()
    with ConnectHandler(
        device_type="cisco_ios",
        host="127.0.3.1",
        port=port,
        username=f"{run}-{name}",
        password="lab",
        secret="enable-lab",
    ) as device:
        device.enable()
        running = set(device.send_command("show running-config").splitlines())
        if not running.issuperset(wanted):
            device.send_config_set(wanted)


with ThreadPoolExecutor(100) as pool:
    list(pool.map(push, [f"n{n}" for n in range(size)]))
