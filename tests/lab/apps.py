"""Tests of apps that a case cannot hold: pruning under kills, and one ApplicationSet on two API servers."""

import json
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Its kind, namespace and name.
Object = tuple[str, str, str]

LAB = Path(os.environ["LAB"])
APP_NAMESPACE = f"p{secrets.token_hex(5)}"
NAMESPACES = [APP_NAMESPACE, f"{APP_NAMESPACE}-more"]
KINDS = {"ConfigMap": "v1", "ServiceAccount": "v1", "Role": "rbac.authorization.k8s.io/v1"}
UNMANAGED = {(kind, namespace, "stranger") for kind in KINDS for namespace in NAMESPACES}
ROUNDS, SEED = 12, 1


def kubectl(*arguments: str, stdin: str | None = None) -> str:
    return subprocess.run(["kubectl", *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def manifests(objects: set[Object], rng: random.Random) -> str:
    def one(kind: str, namespace: str, name: str) -> dict[str, object]:
        annotations = {"argocd.argoproj.io/sync-wave": str(rng.randrange(3))}
        metadata = {"name": name, "namespace": namespace, "annotations": annotations}
        return {"apiVersion": KINDS[kind], "kind": kind, "metadata": metadata}

    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [one(*it) for it in sorted(objects)]})


def live_objects() -> set[Object]:
    listed = json.loads(kubectl("get", ",".join(KINDS), "--all-namespaces", "-o", "json"))["items"]
    found = {(it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]) for it in listed}
    return {it for it in found if it[1] in NAMESPACES and it[2] not in ("default", "kube-root-ca.crt")}


def write_playbook(directory: Path, task: dict[str, object]) -> None:
    (directory / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))


def start(program: str, directory: Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [program, "apply", "play.yml", "-i", "localhost,", "-c", "local"],
        cwd=directory,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(run: subprocess.Popen[str]) -> str:
    output = run.communicate(timeout=120)[0]
    assert run.returncode == 0, output
    return output


def kill_after_writes(run: subprocess.Popen[str], directory: Path, earlier: set[Path], count: int) -> bool:
    """Whether it was still running when its journal had that many lines."""
    while run.poll() is None:
        journals = {it for it in directory.rglob("*.journal") if it not in earlier}
        if sum(it.read_bytes().count(b"\n") for it in journals) > count:
            run.kill()
            return run.wait() < 0
        time.sleep(0.002)
    return False


def check_pruning(program: str, directory: Path) -> None:
    rng, kills = random.Random(SEED), 0
    for namespace in NAMESPACES:
        kubectl("create", "namespace", namespace)
    kubectl("create", "-f", "-", stdin=manifests(UNMANAGED, rng))
    write_playbook(
        directory, {"k8s_app": {"name": "app", "namespace": APP_NAMESPACE, "path": "app.json", "prune": True}}
    )

    def new_source() -> set[Object]:
        places = [(kind, it) for kind in rng.sample(list(KINDS), 2) for it in rng.sample(NAMESPACES, rng.randint(1, 2))]
        objects = {(*rng.choice(places), f"o{rng.randrange(4)}") for _ in range(rng.randint(1, 10))}
        (directory / "app.json").write_text(manifests(objects, rng))
        return objects

    for number in range(ROUNDS):
        for _ in range(rng.randint(1, 3)):
            new_source()
            earlier = set(directory.rglob("*.journal"))
            kills += kill_after_writes(start(program, directory), directory, earlier, rng.randint(1, 14))
        objects = new_source()
        finish(start(program, directory))
        assert live_objects() == objects | UNMANAGED, f"round {number}: {live_objects() ^ (objects | UNMANAGED)}"
        assert "changed=0" in finish(start(program, directory)), f"round {number}: the second run changed something"
    assert kills >= ROUNDS, f"only {kills} runs were killed"
    print(f"apps: {ROUNDS} rounds with {kills} kills left the last source and the unmanaged objects")


def second_server(directory: Path) -> tuple[subprocess.Popen[bytes], str]:
    """It shares the lab's etcd and credentials, and none of its objects."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pki = LAB / "pki"
    flags = {
        "etcd-servers": "http://127.0.0.1:12379",
        "etcd-prefix": f"/{APP_NAMESPACE}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": pki / "serve.crt",
        "tls-private-key-file": pki / "serve.key",
        "token-auth-file": pki / "tokens.csv",
        "service-account-key-file": pki / "sa.key",
        "service-account-signing-key-file": pki / "sa.key",
        "service-account-issuer": "https://kubernetes.default.svc",
    }
    with (directory / "apiserver.log").open("w") as log:
        server = subprocess.Popen(["kube-apiserver", *(f"--{k}={v}" for k, v in flags.items())], stderr=log)
    return server, f"https://127.0.0.1:{port}"


def check_two_servers(program: str, directory: Path, url: str) -> None:
    ready, deadline = ["kubectl", "--server", url, "get", "--raw", "/readyz"], time.monotonic() + 120
    while subprocess.run(ready, capture_output=True, check=False).returncode:
        assert time.monotonic() < deadline, (directory / "apiserver.log").read_text()
        time.sleep(0.5)
    source = {"repoURL": "r", "path": "one", "directory": {"jsonnet": {"tlas": [{"name": "at", "value": "{{name}}"}]}}}
    spec = {
        "source": source,
        "destination": {"server": "{{server}}", "namespace": APP_NAMESPACE},
        "syncPolicy": {"syncOptions": ["CreateNamespace=true"]},
    }
    template = {"metadata": {"name": "on-{{name}}"}, "spec": spec}
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "set"}}
    (directory / "set.json").write_text(
        json.dumps(header | {"spec": {"generators": [{"clusters": {}}], "template": template}})
    )
    (directory / "one").mkdir()
    (directory / "one/it.jsonnet").write_text(
        "function(at) {apiVersion: 'v1', kind: 'LimitRange', metadata: {name: at}}"
    )
    write_playbook(
        directory,
        {"argocd_app": {"src": "set.json", "repos": {"r": "."}, "clusters": [{"name": "far", "server": url}]}},
    )
    finish(start(program, directory))
    found = [
        kubectl(*at, "-n", APP_NAMESPACE, "get", "limitrange", "-o", "name").split() for at in ([], ["--server", url])
    ]
    assert found == [["limitrange/in-cluster"], ["limitrange/far"]], found
    assert "changed=0" in finish(start(program, directory))
    print("apps: a set went to two API servers, each its own app")


def main(program: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        os.environ["RUNBOOK_STATE_DIR"] = str(directory / "state")
        server, url = second_server(directory)
        try:
            check_pruning(program, directory)
            check_two_servers(program, directory, url)
        finally:
            server.kill()
            server.wait()
            kubectl("delete", "namespace", *NAMESPACES, "--wait=false", "--ignore-not-found")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
