"""Times runbook beside the fastest tool of each field, in turn, and prints a table."""

import argparse
import os
import statistics
from pathlib import Path

import chart
import delay
from workloads import SIZES, TARGETS, Trial

FAR_PORT = 26443
# The workload, the milliseconds added to each round trip, and the peer.
ROWS = [
    ("k8s", 0, "kubectl"),
    ("k8s", 30, "kubectl"),
    ("hosts", 0, "pyinfra"),
    ("hosts", 30, "pyinfra"),
    ("switches", 0, "netmiko"),
    ("engine", 0, "Ansible"),
]


def medians(workload: str, port: int, tools: list[str], rounds: int) -> list[list[float]]:
    """For each tool, the seconds of the first run and of the second."""
    runs = [[Trial(workload, SIZES[workload], port).run(tool) for tool in tools] for _ in range(rounds)]
    return [[statistics.median(one[tool][run].seconds for one in runs) for run in (0, 1)] for tool in (0, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runbook", type=os.path.abspath, help="a release build")
    parser.add_argument("--only", choices=SIZES, nargs="+", default=SIZES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()
    print("| Workload | Peer | First run | Nothing to change |\n|-|-|-|-|")
    bars = []
    for workload, round_trip, peer in (row for row in ROWS if row[0] in args.only):
        if round_trip:
            delay.serve_in_background(TARGETS[workload][0], FAR_PORT, TARGETS[workload][1], round_trip / 2000)
        ours, theirs = medians(workload, FAR_PORT if round_trip else 0, [args.runbook, peer], args.rounds)
        label = f"{workload}, {round_trip} ms away" if round_trip else workload
        pairs = list(zip(ours, theirs, strict=True))
        cells = " | ".join(f"**{its / own:.1f}x** ({own:.2f} s, {its:.2f} s)" for own, its in pairs)
        print(f"| {label} | {peer} | {cells} |", flush=True)
        bars.append((f"{label}: {peer}", [its / own for own, its in pairs]))
    if args.chart:
        args.chart.write_text(chart.draw(bars))


if __name__ == "__main__":
    main()
