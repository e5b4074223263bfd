"""Checks `net_config` against real running configurations, with no device.

Each configuration, as its own intent, must send nothing. With one random line dropped or changed, it must send
nothing that removes another line. DIRECTORY holds ios/*.cfg, nxos/*.cfg and eos/*.cfg.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from printed import Line, read
from removals import Device, Place

NETWORK_OS = {"ios": "cisco.ios.ios", "nxos": "cisco.nxos.nxos", "eos": "arista.eos.eos"}
# The results go to a file, because the output hides secrets.
PLAY = """
- hosts: all
  gather_facts: false
  tasks:
    - net_config:
        running_config: "{{ lookup('file', running) }}"
        content: "{{ lookup('file', inventory_hostname ~ '.cfg') }}"
        owns: ['^']
      register: result
      ignore_errors: true
- hosts: localhost
  gather_facts: false
  tasks:
    - copy:
        content: "{{ dict(groups.all | zip(groups.all | map('extract', hostvars, 'result'))) | to_json }}"
        dest: "{{ playbook_dir }}/results.json"
"""
HOSTS_IN_A_RUN = 200
# No command changes these lines: the device writes them by itself.
OF_THE_DEVICE = r"version |boot-(start|end)-marker|license udi |ntp clock-period |no ip address$|vlan 1(,[\d,-]+)?$"
# These sections can only be emptied, so there is nothing to send for one that is empty.
PERMANENT = r"interface (\S*Ethernet|\S*GigE|Serial|mgmt|Management|Vlan1$)|line |control-plane$|redundancy$"
NUMBER = re.compile(r"(?<=[ .])\d+(?=$| |/\d+( |$))")

FAILURES = ["refused", "sent lines for no change", "removed another line", "removed lines that need the edited one"]
# Nothing is sent for a line that the device shows by itself, such as a default or one that cannot be removed.
NOTES = ["sent nothing", "refused to drop a line that others need", "removed another line and put it back"]


@dataclass
class Trial:
    file: Path
    kind: str
    intent: list[str]
    edit: str = ""


def rows_of(file: Path) -> list[str]:
    return file.read_text().splitlines()


def pick(rng: random.Random, lines: list[tuple[Place, Line]]) -> tuple[Place, Line]:
    """Each kind of line is as likely as the next, or most edits would be to ports."""
    kinds = defaultdict(list)
    for place, line in lines:
        kinds[place[0].split()[0], re.sub(r"\S*[\dA-Z]\S*", "", " ".join(line.text.split()[:3]))].append((place, line))
    return rng.choice(rng.choice(list(kinds.values())))


def unnumbered(row: str) -> str:
    """An access list cannot have an entry twice, whatever its numbers are."""
    return re.sub(r"^\d+ ", "", " ".join(row.split()))


def other_value(row: str) -> str | None:
    if re.match(r"\s*(description|remark|name|hostname|snmp-server (location|contact)) \S", row):
        return f"{row.rstrip()}x"
    # Another mask would not be one that a device takes.
    masks = [it.span() for it in re.finditer(r" (255|0)\.\d+\.\d+\.\d+", row)]
    numbers = [it for it in NUMBER.finditer(row.rstrip()) if not any(a <= it.start() < b for a, b in masks)]
    # The number after these words says how a secret is stored, and a first word that is a number is an entry's place.
    numbers = [it for it in numbers if not re.search(r"(^|secret|password|key|key-string|md5)\s*$", row[: it.start()])]
    if not numbers:
        return None
    last = numbers[-1]
    return f"{row[: last.start()]}{int(last[0]) + (-1 if int(last[0]) > 200 else 1)}{row[last.end() :]}"


def trials_of(file: Path, seed: int, edits: int) -> Iterator[Trial]:
    rng, rows = random.Random(f"{seed} {file.name}"), rows_of(file)
    yield Trial(file, "as it is", rows)
    everything = list(read(rows).walk())
    copies = Counter(place for place, _ in everything)
    lines = [
        (place, line)
        for place, line in everything
        if copies[place] == 1
        and not re.match(OF_THE_DEVICE, line.text)
        and not (re.match(PERMANENT, line.text) and all(it.text == "no ip address" for it in line.under))
    ]
    taken = {(*place[:-1], unnumbered(place[-1])) for place in copies}
    values = [
        (place, line)
        for place, line in lines
        if line.end == line.first + 1
        and not re.match("no |default |interface |line |banner ", line.text)
        and (other := other_value(rows[line.first]))
        and (*place[:-1], unnumbered(other)) not in taken
    ]
    for _ in range(edits):
        place, line = pick(rng, lines)
        yield Trial(file, "dropped", rows[: line.first] + rows[line.end :], " > ".join(place))
        place, line = pick(rng, values)
        row = other_value(rows[line.first]) or ""
        yield Trial(
            file, "changed", [*rows[: line.first], row, *rows[line.end :]], f"{' > '.join(place)} => {row.strip()}"
        )


def results_of(runbook: str, trials: list[Trial]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as name:
        directory, hosts = Path(name), {}
        for number, trial in enumerate(trials):
            hosts[f"t{number}"] = {"ansible_network_os": NETWORK_OS[trial.file.parent.name], "running": str(trial.file)}
            (directory / f"t{number}.cfg").write_text("\n".join(trial.intent))
        (directory / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
        (directory / "play.yml").write_text(PLAY)
        command = [runbook, "apply", "play.yml", "-i", "hosts.json", "--state-dir", "state"]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
        results = json.loads((directory / "results.json").read_text())
    return [results[host] for host in hosts]


def verdict(trial: Trial, result: dict[str, Any]) -> tuple[str, list[str]]:
    """One of the failures or notes, or `passed`, with the lines that show why."""
    if result.get("failed"):
        is_needed = trial.edit and "stays and needs it" in result["msg"]
        return "refused to drop a line that others need" if is_needed else "refused", [result["msg"]]
    commands = result["commands"]
    sent = [f"sent: {' | '.join(commands)[:600]!r}"]
    if not trial.edit:
        return ("sent lines for no change", sent) if commands else ("passed", [])
    if not commands:
        return "sent nothing", []
    device = Device(trial.file.parent.name, rows_of(trial.file), trial.intent)
    device.type_all(commands)
    for name, found in [
        ("removed another line", device.lost() - device.orphans),
        ("removed lines that need the edited one", device.lost()),
        ("removed another line and put it back", device.put_back()),
    ]:
        if found:
            return name, sent + [f"removed: {' > '.join(place)}" for place in sorted(found)[:3]]
    return "passed", []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edits", type=int, default=1, help="how many lines of each file to drop, and to change")
    parser.add_argument("--files", default="*/*.cfg", metavar="GLOB", help="only these files of the directory")
    parser.add_argument("runbook", type=os.path.abspath)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()

    files = [file for file in sorted(args.directory.resolve().glob(args.files)) if file.parent.name in NETWORK_OS]
    if not files:
        parser.error(f"`{args.directory}` has no `{args.files}` under ios, nxos or eos")
    trials = [trial for file in files for trial in trials_of(file, args.seed, args.edits)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for first in range(0, len(trials), HOSTS_IN_A_RUN):
        batch = trials[first : first + HOSTS_IN_A_RUN]
        for trial, result in zip(batch, results_of(args.runbook, batch), strict=True):
            name, reasons = verdict(trial, result)
            platform = trial.file.parent.name
            counts[trial.kind][platform] += 1
            counts[name][platform] += 1
            if name != "passed":
                heading = f"{'FAILED' if name in FAILURES else 'note'}: {name}: {platform}/{trial.file.name}"
                print(heading, f"{trial.kind} {trial.edit}", *reasons, sep="\n    ", flush=True)

    print(f"\n{'':40}", *(f"{platform:>6}" for platform in NETWORK_OS))
    for name in ["as it is", "dropped", "changed", "passed", *NOTES, *FAILURES]:
        print(f"{name:40}", *(f"{counts[name][platform]:6}" for platform in NETWORK_OS))
    return int(any(counts[name] for name in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
