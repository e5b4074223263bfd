"""A seeded property test on the lab's API server: `changed` is true.

Generated objects are pushed round after round in each write mode. In every round, check mode's result must equal the
run's, the run's must equal what kubectl sees happen, and a second run must change nothing.
"""

import argparse
import json
import random
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Object = dict[str, Any]

MODES: dict[str, Object] = {
    "patch": {},
    "merge": {"merge_type": "merge"},
    "apply": {"apply": True},
    "server": {"apply": True, "server_side_apply": {"field_manager": "property", "force_conflicts": True}},
    "force": {"force": True},
}
NOT_CONTENT = ("managedFields", "resourceVersion", "generation")


def some(rng: random.Random, **choices: list[Any]) -> Object:
    """About two thirds of the fields, each with one of its values."""
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.67}


def workload(rng: random.Random) -> Object:
    container = {"name": "app", "image": rng.choice(["localhost/app:1", "localhost/app:2"])} | some(
        rng,
        resources=[{}, {"limits": {"cpu": 0.5}}, {"limits": {"cpu": "500m", "memory": "1024Mi"}}],
        env=[[], [{"name": "A", "value": "1"}], [{"name": "B", "value": ""}, {"name": "A", "value": "1"}]],
        ports=[[{"containerPort": 8080}], [{"containerPort": 8080, "protocol": "TCP", "name": "http"}]],
        imagePullPolicy=["IfNotPresent"],
    )
    pod = {"containers": [container]} | some(rng, volumes=[[]], initContainers=[[{"name": "init", "image": "x:1"}]])
    labels = {"app": "generated"}
    return {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }


def stateful_set(rng: random.Random) -> Object:
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": rng.choice(["1Gi", "1024Mi"])}}}
    return {
        "spec": workload(rng)
        | {"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "d"}, "spec": claim}]}
    }


def service(rng: random.Random) -> Object:
    port = {"name": "http", "port": 80} | some(rng, targetPort=[80, 8080, "http"], protocol=["TCP"])
    return {"spec": {"ports": [port]} | some(rng, selector=[{"app": "a"}, {"app": "b"}], type=["ClusterIP"])}


def secret(rng: random.Random) -> Object:
    return some(rng, stringData=[{"a": "one"}, {"a": "two", "b": ""}], data=[{}, {"a": "b25l"}], type=["Opaque"])


def widget(rng: random.Random) -> Object:
    return {"spec": some(rng, size=[1, 2], parts=[[], ["a"], ["b", "a"]], colour=["grey", "red"])}


def widget_definition(group: str) -> Object:
    fields = {"size": {"type": "integer"}, "parts": {"type": "array", "items": {"type": "string"}}}
    spec = {"type": "object", "properties": fields | {"colour": {"type": "string", "default": "grey"}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def kubectl(*arguments: str, stdin: Object | None = None) -> str:
    return subprocess.check_output(["kubectl", *arguments], input=json.dumps(stdin), text=True)


def stored(namespace: str, group: str) -> dict[str, Object]:
    """Each object by name, without what the cluster changes by itself."""
    kinds = f"deployments,statefulsets,services,secrets,widgets.{group}"
    found = json.loads(kubectl("-n", namespace, "get", kinds, "-o", "json"))["items"]
    for item in found:
        item.pop("status", None)
        item["metadata"].get("annotations", {}).pop("deployment.kubernetes.io/revision", None)
        item["metadata"] = {key: value for key, value in item["metadata"].items() if value and key not in NOT_CONTENT}
    return {item["metadata"]["name"]: item for item in found}


def changed(tool: list[str], playbook: Path, *flags: str) -> set[str]:
    done = subprocess.run([*tool, str(playbook), *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return set(re.findall(r"^TASK \[(\S+)\].*\nchanged:", done.stdout, re.MULTILINE))


def generate(rng: random.Random, namespace: str, group: str) -> dict[str, Object]:
    """The arguments of a task for each kind in each mode, by the name of its object."""
    kinds: list[tuple[str, str, Callable[[random.Random], Object]]] = [
        ("apps/v1", "Deployment", lambda rng: {"spec": workload(rng)}),
        ("apps/v1", "StatefulSet", stateful_set),
        ("v1", "Service", service),
        ("v1", "Secret", secret),
        (f"{group}/v1", "Widget", widget),
    ]
    tasks = {}
    for version, kind, body in kinds:
        for mode, options in MODES.items():
            name = f"{kind.lower()}-{mode}"
            metadata = {"name": name, "namespace": namespace} | some(rng, labels=[{}, {"tier": "web"}])
            tasks[name] = options | {
                "definition": {"apiVersion": version, "kind": kind, "metadata": metadata} | body(rng)
            }
    return tasks


def errors_in_round(tool: list[str], tasks: dict[str, Object], namespace: str, group: str) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        playbook = Path(directory) / "play.json"
        listed = [{"name": name, "k8s": arguments} for name, arguments in tasks.items()]
        playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": listed}]))
        before = stored(namespace, group)
        predicted = changed(tool, playbook, "--check")
        after_check = stored(namespace, group)
        reported = changed(tool, playbook)
        after = stored(namespace, group)
        again = changed(tool, playbook)
    real = {name for name in tasks if before.get(name) != after.get(name)}
    # A server-side apply that takes a field over or gives it up changes who owns it, and nothing else.
    ownership = {name for name in reported if "server_side_apply" in tasks[name]}
    wrong = {
        "check mode wrote": {name for name in tasks if before.get(name) != after_check.get(name)},
        "check mode and the run disagree": predicted ^ reported,
        "a change went unreported": real - reported,
        "a change was reported but not made": reported - real - ownership,
        "a second run changed it": again,
    }
    return [f"{name}: {why}: {json.dumps(tasks[name])}" for why, names in wrong.items() for name in sorted(names)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("tool", nargs="+", help="target/debug/runbook apply")
    args = parser.parse_args()
    rng, namespace = random.Random(args.seed), f"p{secrets.token_hex(5)}"
    group = f"{namespace}.example.com"
    kubectl("create", "namespace", namespace)
    kubectl("create", "-f", "-", stdin=widget_definition(group))
    try:
        kubectl("wait", "--for", "condition=Established", f"crd/widgets.{group}")
        rounds = [
            errors_in_round(args.tool, generate(rng, namespace, group), namespace, group) for _ in range(args.rounds)
        ]
    finally:
        kubectl("delete", "--wait=false", f"namespace/{namespace}", f"crd/widgets.{group}")
    for number, errors in enumerate(rounds, 1):
        for error in errors:
            print(f"seed {args.seed}, round {number}: {error}")
    failed = sum(map(bool, rounds))
    print(f"convergence: {len(rounds) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
