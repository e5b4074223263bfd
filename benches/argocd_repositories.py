#!/usr/bin/env python3
"""Counts the applications of other people's Argo CD repositories that runbook accepts.

    benches/argocd_repositories.py RUNBOOK CHECKOUT...

Each checkout's directory is named OWNER+NAME. The lab must be up, and PyYAML installed. Each Application and
ApplicationSet goes through `runbook status`, which writes nothing, with the lab as every destination. Git may use only
local files, and Helm gets a proxy that refuses every connection, so nothing leaves the machine.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

from offline import offline_environment

Json = Any
IN_CLUSTER = "https://kubernetes.default.svc"
# Another repository, a chart repository, a plugin's program or service, or a code host's API.
EXTERNAL = re.compile(
    r"proxyconnect|transport '\w+' not allowed|cannot fetch|no cached repository|external plugins disabled"
    r"|`source\.plugin`|plugin generator|`generators\.(plugin|scmProvider|pullRequest|clusterDecisionResource)`"
)
# These come from the cluster, and so after the source has been rendered.
RENDERED = re.compile(r"the cluster has no kind|namespaces \"[^\"]*\" not found|belongs to another app")
# The application names a path that its repository lacks, so Argo CD cannot sync it either.
BROKEN = re.compile(r"there is no `[^`]*` in the repository|accumulating resources.*no such file or directory", re.S)
DIFFERENCE = re.compile(r"( is missing| differs from the source|its hooks have not run)$")


def mappings(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from mappings(inner)


def argocd_documents(checkout: Path) -> Iterator[tuple[Path, str, Json]]:
    """The documents with their own text. Templates of charts and patches of Kustomize are not documents."""
    for file in sorted(checkout.rglob("*.y*ml")):
        is_template = any(up.name == "templates" and (up.parent / "Chart.yaml").exists() for up in file.parents)
        content = file.read_text(errors="replace") if file.is_file() and not is_template else ""
        for text in re.split(r"(?m)^---.*$", content):
            try:
                document: Json = yaml.safe_load(text) if re.search(r"(?m)^kind: Application(Set)?\s*$", text) else {}
            except yaml.YAMLError:
                continue
            is_argocd = document and str(document.get("apiVersion")).startswith("argoproj.io/")
            if is_argocd and {"destination", "generators"} & set(document.get("spec") or {}):
                yield file, text, document


def clusters(documents: list[Json], own: Json, url: str) -> list[Json]:
    """Every cluster that the repository names, and one that the selectors of `own` match."""
    labels = {"environment": "dev"}
    for generator in mappings(own):
        settings: Json = generator["clusters"] if isinstance(generator.get("clusters"), dict) else {}
        selector: Json = settings.get("selector") or {}
        for rule in selector.get("matchExpressions", []):
            if rule["operator"] in ("In", "Exists"):
                labels[rule["key"]] = rule.get("values", ["true"])[0]
        labels |= selector.get("matchLabels", {})
    annotations = dict.fromkeys(re.findall(r"metadata\.annotations\.(\w+)", json.dumps(own, default=str)), "example")
    annotations |= {"addons_repo_url": url, "addons_repo_revision": "HEAD", "addons_repo_basepath": ""}
    listed = [{"name": "in-cluster", "server": IN_CLUSTER, "labels": labels, "annotations": annotations}]
    fields = [mapping for mapping in mappings([own["spec"].get("generators"), documents]) if "repoURL" not in mapping]
    servers = {str(mapping.get(key)).rstrip("/") for mapping in fields for key in ("server", "url", "address")}
    names = {str(mapping["destination"].get("name")) for mapping in mappings(documents) if mapping.get("destination")}
    if not any("clusters" in mapping for mapping in mappings(own["spec"].get("generators"))):
        others = sorted(server for server in servers if server.startswith("http") and server != IN_CLUSTER)
        listed += [{"name": f"server-{number}", "server": server} for number, server in enumerate(others)]
        listed += [{"name": name} for name in sorted(names - {"None", "", "in-cluster"}) if "{{" not in name]
    return [cluster | {"context": "lab"} for cluster in listed]


def verdict(problem: str) -> str:
    if EXTERNAL.search(problem):
        return "external"
    if BROKEN.search(problem):
        return "broken"
    return "accepted" if RENDERED.search(problem) else "refused"


def measure(program: str, text: str, task: Json, environment: dict[str, str]) -> dict[str, tuple[str, str]]:
    """The verdict and its reason for each application. A document that is refused whole has the empty name."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "document.yaml").write_text(text)
        play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"argocd_app": task | {"src": "document.yaml"}}]}
        Path(scratch, "play.yml").write_text(json.dumps([play]))
        command = [program, "status", "play.yml", "--json"]
        run = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
    verdicts = {}
    for app in json.loads(run.stdout or "{}").get("apps", []):
        problem = next((problem for problem in app["problems"][-1:] if not DIFFERENCE.search(problem)), "")
        verdicts[f"{app['namespace']}/{app['name']}"] = (verdict(problem) if problem else "accepted", problem)
    error = re.search(r"(?s)error: (.*?)(\n *-->|\nwarning:|\Z)", run.stderr)
    if error and "in the application `" not in error[1]:
        verdicts[""] = (verdict(error[1]), error[1])
    return verdicts


def main(program: str, checkouts: list[Path]) -> None:
    urls = {checkout: "https://github.com/" + checkout.name.replace("+", "/") for checkout in checkouts}
    repos = {url: str(checkout) for checkout, url in urls.items()}
    repos |= {url.replace("https://github.com/", "git@github.com:"): path for url, path in repos.items()}
    options = subprocess.run([program, "doc", "argocd_app"], capture_output=True, text=True, check=True).stdout
    total: Counter[str] = Counter()
    with offline_environment() as environment:
        for checkout in checkouts:
            found = list(argocd_documents(checkout))
            task: Json = {"repos": repos}
            search = ["grep", "-rqE", "buildOptions.*LoadRestrictionsNone", str(checkout)]
            if "build_options" in options and subprocess.run(search, check=False).returncode == 0:
                task["build_options"] = "--load-restrictor LoadRestrictionsNone"
            applications: dict[str, tuple[str, str]] = {}
            for file, text, document in found:
                task["clusters"] = clusters([document for *_, document in found], document, urls[checkout])
                whole = f"{file.relative_to(checkout)}:{document['metadata'].get('name')}"
                verdicts = measure(program, text, task, environment)
                applications |= {name or whole: result for name, result in verdicts.items()}
            counts = Counter(result for result, _ in applications.values())
            total += counts
            print(f"{checkout.name}: {len(found)} documents; {dict(sorted(counts.items()))}", flush=True)
            for name, (result, problem) in sorted(applications.items()):
                if result in ("refused", "broken"):
                    print(f"    {name}: {' '.join(problem.split())[:400]}", flush=True)
    print(f"total: {dict(sorted(total.items()))}")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), [Path(argument).resolve() for argument in sys.argv[2:]])
