#!/usr/bin/env python3
"""Counts the Kustomizations and HelmReleases of other people's Flux repositories that runbook accepts.

    benches/flux_repositories.py RUNBOOK CHECKOUT:SRC[:SOURCE...]...

The lab must be up. SRC is a cluster's directory in the checkout. The checkout stands for `flux-system` and for each
SOURCE. It goes through `runbook status`, which writes nothing, and nothing leaves the machine.

What only the owners or the internet have gets stand-ins in a copy. The values that SOPS has encrypted become a fixed
text, the entries of `substituteFrom` become optional, and each chart that cannot be fetched becomes an empty one.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from offline import offline_environment

# Every field has been checked by then. What is missing is another repository, or one version of a chart.
EXTERNAL = re.compile(r"proxy|transport '\w+' not allowed|cannot fetch|cannot pull|has no chart `", re.I)
# These come from the empty cluster, and so after the source has been rendered.
RENDERED = re.compile(
    r"the cluster has no kind|namespaces? [`\"][^ ]* (not found|does not exist)|is neither in the repository nor"
    r"|is forbidden: User|cannot create the|( is missing| differs from the source|is not installed)$"
)


def add_stand_ins(checkout: Path) -> None:
    for file in (file for file in checkout.rglob("*.y*ml") if file.is_file()):
        text = old = file.read_text(errors="replace")
        if "ENC[AES256_GCM" in text:
            text = re.sub(r"(?m)^sops:\n(^ .*\n?)+|^ *#ENC\[.*\n", "", text)
            text = re.sub(r"ENC\[AES256_GCM[^]]*\]", "c3RhbmRpbg00", text)
        if "substituteFrom" in text:
            entries = r"(?m)^( *)substituteFrom:\n((\1( |- ).*\n?)+)"
            text = re.sub(entries, lambda found: f"{found[1]}substituteFrom:\n{as_optional(found[2])}", text)
        if text != old:
            file.write_text(text)


def as_optional(entries: str) -> str:
    entries = re.sub(r"(?m)^ *optional:.*\n", "", entries)
    return re.sub(r"(?m)^( *)- (kind|name):", r"\1- optional: true\n\1  \2:", entries)


def verdict(app: dict[str, Any]) -> tuple[str, str]:
    problem = "".join(app["problems"][-1:])
    if not problem or RENDERED.search(problem):
        return "accepted", ""
    if problem.endswith("`ResourceSet`"):
        return "is a ResourceSet", problem
    return "external" if EXTERNAL.search(problem) else "refused", problem


def add_charts(scratch: Path, apps: list[dict[str, Any]]) -> dict[str, str]:
    """Writes an empty chart for each that the releases could not fetch, and returns their entries of `repos`."""

    def write(name: str, version: str, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": name, "version": version}))

    write("empty", "1.0.0", scratch / "empty")
    for file in (file for file in (scratch / "checkout").rglob("*.y*ml") if file.is_file()):
        for name in re.findall(r"(?m)^ +chart: (?:&\w+ )?[\"']?([\w.-]+)[\"']? *$", file.read_text(errors="replace")):
            write(name, "1.0.0", scratch / "charts" / name)
    problems = " ".join(verdict(app)[1] for app in apps if app["kind"] == "helm_release")
    sources = re.findall(r"in the (OCI|Helm)Repository (\S+):", problems)
    return {name: "empty" if kind == "OCI" else "charts" for kind, name in sources}


def status(program: str, scratch: Path, task: object, environment: dict[str, str]) -> list[dict[str, Any]]:
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"flux_app": task}]}
    (scratch / "play.yml").write_text(json.dumps([play]))
    command = [program, "status", "play.yml", "--json"]
    run = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
    apps: list[dict[str, Any]] = json.loads(run.stdout or "{}").get("apps", [])
    return apps or sys.exit(f"{task}: {run.stderr}")


def measure(program: str, argument: str, environment: dict[str, str]) -> list[dict[str, Any]]:
    checkout, src, *sources = argument.split(":")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        add_stand_ins(shutil.copytree(checkout, scratch / "checkout", True, shutil.ignore_patterns(".git")))
        repos = dict.fromkeys(["flux-system", *sources], "checkout")
        task = {"src": f"checkout/{src}", "repos": repos}
        first = status(program, scratch, task, environment)
        repos |= add_charts(scratch, first)
        # A Git repository may have the name of a chart's source, so the Kustomizations keep their first result.
        releases = [app for app in status(program, scratch, task, environment) if app["kind"] == "helm_release"]
    apps = [app for app in first if app["kind"] != "helm_release"] + releases
    return [app for app in apps if not app["name"].endswith(".src") or verdict(app)[0] != "accepted"]


def main(program: str, arguments: list[str]) -> None:
    total: Counter[str] = Counter()
    with offline_environment() as environment:
        for argument in arguments:
            apps = measure(program, argument, environment)
            counts = Counter(f"{app['kind']} {verdict(app)[0]}" for app in apps)
            total += counts
            print(f"{Path(argument.split(':')[0]).name}: {dict(sorted(counts.items()))}", flush=True)
            for app in apps:
                result, problem = verdict(app)
                if result != "accepted":
                    print(
                        f"    {result} {app['namespace']}/{app['name']}: {' '.join(problem.split())[:300]}", flush=True
                    )
    print(f"total: {dict(sorted(total.items()))}")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2:])
