"""Several runs start at once on one environment, and some are killed, with the lock in a directory and in S3.

The changes of two runs must never interleave on a host, and no lock may outlive its expiry.
"""

import argparse
import json
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from stores import Store

HOSTS = ["one", "two", "three"]
STEPS = 5
EXPIRY = 4
# The lock of a process that has died on the same machine is free at once. From outside its own namespace, a process
# looks as if it were on another machine.
ELSEWHERE = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


def step(number: int) -> dict[str, object]:
    return {"lineinfile": {"path": "{{ inventory_hostname }}.log", "line": f"{{{{ run }}}} {number}", "create": True}}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "a run makes no progress"
        time.sleep(0.002)


class Site:
    """Hosts that are files on this machine, to which each run adds lines with its name."""

    def __init__(self, program: str, directory: Path, store: Store) -> None:
        self.program, self.directory, self.store = program, directory, store
        self.started: list[subprocess.Popen[bytes]] = []
        # Each run and all that it starts inherit the writing end, so the reading end tells when the last has ended.
        self.all_ended, self.inherited = os.pipe()
        (directory / "hosts").write_text("".join(f"{host} ansible_connection=local\n" for host in HOSTS))
        gate = {"wait_for": {"path": "{{ run }}.go", "sleep": 1}}
        for name, tasks in (("steps", [step(it) for it in range(STEPS)]), ("gated", [step(0), gate, step(1)])):
            play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
            (directory / f"{name}.json").write_text(json.dumps([play]))

    def start(self, name: str, words: str, expiry: int = EXPIRY, elsewhere: bool = False) -> subprocess.Popen[bytes]:
        command = [*(ELSEWHERE if elsewhere else []), self.program, *words.split(), "-i", "hosts"]
        if words.startswith(("apply", "plan")):
            command += ["-e", f"run={name}"]
        env = os.environ | self.store.variables | {"RUNBOOK_LOCK_EXPIRY": f"{expiry}s"}
        with (self.directory / f"{name}.out").open("w") as out:
            process = subprocess.Popen(
                command,
                cwd=self.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                pass_fds=[self.inherited],
            )
        self.started.append(process)
        return process

    def close(self) -> None:
        """Ends all runs, and waits for the shells of killed ones, which finish the write that they have begun."""
        for process in self.started:
            process.kill()
            process.wait()
        os.close(self.inherited)
        assert select.select([self.all_ended], [], [], 120)[0], "a process outlives its killed run"
        os.close(self.all_ended)

    def finish(self, name: str, process: subprocess.Popen[bytes], succeeds: bool = True, says: str = "") -> None:
        code = process.wait(timeout=180)
        output = (self.directory / f"{name}.out").read_text()
        assert (code == 0) == succeeds and says in output, f"`{name}` exited with {code}:\n{output}"

    def run(self, name: str, words: str, succeeds: bool = True, says: str = "") -> None:
        self.finish(name, self.start(name, words), succeeds, says)

    def writers(self, host: str) -> list[str]:
        """For each line of the host's file, the run that wrote it."""
        log = self.directory / f"{host}.log"
        return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []

    def start_gated(self, name: str, expiry: int = EXPIRY, elsewhere: bool = False) -> subprocess.Popen[bytes]:
        """Starts a run that changes the first host once, and then waits for `open_gate`."""
        process = self.start(name, f"apply gated.json -l {HOSTS[0]}", expiry, elsewhere)
        wait_until(lambda: "TASK [wait_for]" in (self.directory / f"{name}.out").read_text())
        return process

    def open_gate(self, name: str) -> None:
        (self.directory / f"{name}.go").touch()


