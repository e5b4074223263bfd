"""A seeded property test of `net_config` and `rollback` with BGP, OSPF and routing policy, on real FRR.

A push must leave what FRR shows when the same lines are typed on a blank router, a second run must send nothing, and
`runbook rollback` must restore the start. The test starts a router of its own, as it clears it in every round.
"""

import argparse
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from routing_intents import OWNS, UNOWNED, Parts, routing
from stores import Store
from terminal import LAB, TOP, login, ssh
from trees import Tree, difference, split, text_of, tree_of

PLAY = """
- hosts: all
  gather_facts: false
  tasks:
    - {net_config: {content: "{{ content }}", owns: "{{ owns }}"}, register: pushed}
    - debug: {msg: "{{ pushed.commands }}"}
"""
SHOW = "show running-config"
# vtysh shows these whatever is configured.
PREAMBLE = r"^(frr |hostname |service |no ip(v6)? forwarding)"


def is_listening(address: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, 2222)) == 0


def typed(tree: Tree) -> list[str]:
    def lines_of(line: str, under: Tree) -> list[str]:
        is_section = under or re.match("router |route-map |interface |vrf |address-family ", line)
        return [line, *typed(under), "exit"] if is_section else [line]

    return [it for line, under in tree.items() for it in lines_of(line, under)]


class Router:
    def __init__(self, address: str) -> None:
        self.address = address
        self.shown: Tree = {}

    def after(self, *steps: list[str]) -> list[Tree]:
        """What the router shows after each step. They share a session, because vtysh is slow to start."""
        script = "".join("\n".join(["configure terminal", *step, "end", SHOW, ""]) for step in steps)
        texts = re.findall(r"^Current configuration:$(.*?)^end$", ssh("admin", self.address, None, script), re.S | re.M)
        trees = [split(tree_of(text), [PREAMBLE])[1] for text in texts]
        self.shown = trees[-1]
        return trees

    def running(self) -> Tree:
        return self.after([])[0]

    def load(self, tree: Tree) -> Tree:
        """Types the lines on the blank router, and returns them as FRR spells them."""
        # An instance in a VRF goes before the default one, and a list after what uses it.
        order = sorted(self.shown, key=lambda line: (not line.startswith("router "), " vrf " not in line))
        blank, loaded = self.after([f"no {line}" for line in order], typed(tree))
        if blank:
            sys.exit(f"The router could not be cleared:\n{text_of(blank)}")
        return loaded


@contextmanager
def own_router() -> Iterator[Router]:
    address = next(it for it in (f"127.0.2.{n}" for n in random.sample(range(2, 255), 20)) if not is_listening(it))
    name = f"r{address.rpartition('.')[2]}"
    (LAB / "box" / name).mkdir(exist_ok=True)
    # The router ends with this process, however that ends.
    command = ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child", "--uts"]
    command += [str(TOP / "tests/lab/box/init"), str(LAB), name, address, "router"]
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    with open(LAB / f"log/{name}.log", "w") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
    try:
        while not is_listening(address):
            if process.poll() is not None:
                sys.exit(f"The router did not start; see {log.name}")
            time.sleep(0.1)
        yield Router(address)
    finally:
        process.kill()
        process.wait()
        (LAB / "box" / name).rmdir()


@dataclass
class Trial:
    runbook: str
    router: Router
    seed: str

    def run(self, directory: Path, state: str, *arguments: str) -> tuple[int, str]:
        done = subprocess.run(
            [self.runbook, *arguments],
            cwd=directory,
            env=os.environ | Store.directory(directory / state).variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout

    def error(self, directory: Path, start: Tree, goal: Tree) -> str | None:
        owned, rest = split(goal, OWNS)
        host = login("frr.frr.frr", "admin") | {"content": text_of(owned), "owns": OWNS}
        (directory / "hosts.json").write_text(json.dumps({"all": {"hosts": {self.router.address: host}}}))
        (directory / "play.yml").write_text(PLAY)
        apply = ["apply", "play.yml", "-i", "hosts.json"]

        code, output = self.run(directory, "first", *apply)
        pushed, others = split(self.router.running(), OWNS)
        if others != rest:
            return f"lines outside `owns` changed\n{difference(rest, others)}{output}"
        if code:
            left = difference(start, pushed | others)
            return f"the push failed, and {'left this' if left else 'left the start'}\n{left}{output}"
        if pushed != owned:
            return f"the push did not reach the intent (-)\n{difference(owned, pushed)}{output}"
        if (" changed=1 " in output) != (start != goal):
            return f"`changed` is wrong\n{output}"
        # With a journal of its own, the second run is not the one that is rolled back.
        code, again = self.run(directory, "second", *apply)
        if code or " changed=0 " not in again or '"msg": []' not in again:
            return f"a second run sent lines or reported a change\n{again}"
        if start == goal:
            return None
        code, output = self.run(directory, "first", "rollback", "-i", "hosts.json")
        if (left := difference(start, self.router.running())) or code:
            return f"the rollback failed, or did not restore the start (-)\n{left}{output}"
        return None

    def failure(self, changed: list[str]) -> str | None:
        goal = self.router.load(routing(Parts(self.seed, frozenset(changed))) | UNOWNED)
        start = self.router.load(routing(Parts(self.seed)) | UNOWNED)
        if split(start, OWNS)[1] != UNOWNED:
            sys.exit(f"FRR does not show what was typed:\n{difference(UNOWNED, split(start, OWNS)[1])}")
        with tempfile.TemporaryDirectory() as directory:
            error = self.error(Path(directory), start, goal)
        return error and f"{error.rstrip()}\nFrom the start (-) to the intent (+):\n{difference(start, goal)}"

    def narrowed(self, changed: list[str], failure: str) -> str:
        """The failure with fewer changed parts, for as long as one half of them is enough."""
        middle = len(changed) // 2
        for half in (changed[:middle], changed[middle:]) if middle else ():
            if smaller := self.failure(half):
                return self.narrowed(half, smaller)
        return failure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--only", type=int, metavar="ROUND", help="run this round alone")
    parser.add_argument("--narrow", type=int, default=1, metavar="COUNT", help="how many failures to narrow down")
    parser.add_argument("runbook", type=os.path.abspath)
    args = parser.parse_args()
    if "router" in os.environ.get("LAB_LEFT_OUT", "").split():
        print("FRR routing: left out, as the lab has no router")
        return 0

    rounds, failed = [args.only] if args.only else range(1, args.rounds + 1), 0
    with own_router() as router:
        for number in rounds:
            trial = Trial(args.runbook, router, f"{args.seed}.{number}")
            routing(parts := Parts(trial.seed))
            rng = random.Random(trial.seed)
            share = rng.choice([0.15, 0.3, 0.6])
            changed = [name for name in sorted(parts.names) if rng.random() < share]
            if failure := trial.failure(changed):
                failed += 1
                failure = trial.narrowed(changed, failure) if failed <= args.narrow else failure
                print(f"--seed {args.seed} --only {number}: {failure}", flush=True)
    print(f"FRR routing: {len(rounds) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
