"""A seeded property test of `net_config`, on the simulated switches and on FRR.

After each of a series of random intents, the owned part must equal the intent and the rest must be as it was. Check
mode must have named the same commands, a second run must send none, and `rollback_commands` must restore the start.
"""

import argparse
import json
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from intents import PLATFORMS, Platform
from terminal import LAB, login, ssh
from trees import Tree, split, text_of, tree_of

PLAY = """
- hosts: all
  gather_facts: false
  tasks:
    - net_config: &push {content: "{{ content }}", owns: "{{ owns }}", allow_empty: true}
      register: a
      check_mode: true
    - {net_config: *push, register: b}
    - {net_config: *push, register: c}
    - debug: {msg: "{{ [a.commands, b.commands, c.commands, b.rollback_commands] }}"}
"""


def meaning(tree: Tree) -> dict[str, object]:
    """The order of lines counts in an access list alone, and their numbers do not."""
    return {
        line: [" ".join(entry.lstrip("0123456789").split()) for entry in under]
        if "access-list" in line
        else meaning(under)
        for line, under in tree.items()
        if line != "no ip address"
    }


class Device:
    def __init__(self, platform: Platform) -> None:
        self.platform, self.is_router = platform, platform.network_os == "frr.frr.frr"
        switch = f"p{secrets.token_hex(5)}-{platform.network_os.rpartition('.')[2]}"
        self.user, self.address = ("admin", "127.0.2.1") if self.is_router else (switch, "127.0.3.1")
        if not self.is_router:
            (LAB / "switch" / f"{self.user}.quirks").write_text("priv15")

    def running(self) -> Tree:
        return tree_of(ssh(self.user, self.address, "show running-config"))

    def type(self, commands: list[str]) -> None:
        lines = "\n".join(["configure terminal", *commands, "end"])
        ssh(self.user, self.address, *((lines, "") if self.is_router else (None, f"{lines}\nexit\n")))

    def push(self, tool: list[str], intent: Tree) -> list[list[str]]:
        variables = login(self.platform.network_os, self.user) | {
            "content": text_of(intent),
            "owns": self.platform.owns,
        }
        with tempfile.TemporaryDirectory() as directory:
            (play := Path(directory) / "play.yml").write_text(PLAY)
            command = [*tool, str(play), "-i", f"{self.address},", "-e", json.dumps(variables)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode or not (found := re.search(r"=> (\{.*^\})", done.stdout, re.S | re.M)):
            sys.exit(f"{text_of(intent)}{done.stdout}{done.stderr}")
        results: list[list[str]] = json.loads(found[1])["msg"]
        return results


def errors_in_round(tool: list[str], device: Device, intent: Tree) -> list[str]:
    start = device.running()
    predicted, sent, again, rollback = device.push(tool, intent)
    owned, rest = split(device.running(), device.platform.owns)
    device.type(rollback)
    restored = device.running()
    device.type(sent)
    pairs = {
        "check mode and the run disagree": (predicted, sent),
        "the owned part is not the intent": (meaning(owned), meaning(intent)),
        "the rest changed": (rest, split(start, device.platform.owns)[1]),
        "a second run sent lines": (again, []),
        "the rollback did not restore the start": (restored, start),
    }
    return [
        f"{why}\n  {got}\n  {wanted}\n  {sent}\n  {rollback}" for why, (got, wanted) in pairs.items() if got != wanted
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("tool", nargs="+", help="target/debug/runbook apply")
    args = parser.parse_args()

    def rounds_on(device: Device) -> list[list[str]]:
        rng = random.Random(args.seed)
        intents = [device.platform.intent(rng) for _ in range(args.rounds)]
        # The router outlives the test, so its last intent is the empty one.
        return [errors_in_round(args.tool, device, intent) for intent in intents + [{}] * device.is_router]

    left_out = os.environ.get("LAB_LEFT_OUT", "").split()
    devices = [device for device in map(Device, PLATFORMS) if not (device.is_router and "router" in left_out)]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(rounds_on, devices))
    for device, rounds in zip(devices, results, strict=True):
        for number, errors in enumerate(rounds, 1):
            for error in errors:
                print(f"{device.platform.network_os}, seed {args.seed}, round {number}: {error}")
    failed = sum(bool(errors) for rounds in results for errors in rounds)
    print(f"owned sections: {sum(map(len, results)) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
