"""An API server that restarts, throttles, or drops a connection after it took a write."""

import json
import re
import socket
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import pairwise

from apps import second_server
from terminal import LAB

from .project import ITEM, Json, Project, Scenario, assert_equal, items, wait_until
from .proxies import ADDRESS, ApiProxy, Fault, Injection, Relay, Request, Throttle, api_connection

LAB_PORT = 16443
TOKEN = (LAB / "pki/token").read_text().strip()
OLD, NEW = {"colour": "amber"}, {"colour": "teal"}
RBAC = "rbac.authorization.k8s.io"


class Namespace:
    """Read and written without the tool, and past every proxy."""

    def __init__(self, port: int, name: str) -> None:
        self.port, self.name, self.path = port, name, f"/api/v1/namespaces/{name}"

    def request(self, method: str, path: str, body: Json | None = None) -> str:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"}
        with closing(api_connection(self.port)) as connection:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status >= 300:
            raise OSError(f"{method} {path}: {text}")
        return text

    def create(self, path: str, name: str, **fields: object) -> None:
        self.request("POST", path, {"metadata": {"name": name}, **fields})

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.request("GET", "/readyz") == "ok"
        return False

    def state(self) -> dict[str, object]:
        listed = json.loads(self.request("GET", f"{self.path}/configmaps"))["items"]
        return {it["metadata"]["name"]: it["data"] for it in listed if ITEM.match(it["metadata"]["name"])}

    def task(self, name: str, **options: object) -> Json:
        return {
            "k8s": {"kind": "ConfigMap", "namespace": self.name, "name": name, "definition": {"data": NEW}} | options
        }


def write_kubeconfig(project: Project, server: str, **user: str) -> None:
    cluster = {"server": server, "certificate-authority": str(LAB / "pki/api.crt"), "tls-server-name": "localhost"}
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": TOKEN, **user}}],
    }
    (project.directory / "kubeconfig").write_text(json.dumps(config))
    project.env["KUBECONFIG"] = str(project.directory / "kubeconfig")


def behind_proxy(project: Project, choose_fault: Callable[[Request], Injection]) -> tuple[Namespace, ApiProxy]:
    namespace, proxy = Namespace(LAB_PORT, project.name), ApiProxy(LAB_PORT, choose_fault)
    project.cleanup.callback(proxy.close)
    namespace.create("/api/v1/namespaces", namespace.name)
    project.cleanup.callback(namespace.request, "DELETE", namespace.path)
    write_kubeconfig(project, f"http://{ADDRESS}:{proxy.port}")
    return namespace, proxy


def written_item(request: Request) -> str | None:
    found = ITEM.search(request.path + request.body)
    return found[0] if found and request.is_write else None


def throttles(project: Project) -> None:
    """The first read and one write are told to wait. Another is refused eight times, of the ten that kubectl allows."""
    names = items(6)
    refusals = {"read": [Throttle(1)], names[1]: [Throttle(1)] * 2, names[3]: [Throttle(0)] * 8}
    times: list[float] = []

    def choose_fault(request: Request) -> Injection:
        name = written_item(request) or "read"
        times.extend([time.monotonic()] if name == names[1] else [])
        return refusals[name].pop() if refusals.get(name) else None

    namespace, _ = behind_proxy(project, choose_fault)
    project.play(namespace.task("{{ item }}") | {"loop": names})
    project.start().assert_exit(0).assert_changes(set(names))
    assert len(times) == 3 and all(b - a >= 1 for a, b in pairwise(times)), f"`Retry-After` was not kept: {times}"
    assert_equal(namespace.state(), dict.fromkeys(names, NEW), "the cluster")
    project.assert_converges(namespace.state, dict.fromkeys(names, NEW))


def throttles_forever(project: Project) -> None:
    names = items(4)
    namespace, proxy = behind_proxy(project, lambda request: Throttle(1) if written_item(request) == names[2] else None)
    project.play(namespace.task("{{ item }}") | {"loop": names})
    project.env["RUNBOOK_CLUSTER_TIMEOUT"] = "5"
    run = project.start().assert_exit(2)
    del project.env["RUNBOOK_CLUSTER_TIMEOUT"]
    run.assert_error(f"{names[2]}.*429")
    assert_equal(set(namespace.state()), set(names) - {names[2]}, "the cluster")
    run.assert_changes(set(namespace.state()))
    proxy.choose_fault = lambda _: None
    project.assert_converges(namespace.state, dict.fromkeys(names, NEW))


def losing_first_answers(project: Project) -> tuple[Namespace, Counter[str]]:
    writes = Counter[str]()

    def choose_fault(request: Request) -> Injection:
        if name := written_item(request):
            writes[name] += 1
        return Fault.DROP if name and writes[name] == 1 else None

    return behind_proxy(project, choose_fault)[0], writes


