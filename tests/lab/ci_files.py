"""Takes a site through each file in docs/ci: plan on a branch, merge, apply and roll back, each in a new checkout."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ci.github import GitHub
from ci.gitlab import GitLab
from ci.service import Run, Service

# The cluster's credentials come from a variable beside the playbook, which a rollback must find in its own checkout.
PLAYBOOK = """\
- hosts: servers
  gather_facts: false
  tasks:
    - k8s_app: {name: shop, namespace: "{{ namespace }}", path: ../manifests, prune: true, kubeconfig: "{{ access }}"}
    - copy: {content: "{{ colour }} {{ db_password }}", dest: "{{ settings_file }}", mode: "0600"}
"""
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: page}\ndata: {colour: {{ colour }}}\n"
COLOUR_FILE = "inventories/prod/group_vars/all.yml"


def kubectl(*arguments: str) -> str:
    return subprocess.check_output(["kubectl", *arguments], text=True)


def colour(name: str) -> dict[str, str]:
    return {COLOUR_FILE: f"colour: {name}\n"}


class Site:
    """A project from `runbook init` that deploys a colour to an app and to a file."""

    def __init__(self, service: Service, namespace: str, settings_file: Path, has_vault: bool) -> None:
        self.service, self.namespace, self.settings_file = service, namespace, settings_file
        self.password = secrets.token_hex(8)
        self.runbook("init")
        password = f"db_password: p{self.password}\n"
        if has_vault:
            # No job reads the last of these. It is listed so that the search for leaks covers it.
            service.secrets |= {"VAULT_PASSWORD": secrets.token_hex(8), "UNUSED_DB_PASSWORD": self.password}
            with tempfile.NamedTemporaryFile("w") as file:
                print(service.secrets["VAULT_PASSWORD"], file=file, flush=True)
                password = self.runbook("vault", "encrypt", "--vault-password-file", file.name, stdin=password)
        access = json.loads(kubectl("config", "view", "--raw", "--output=json"))
        variables = {"namespace": namespace, "settings_file": str(settings_file), "access": access}
        service.commit(
            colour("none")
            | {
                "playbooks/site.yml": PLAYBOOK,
                "playbooks/group_vars/all/site.json": json.dumps(variables),
                "playbooks/group_vars/all/password.yml": password,
                "manifests/page.yml.j2": MANIFEST,
            }
        )

    def runbook(self, *arguments: str, stdin: str = "") -> str:
        service = self.service
        return subprocess.check_output(
            ["runbook", *arguments], input=stdin, cwd=service.repository, env=service.env, text=True
        )

    def expect(self, run: Run, job: str, deployed: str | None, refusal: str = "") -> Run:
        """Checks that only this job ran, that it passed or gave the refusal, and which colour the targets now have."""
        assert run.jobs == [job], f"{run.jobs} ran in place of {job}"
        assert run.passed != bool(refusal) and refusal in run.output, f"{job} went wrong:\n{run.output}"
        page = kubectl("get", "-n", self.namespace, "cm/page", "--ignore-not-found", "-o", "jsonpath={.data.colour}")
        settings = self.settings_file.read_text() if self.settings_file.exists() else None
        wanted = (deployed, deployed and f"{deployed} p{self.password}")
        assert (page or None, settings) == wanted, f"after {job}, the targets hold {page}, {settings}:\n{run.output}"
        return run


def deploy_and_roll_back(site: Site) -> None:
    service, expect = site.service, site.expect
    plan = expect(service.propose(colour("red")), "plan", None)
    assert "colour: red" in plan.output, plan.output
    first = expect(service.merge(plan), "apply", "red")
    expect(service.start("schedule"), "drift", "red")

    # Of two pushes to a request, the plan of the second one counts.
    plan = service.propose(colour("green"), service.propose(colour("grey")).request)
    second = expect(service.merge(plan, "rebase"), "apply", "green")

    expect(service.roll_back(second), "rollback", "red")
    expect(service.start("schedule"), "drift", "red", refusal="colour: green")
    expect(service.roll_back(first), "rollback", None)


def refuse_what_was_not_reviewed(site: Site) -> None:
    service, expect = site.service, site.expect
    # The plans of other requests must not be taken for that of a direct push.
    service.propose(colour("pink"))
    service.commit(colour("pink"))
    expect(service.start("push"), "apply", None, refusal="request brought this commit")

    # Nor may the plan of an earlier push stand in for one that failed.
    plan = service.propose({COLOUR_FILE: "colour: ["}, service.propose(colour("blue")).request)
    expect(plan, "plan", None, refusal=COLOUR_FILE)
    expect(service.merge(plan), "apply", None, refusal="The last push to the")

    plan = service.propose(colour("blue"))
    shutil.rmtree(plan.artifacts)
    expect(service.merge(plan), "apply", None, refusal="The plan cannot be downloaded")

    for defined, name in ((service.secrets, "RUNBOOK_STATE_KEY"), (service.variables, "RUNBOOK_STATE")):
        value = defined.pop(name)
        expect(service.merge(service.propose({})), "apply", None, refusal=name)
        defined[name] = value

    # The next request deploys what was refused. One that was planned before that deployment no longer holds.
    next_plan, stale_plan = service.propose({}), service.propose({})
    expect(service.merge(next_plan, "merge"), "apply", "blue")
    expect(service.merge(stale_plan), "apply", "blue", refusal="approved.plan")


def main(program: str) -> None:
    for kind in (GitHub, GitLab):
        for has_vault in (True, False):
            namespace = f"c{secrets.token_hex(5)}"
            kubectl("create", "namespace", namespace)
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    service = kind(Path(scratch) / "service", program)
                    assert service.keeps_waiting_deployments()
                    site = Site(service, namespace, Path(scratch) / "settings", has_vault)
                    deploy_and_roll_back(site)
                    if not has_vault:
                        refuse_what_was_not_reviewed(site)
            finally:
                kubectl("delete", "namespace", namespace, "--wait=false")
            print(f"ci_files: {kind.__name__} {'with' if has_vault else 'without'} a vault passed")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
