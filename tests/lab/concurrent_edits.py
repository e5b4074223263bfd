"""Many hosts edit one file at once, while a program outside the run writes to it too. No line may be lost.

Without an outside writer, the journal must also be true: a rollback gives back the file as it was.
"""

import argparse
import fcntl
import json
import os
import random
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

START = "# members\n"
OUTSIDE_WRITES = 40
# Each edit leaves a line that holds the name of its host and its own name.
EDITS: dict[str, dict[str, str]] = {
    "lineinfile": {"line": "LINE"},
    "blockinfile": {"block": "LINE", "marker": "# {mark} {{ inventory_hostname }}"},
    "replace": {"regexp": "^# members$", "replace": "# members\nLINE"},
    "ini_file": {"option": "LINE", "value": "1", "section": "{{ inventory_hostname }}"},
    "known_hosts": {"name": "LINE", "key": "LINE ssh-ed25519 AAAA"},
}


def append(path: Path, line: str) -> bool:
    """Appends without a lock. Returns False if the file had been replaced by then, as such a line may be lost."""
    with path.open("a") as file:
        file.write(line)
        file.flush()
        return os.path.samestat(os.fstat(file.fileno()), path.stat())


def replace_under_lock(path: Path, line: str) -> bool:
    """Renames an edited copy into place while it holds the lock on the current file."""
    while True:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                path.with_suffix(".new").write_text(file.read() + line)
                path.with_suffix(".new").replace(path)
                return True


WRITERS: list[Callable[[Path, str], bool] | None] = [append, replace_under_lock, None]


def write_play(directory: Path, chance: random.Random) -> list[str]:
    """Returns the lines that the run must add."""
    hosts = [f"node{number}" for number in range(chance.randint(8, 12))]
    edits = chance.sample(sorted(EDITS), 2)
    (directory / "hosts").write_text("".join(f"{host} ansible_connection=local\n" for host in hosts))
    tasks = []
    for module in edits:
        line = "{{ inventory_hostname }}-" + module
        options = {name: value.replace("LINE", line) for name, value in EDITS[module].items()}
        delegation = chance.choice([{}, {"delegate_to": "localhost"}])
        tasks.append({module: options | {"path": chance.choice(["members", "link/members"])}, **delegation})
    play = {"hosts": "all", "gather_facts": False, "strategy": chance.choice(["linear", "free"]), "tasks": tasks}
    (directory / "play.json").write_text(json.dumps([play]))
    (directory / "link").symlink_to(".")
    return [f"{host}-{module}" for host in hosts for module in edits]


def play_round(program: str, directory: Path, number: int, chance: random.Random) -> None:
    path, writer = directory / "members", WRITERS[number % len(WRITERS)]
    path.write_text(START)
    expected = write_play(directory, chance)
    has_ended = threading.Event()

    def write_outside(write: Callable[[Path, str], bool]) -> None:
        while path.read_text() == START and not has_ended.wait(0.002):
            pass
        for line in (f"outside{index}" for index in range(OUTSIDE_WRITES)):
            if write(path, line + "\n"):
                expected.append(line)
            has_ended.wait(chance.uniform(0, 0.03))

    def run(*words: str) -> None:
        env = os.environ | {"RUNBOOK_STATE_DIR": str(directory / "state")}
        ended = subprocess.run([program, *words, "-i", "hosts"], cwd=directory, env=env, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr

    outside = [threading.Thread(target=write_outside, args=[writer])] if writer else []
    for thread in outside:
        thread.start()
    try:
        run("apply", "play.json")
    finally:
        has_ended.set()
        for thread in outside:
            thread.join()
    found = Counter(path.read_text().split())
    wrong = {line: found[line] for line in expected if found[line] != 1}
    assert not wrong, f"{len(wrong)} of {len(expected)} lines are not there once: {wrong}"
    assert not list(directory.glob(".runbook-*")), "a temporary file is left"
    if writer is None:
        run("rollback")
        assert path.read_text() == START, f"the rollback has left:\n{path.read_text()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=len(WRITERS))
    options = parser.parse_args()
    for number in range(options.rounds):
        print(f"seed {options.seed}, round {number + 1}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            play_round(options.program, Path(directory), number, random.Random(f"{options.seed}/{number}"))


if __name__ == "__main__":
    main()