def loses_answers(project: Project) -> None:
    """Each kind of write is taken, and its answer lost. Only a rollback shows that the journal has its undo."""
    namespace, writes = losing_first_answers(project)
    by_server: Json = {"apply": True, "server_side_apply": {"field_manager": "test", "force_conflicts": True}}
    creating: list[Json] = [{}, {"apply": True}, by_server]
    changing: list[Json] = [*creating, {"force": True}, {"state": "absent"}]
    names = items(len(creating + changing))
    for name in names[len(creating) :]:
        namespace.create(f"{namespace.path}/configmaps", name, data=OLD)
    start, wanted = namespace.state(), dict.fromkeys(names[:-1], NEW)
    project.play(*(namespace.task(name, **way) for name, way in zip(names, creating + changing, strict=True)))
    run = project.start().assert_exit(0)
    assert_equal(set(writes), set(names), "the writes that lost their answer")
    assert_equal(run.statuses(), ["changed"] * len(names), "the statuses")
    assert_equal(namespace.state(), wanted, "the cluster")
    run.assert_changes(set(names))
    project.command("rollback")
    assert_equal(namespace.state(), start, "after the rollback")
    project.assert_converges(namespace.state, wanted)


def loses_answer_to_json_patch(project: Project) -> None:
    """Such a patch may do more when it is sent again, so the run can only say that it does not know."""
    (namespace, writes), [name] = losing_first_answers(project), items(1)
    namespace.create(f"{namespace.path}/configmaps", name, data=OLD)
    patch = [{"op": "replace", "path": "/data", "value": NEW}]
    project.play({"k8s_json_patch": {"kind": "ConfigMap", "namespace": namespace.name, "name": name, "patch": patch}})
    run = project.start().assert_exit(2)
    assert_equal((writes, namespace.state()), ({name: 1}, {name: NEW}), "the writes, and the cluster")
    run.assert_changes({name}, in_doubt={name})
    project.assert_converges(namespace.state, {name: NEW})
    run.assert_error("may have been")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def restarts(project: Project) -> None:
    """A server of its own is killed while one run writes and another waits. Their user's rights come from RBAC."""
    server, url = second_server(project.directory)
    project.cleanup.enter_context(server)
    project.cleanup.callback(server.kill)
    port = int(url.rpartition(":")[2])
    namespace, names = Namespace(port, project.name), items(60)
    wait_until(namespace.is_ready, "the server is ready")
    namespace.create("/api/v1/namespaces", namespace.name)
    namespace.create(
        f"/apis/{RBAC}/v1/clusterroles", "ci", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    )
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "ci"}
    namespace.create(
        f"/apis/{RBAC}/v1/clusterrolebindings", "ci", roleRef=role, subjects=[{"kind": "User", "name": "ci"}]
    )

    waiter, labels = project.subproject("waiter"), {"app": "shop"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "localhost/app:1"}]}}
    spec = {"spec": {"selector": {"matchLabels": labels}, "template": pod}}
    waiter.play(namespace.task(names[0], api_version="apps/v1", kind="Deployment", definition=spec, wait=True))
    write_kubeconfig(waiter, url, **{"as": "ci"})
    waiting = waiter.start()
    watch = re.compile(r'apiserver_longrunning_requests{.*resource="deployments".*verb="WATCH".*} [1-9]')
    waiting.keeps_running_until(lambda: watch.search(namespace.request("GET", "/metrics")), "it watches")

    lock = threading.Lock()

    def kill_at_a_third(_: int) -> bool:
        with lock:
            if server.returncode is None and len(namespace.state()) < len(names) // 3:
                return False
            server.kill()
            server.wait()
            return True

    # The relay ties the kill to the writes. While the server does not listen, neither does the relay.
    relay = Relay(("127.0.0.1", port), Fault.DROP, kill_at_a_third)
    project.cleanup.callback(relay.close)
    write_kubeconfig(project, f"https://{ADDRESS}:{relay.port}", **{"as": "ci"})
    project.play(namespace.task("{{ item }}") | {"loop": names})
    writing = project.start()
    writing.keeps_running_until(relay.triggered.is_set, "the server was killed")
    relay.close()
    assert isinstance(server.args, list)
    again = subprocess.Popen([*server.args, "--authorization-mode=RBAC"], stderr=subprocess.DEVNULL)
    project.cleanup.enter_context(again)
    project.cleanup.callback(again.kill)
    wait_until(lambda: is_listening(port), "the server listens again")
    project.cleanup.callback(Relay(relay.server, Fault.DROP, lambda _: False, relay.port).close)
    wait_until(namespace.is_ready, "the server is ready again")

    assert waiting.process.poll() is None, "the wait ended before the Deployment was ready"
    # No controller attends to this server.
    status = dict.fromkeys(
        ["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1
    )
    namespace.request(
        "PATCH", f"/apis/apps/v1/namespaces/{namespace.name}/deployments/{names[0]}/status", {"status": status}
    )
    waiting.assert_exit(0).assert_changes({names[0]})
    assert_equal(waiter.start().assert_exit(0).statuses(), ["ok"], "the next wait")
    writing.assert_exit(0).assert_changes(set(names))
    assert_equal(namespace.state(), dict.fromkeys(names, NEW), "the cluster")
    project.assert_converges(namespace.state, dict.fromkeys(names, NEW))


SCENARIOS = {
    "api-restarts": Scenario(restarts),
    "api-throttles": Scenario(throttles),
    "api-throttles-for-good": Scenario(throttles_forever),
    "api-loses-answers": Scenario(loses_answers),
    "api-loses-answer-to-json-patch": Scenario(loses_answer_to_json_patch),
}
