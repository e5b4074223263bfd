"""Times runbook on work of two sizes, and prints how time and memory grow."""

import argparse
import json
import os
import secrets
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import Run, timed
from workloads import LAB, SWITCH_CREDENTIALS, Trial

Task = dict[str, object]


def play(runbook: str, tasks: list[Task], host: str, expected: str, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
        Path(directory, "hosts.ini").write_text(f"n0 {host}")
        run = timed([runbook, "apply", "play.yml", "-i", "hosts.ini", *flags], {"HOME": directory}, Path(directory))
    if expected not in run.output:
        sys.exit(f"{run.output[-2000:]}\nthe output lacks `{expected}`")
    return run


def workload(name: str, runbook: str, size: int) -> Run:
    """The first run and the second together."""
    first, again = Trial(name, size).run(runbook)
    return Run(first.seconds + again.seconds, max(first.peak_mib, again.peak_mib), "")


def tasks_in_a_play(runbook: str, size: int) -> Run:
    tasks: list[Task] = [{"set_fact": {f"v{n}": f"{{{{ v{n - 1} | default(0) + 1 }}}}"}} for n in range(1, size + 1)]
    return play(runbook, tasks, "ansible_connection=local", f"ok={size} ")


def items_in_a_loop(runbook: str, size: int) -> Run:
    task: Task = {"set_fact": {"n": "{{ item + 1 }}"}, "loop": f"{{{{ range({size}) | list }}}}", "register": "all"}
    return play(runbook, [task], "ansible_connection=local", f"(item={size - 1})")


def lines_of_a_configuration(runbook: str, size: int) -> Run:
    """A check of that many lines against a switch that has every second one."""
    routes = [f"ip route 10.{n // 256}.{n % 256}.0 255.255.255.0 192.0.2.1" for n in range(size)]
    user = f"b{secrets.token_hex(4)}-n0"
    (LAB / f"switch/{user}.seed").write_text("\n".join(["hostname n0", *routes[::2]]))
    tasks: list[Task] = [{"cli_config": {"config": "\n".join(routes)}}]
    # The simulator reads its seed at the first login.
    check = partial(play, runbook, tasks, f"ansible_port=2222 ansible_user={user} {SWITCH_CREDENTIALS}")
    check("changed=1", "--check")
    return check(f"+{routes[-1]}", "--check", "--diff")


ROWS: list[tuple[str, Callable[[str, int], Run], int, int]] = [
    ("engine: hosts", partial(workload, "engine"), 200, 20_000),
    ("engine: hosts", partial(workload, "engine"), 2000, 20_000),
    ("k8s: apps", partial(workload, "k8s"), 50, 500),
    ("hosts: hosts", partial(workload, "hosts"), 10, 100),
    ("switches: devices", partial(workload, "switches"), 20, 200),
    ("tasks in a play", tasks_in_a_play, 1000, 10_000),
    ("items in a loop", items_in_a_loop, 10_000, 100_000),
    ("lines of a configuration", lines_of_a_configuration, 1000, 10_000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runbook", type=os.path.abspath, help="a release build")
    parser.add_argument("--only", default="", help="a part of a row's name")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| What grows | Sizes | Time | Memory |\n|-|-|-|-|")
    for name, measure, *sizes in (row for row in ROWS if args.only in row[0]):
        rounds = [[measure(args.runbook, size) for size in sizes] for _ in range(args.rounds)]
        short, long = (statistics.median(one[at].seconds for one in rounds) for at in (0, 1))
        little, much = (statistics.median(one[at].peak_mib for one in rounds) for at in (0, 1))
        time, memory = f"{short:.2f} s, {long:.2f} s", f"{little:.0f} MiB, {much:.0f} MiB"
        growth = f"**{long / short:.1f}x** ({time}) | **{much / little:.1f}x** ({memory})"
        print(f"| {name} | {sizes[0]:,} to {sizes[1]:,} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