def race(site: Site, rng: random.Random, number: int, can_be_elsewhere: bool) -> None:
    hosts = {f"race{number}-{it}": rng.sample(HOSTS, rng.randint(1, len(HOSTS))) for it in range(6)}
    # A victim is killed when its first host has so many of its lines.
    victims = {name: rng.randint(1, STEPS - 1) for name in rng.sample(sorted(hosts), 2)}
    processes = {
        name: site.start(
            name, f"apply steps.json -l {','.join(its)}", elsewhere=rng.random() < 0.5 and can_be_elsewhere
        )
        for name, its in hosts.items()
    }

    def kill_those_that_are_due() -> bool:
        for name, lines in victims.items():
            if site.writers(hosts[name][0]).count(name) >= lines:
                processes[name].kill()
        return all(processes[name].poll() is not None for name in victims)

    wait_until(kill_those_that_are_due)
    for name in hosts.keys() - victims.keys():
        site.finish(name, processes[name])
        assert all(site.writers(host).count(name) == STEPS for host in hosts[name]), f"lines of `{name}` are lost"
    for host in HOSTS:
        turns = [name for name, _ in groupby(site.writers(host))]
        assert len(turns) == len(set(turns)), f"runs have interleaved on `{host}`: {site.writers(host)}"


def a_live_run_keeps_only_its_hosts(site: Site) -> None:
    holder = site.start_gated("holder")
    time.sleep(EXPIRY)
    site.run("second", "apply steps.json --lock-timeout 0", succeeds=False, says=f"`{HOSTS[0]}` is locked by")
    site.run("shard", f"apply steps.json --lock-timeout 0 -l {HOSTS[1]}")
    site.run("plan", "plan steps.json")
    site.run("unlock", "unlock", succeeds=False, says="its run is alive")
    site.open_gate("holder")
    site.finish("holder", holder)
    assert "second" not in site.writers(HOSTS[1]) and site.writers(HOSTS[0])[-2:] == ["holder"] * 2


def a_run_that_has_lost_its_lock_stops(site: Site) -> None:
    sleeper = site.start_gated("sleeper")
    sleeper.send_signal(signal.SIGSTOP)
    site.run("successor", "apply steps.json", says="is locked by")
    site.open_gate("sleeper")
    sleeper.send_signal(signal.SIGCONT)
    site.finish("sleeper", sleeper, succeeds=False, says="lost its lock")
    assert site.writers(HOSTS[0])[-STEPS - 1 :] == ["sleeper", *["successor"] * STEPS]


def the_lock_of_a_dead_run_ends(site: Site) -> None:
    def die(name: str, expiry: int) -> None:
        process = site.start_gated(name, expiry, elsewhere=True)
        process.kill()
        process.wait()

    die("brief", EXPIRY)
    time.sleep(EXPIRY + 0.5)
    site.run("after-expiry", "apply steps.json --lock-timeout 0")
    die("lasting", 3600)
    site.run("too-early", "apply steps.json --lock-timeout 0", succeeds=False, says="is locked by")
    site.run("unlock", "unlock --force", says="cleared")
    site.run("after-unlock", "apply steps.json --lock-timeout 0")


def check_store(program: str, in_bucket: bool, seed: int, rounds: int, can_be_elsewhere: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        site = Site(program, Path(scratch), Store.bucket() if in_bucket else Store.directory(Path(scratch) / "state"))
        rng = random.Random(2 * seed + in_bucket)
        try:
            a_live_run_keeps_only_its_hosts(site)
            a_run_that_has_lost_its_lock_stops(site)
            if can_be_elsewhere:
                the_lock_of_a_dead_run_ends(site)
            for number in range(rounds):
                race(site, rng, number, can_be_elsewhere)
        except AssertionError as error:
            sys.exit(f"locks: failed in {site.store.kind}, with seed {seed}: {error}")
        finally:
            site.close()
    print(f"locks: {rounds} races passed in {site.store.kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="on each kind of store")
    args = parser.parse_args()
    can_be_elsewhere = subprocess.run([*ELSEWHERE, "true"], capture_output=True, check=False).returncode == 0
    if not can_be_elsewhere:
        if os.environ.get("CI"):
            sys.exit("locks: CI leaves nothing out, but `unshare` fails here")
        print("locks: left out the runs on other machines, since `unshare` fails here")
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda it: check_store(args.program, it, args.seed, args.rounds, can_be_elsewhere), (False, True))
        )


if __name__ == "__main__":
    main()
