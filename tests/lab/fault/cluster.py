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

from .project import ITEM, Json, Project, Scenario, items, same, until
from .proxies import ADDRESS, ApiProxy, Fault, Relay, Request, Throttle, Verdict, api_connection

LAB_PORT = 16443
TOKEN = (LAB / "pki/token").read_text().strip()
OLD, NEW = {"colour": "amber"}, {"colour": "teal"}
RBAC = "rbac.authorization.k8s.io"


class Namespace:
    """Read and written without the tool, and past every proxy."""

    def __init__(self, port: int, name: str) -> None:
        self.port, self.name, self.path = port, name, f"/api/v1/namespaces/{name}"

    def ask(self, method: str, path: str, body: Json | None = None) -> str:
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
        self.ask("POST", path, {"metadata": {"name": name}, **fields})

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.ask("GET", "/readyz") == "ok"
        return False

    def held(self) -> dict[str, object]:
        listed = json.loads(self.ask("GET", f"{self.path}/configmaps"))["items"]
        return {it["metadata"]["name"]: it["data"] for it in listed if ITEM.match(it["metadata"]["name"])}

    def task(self, name: str, **options: object) -> Json:
        return {
            "k8s": {"kind": "ConfigMap", "namespace": self.name, "name": name, "definition": {"data": NEW}} | options
        }


def log_in(project: Project, server: str, **user: str) -> None:
    cluster = {"server": server, "certificate-authority": str(LAB / "pki/api.crt"), "tls-server-name": "localhost"}
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": TOKEN, **user}}],
    }
    (project.folder / "kubeconfig").write_text(json.dumps(config))
    project.env["KUBECONFIG"] = str(project.folder / "kubeconfig")


def behind_proxy(project: Project, judge: Callable[[Request], Verdict]) -> tuple[Namespace, ApiProxy]:
    space, proxy = Namespace(LAB_PORT, project.name), ApiProxy(LAB_PORT, judge)
    project.cleanup.callback(proxy.close)
    space.create("/api/v1/namespaces", space.name)
    project.cleanup.callback(space.ask, "DELETE", space.path)
    log_in(project, f"http://{ADDRESS}:{proxy.port}")
    return space, proxy


def written(request: Request) -> str | None:
    found = ITEM.search(request.path + request.body)
    return found[0] if found and request.is_write else None


def throttles(project: Project) -> None:
    """The first read and one write are told to wait. Another is refused eight times, of the ten that kubectl allows."""
    names = items(6)
    refusals = {"read": [Throttle(1)], names[1]: [Throttle(1)] * 2, names[3]: [Throttle(0)] * 8}
    times: list[float] = []

    def judge(request: Request) -> Verdict:
        name = written(request) or "read"
        times.extend([time.monotonic()] if name == names[1] else [])
        return refusals[name].pop() if refusals.get(name) else None

    space, _ = behind_proxy(project, judge)
    project.play(space.task("{{ item }}") | {"loop": names})
    project.start().ends(0).accounts_for(set(names))
    assert len(times) == 3 and all(b - a >= 1 for a, b in pairwise(times)), f"`Retry-After` was not kept: {times}"
    same(space.held(), dict.fromkeys(names, NEW), "the cluster")
    project.converges(space.held, dict.fromkeys(names, NEW))


def throttles_for_good(project: Project) -> None:
    names = items(4)
    space, proxy = behind_proxy(project, lambda request: Throttle(1) if written(request) == names[2] else None)
    project.play(space.task("{{ item }}") | {"loop": names})
    project.env["RUNBOOK_CLUSTER_TIMEOUT"] = "5"
    run = project.start().ends(2)
    del project.env["RUNBOOK_CLUSTER_TIMEOUT"]
    run.blames(f"{names[2]}.*429")
    same(set(space.held()), set(names) - {names[2]}, "the cluster")
    run.accounts_for(set(space.held()))
    proxy.judge = lambda _: None
    project.converges(space.held, dict.fromkeys(names, NEW))


def losing_first_answers(project: Project) -> tuple[Namespace, Counter[str]]:
    writes = Counter[str]()

    def judge(request: Request) -> Verdict:
        if name := written(request):
            writes[name] += 1
        return Fault.DROP if name and writes[name] == 1 else None

    return behind_proxy(project, judge)[0], writes


