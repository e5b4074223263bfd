"""Runs that meet a fault: each must report the truth, leave nothing half written, and converge afterwards."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from fault import cluster, links, shortages
from fault.project import Project, Scenario
from round_trip import HAS_HOST

SCENARIOS = cluster.SCENARIOS | links.SCENARIOS | shortages.SCENARIOS
# These keep the machine busy, so they start when the short time limits of the others have done their work.
HEAVY = ["among-200", "open-files"]


def run_scenario(program: str, name: str, scenario: Scenario) -> bool:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(program, Path(scratch))
        try:
            with project.cleanup:
                scenario.run(project)
        except Exception:
            print(f"faults: {name} FAILED\n{traceback.format_exc()}{project.output_tail()}\n", file=sys.stderr)
            return False
    print(f"faults: {name} passed in {time.monotonic() - started:.1f} s", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Scenarios: {', '.join(SCENARIOS)}")
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="scenario", help="a name, or such as 'upload-*'")
    args = parser.parse_args()
    for pattern in args.patterns:
        if not any(fnmatch(name, pattern) for name in SCENARIOS):
            parser.error(f"no scenario is called `{pattern}`")
    names = [name for name in SCENARIOS if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if left_out := [name for name in names if SCENARIOS[name].needs_root and not HAS_HOST]:
        print(f"faults: left out, since they need root: {', '.join(left_out)}")
    failed = []
    with ThreadPoolExecutor(len(names)) as pool:
        for is_heavy in (False, True):
            batch = [name for name in names if name not in left_out and (name in HEAVY) == is_heavy]
            results = pool.map(lambda name: run_scenario(args.program, name, SCENARIOS[name]), batch)
            failed += [name for name, has_passed in zip(batch, results, strict=True) if not has_passed]
    if failed:
        sys.exit(f"faults: failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
