"""Timing one command on a machine that is otherwise at rest."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    peak_mib: float
    output: str


def timed(command: list[str], environment: dict[str, str], directory: Path) -> Run:
    wait_until_idle()
    with tempfile.TemporaryFile("w+") as out:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, env=os.environ | environment, stdin=subprocess.DEVNULL, stdout=out, stderr=out
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        run = Run(seconds, usage.ru_maxrss / 1024, out.read())
    if process.returncode:
        sys.exit(f"{run.output[-2000:]}\n{command[0]} failed")
    return run


def wait_until_idle() -> None:
    """Lets the cluster's controllers finish with the last writes, so that they slow no one's run."""

    def busy_ticks() -> int:
        user, nice, system, _idle, _waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
        return user + nice + system + sum(interrupts)

    for _ in range(120):
        before = busy_ticks()
        time.sleep(0.25)
        if busy_ticks() - before < 10:
            return