def loses_answers(project: Project) -> None:
    """Each kind of write is taken, and its answer lost. Only a rollback shows that the journal has its undo."""
    space, writes = losing_first_answers(project)
    by_server: Json = {"apply": True, "server_side_apply": {"field_manager": "test", "force_conflicts": True}}
    creating: list[Json] = [{}, {"apply": True}, by_server]
    changing: list[Json] = [*creating, {"force": True}, {"state": "absent"}]
    names = items(len(creating + changing))
    for name in names[len(creating) :]:
        space.create(f"{space.path}/configmaps", name, data=OLD)
    start, wanted = space.held(), dict.fromkeys(names[:-1], NEW)
    project.play(*(space.task(name, **way) for name, way in zip(names, creating + changing, strict=True)))
    run = project.start().ends(0)
    same(set(writes), set(names), "the writes that lost their answer")
    same(run.statuses(), ["changed"] * len(names), "the statuses")
    same(space.held(), wanted, "the cluster")
    run.accounts_for(set(names))
    project.command("rollback")
    same(space.held(), start, "after the rollback")
    project.converges(space.held, wanted)


def loses_answer_to_json_patch(project: Project) -> None:
    """Such a patch may do more when it is sent again, so the run can only say that it does not know."""
    (space, writes), [name] = losing_first_answers(project), items(1)
    space.create(f"{space.path}/configmaps", name, data=OLD)
    patch = [{"op": "replace", "path": "/data", "value": NEW}]
    project.play({"k8s_json_patch": {"kind": "ConfigMap", "namespace": space.name, "name": name, "patch": patch}})
    run = project.start().ends(2)
    same((writes, space.held()), ({name: 1}, {name: NEW}), "the writes, and the cluster")
    run.accounts_for({name}, in_doubt={name})
    project.converges(space.held, {name: NEW})
    run.blames("may have been")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def restarts(project: Project) -> None:
    """A server of its own is killed while one run writes and another waits. Their user's rights come from RBAC."""
    server, url = second_server(project.folder)
    project.cleanup.enter_context(server)
    project.cleanup.callback(server.kill)
    port = int(url.rpartition(":")[2])
    space, names = Namespace(port, project.name), items(60)
    until(space.is_ready, "the server is ready")
    space.create("/api/v1/namespaces", space.name)
    space.create(
        f"/apis/{RBAC}/v1/clusterroles", "ci", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    )
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "ci"}
    space.create(f"/apis/{RBAC}/v1/clusterrolebindings", "ci", roleRef=role, subjects=[{"kind": "User", "name": "ci"}])

    waiter, labels = project.part("waiter"), {"app": "shop"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "localhost/app:1"}]}}
    spec = {"spec": {"selector": {"matchLabels": labels}, "template": pod}}
    waiter.play(space.task(names[0], api_version="apps/v1", kind="Deployment", definition=spec, wait=True))
    log_in(waiter, url, **{"as": "ci"})
    waiting = waiter.start()
    watch = re.compile(r'apiserver_longrunning_requests{.*resource="deployments".*verb="WATCH".*} [1-9]')
    waiting.goes_on_until(lambda: watch.search(space.ask("GET", "/metrics")), "it watches")

    one_look_at_a_time = threading.Lock()

    def kill_at_a_third(_: int) -> bool:
        with one_look_at_a_time:
            if server.returncode is None and len(space.held()) < len(names) // 3:
                return False
            server.kill()
            server.wait()
            return True

    # The relay ties the kill to the writes. While the server does not listen, neither does the relay.
    relay = Relay(("127.0.0.1", port), Fault.DROP, kill_at_a_third)
    project.cleanup.callback(relay.close)
    log_in(project, f"https://{ADDRESS}:{relay.port}", **{"as": "ci"})
    project.play(space.task("{{ item }}") | {"loop": names})
    writing = project.start()
    writing.goes_on_until(relay.has_struck.is_set, "the server was killed")
    relay.close()
    assert isinstance(server.args, list)
    again = subprocess.Popen([*server.args, "--authorization-mode=RBAC"], stderr=subprocess.DEVNULL)
    project.cleanup.enter_context(again)
    project.cleanup.callback(again.kill)
    until(lambda: is_listening(port), "the server listens again")
    project.cleanup.callback(Relay(relay.server, Fault.DROP, lambda _: False, relay.port).close)
    until(space.is_ready, "the server is ready again")

    assert waiting.process.poll() is None, "the wait ended before the Deployment was ready"
    # No controller attends to this server.
    status = dict.fromkeys(
        ["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1
    )
    space.ask("PATCH", f"/apis/apps/v1/namespaces/{space.name}/deployments/{names[0]}/status", {"status": status})
    waiting.ends(0).accounts_for({names[0]})
    same(waiter.start().ends(0).statuses(), ["ok"], "the next wait")
    writing.ends(0).accounts_for(set(names))
    same(space.held(), dict.fromkeys(names, NEW), "the cluster")
    project.converges(space.held, dict.fromkeys(names, NEW))


SCENARIOS = {
    "api-restarts": Scenario(restarts),
    "api-throttles": Scenario(throttles),
    "api-throttles-for-good": Scenario(throttles_for_good),
    "api-loses-answers": Scenario(loses_answers),
    "api-loses-answer-to-json-patch": Scenario(loses_answer_to_json_patch),
}
