"""Runs the examples of the guides in the lab: a check, a run, and a run with nothing to do."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
NAME, PASSWORD = f"g{secrets.token_hex(5)}", secrets.token_hex(8)
FILES = {
    "chart/Chart.yaml": "{apiVersion: v2, name: settings, version: 1.0.0}\n",
    "chart/templates/m.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {{ toJson .Values }}\n",
    "manifests/page.yml.j2": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: page}\ndata: {of: {{ namespace }}}\n",
    "clusters/prod/sources.yaml": "".join(
        f"""---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {{name: {name}}}
spec: {{url: "https://git.example.com/{name}.git", ref: {{branch: main}}}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}}}
spec: {{path: {path}, prune: true, targetNamespace: {NAME}, sourceRef: {{kind: GitRepository, name: {name}}}}}
"""
        for name, path in ((NAME, "clusters/prod"), ("shop", "deploy"))
    ),
    "checkouts/shop/deploy/shop.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}\n",
}
RUNS = [(["--check", "--diff"], True), (["--diff"], True), ([], False)]
# For each guide, the part of the lab that it needs and the variables of its one host.
GUIDES: dict[str, tuple[str, dict[str, object]]] = {
    "kubernetes": ("node", {"ansible_connection": "local", "namespace": NAME}),
    "apps": ("node", {"ansible_connection": "local", "namespace": NAME}),
    "flux": ("cluster", {"ansible_connection": "local", "namespace": NAME}),
    "hosts": (
        "hosts",
        {
            "ansible_host": "127.0.1.1",
            "ansible_port": 2222,
            "ansible_user": "deploy",
            "ansible_password": "lab",
            "ansible_host_key_checking": False,
            "app": NAME,
        },
    ),
    "network": (
        "switches",
        {
            "ansible_connection": "network_cli",
            "ansible_network_os": "ios",
            "ansible_host": "127.0.3.1",
            "ansible_port": 2222,
            "ansible_user": f"{NAME}-sw1",
            "ansible_password": "lab",
            "ansible_become": True,
            "ansible_become_password": "enable-lab",
            "ansible_host_key_checking": False,
        },
    ),
}


def playbook(guide: str) -> str:
    blocks = re.findall(r"^```yaml( handlers)?\n(.*?)^```", (DOCS / f"{guide}.md").read_text(), re.M | re.S)
    tasks, handlers = ("".join(text for mark, text in blocks if bool(mark) == kind) for kind in (False, True))
    sections = f"gather_facts: false\ntasks:\n{tasks}handlers:\n{handlers}"
    return "- hosts: all\n" + textwrap.indent(sections, "  ")


def run_guide(guide: str, variables: dict[str, object], program: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in {"play.yml": playbook(guide), **FILES}.items():
            (Path(scratch) / name).parent.mkdir(parents=True, exist_ok=True)
            (Path(scratch) / name).write_text(text)
        command = [program, "apply", "play.yml", "-i", "target,", "-e", json.dumps(variables | {"password": PASSWORD})]
        for flags, changes in RUNS:
            done = subprocess.run([*command, *flags], cwd=scratch, capture_output=True, text=True, check=False)
            if done.returncode or ("changed=0" not in done.stdout) != changes or PASSWORD in done.stdout + done.stderr:
                print(f"{guide}: the run with {flags} went wrong:\n{done.stdout}{done.stderr}")
                return False
    return True


def main(program: str) -> int:
    os.environ["PATH"] += f":{Path(sys.prefix).parent}/ansible/bin"
    left_out = os.environ.get("LAB_LEFT_OUT", "").split()
    results = [
        run_guide(guide, variables, program) for guide, (part, variables) in GUIDES.items() if part not in left_out
    ]
    remove = ["kubectl", "delete", "namespace", NAME, "--wait=false", "--ignore-not-found"]
    subprocess.run(remove, stdout=subprocess.DEVNULL, check=False)
    print(f"guides: {results.count(True)} passed, {results.count(False)} failed, {len(GUIDES) - len(results)} left out")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(os.path.abspath(sys.argv[1])))
