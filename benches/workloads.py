"""The four workloads: how each tool is told to do one, and how its work is checked on the target."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from measure import Run, timed

HERE = Path(__file__).resolve().parent
LAB, TOOLS = Path(os.environ["LAB"]), Path(os.environ["LAB_TOOLS"])
SIZES = {"k8s": 50, "hosts": 10, "switches": 50, "engine": 200}
TARGETS = {"k8s": ("127.0.0.1", 16443), "hosts": ("127.0.1.1", 2222), "switches": ("127.0.3.1", 2222)}
SWITCH_CREDENTIALS = (
    "ansible_host=127.0.3.1 ansible_password=lab ansible_connection=ansible.netcommon.network_cli"
    " ansible_network_os=cisco.ios.ios ansible_become=true ansible_become_method=enable"
    " ansible_become_password=enable-lab ansible_host_key_checking=false"
)
RENDER = """import jinja2, sys
template = jinja2.Template(open('app.yml.j2').read(), trim_blocks=True)
print(*(template.render(item=n) for n in range(int(sys.argv[1]))), sep='\\n')"""
TUNED_ANSIBLE = {"ANSIBLE_PIPELINING": "1", "ANSIBLE_FORKS": "20", "ANSIBLE_INTERNAL_POLL_INTERVAL": "0.001"}


@dataclass
class Trial:
    """A workload on targets that nothing has touched yet."""

    workload: str
    size: int
    port: int = 0
    name: str = field(default_factory=lambda: "b" + secrets.token_hex(4))

    def run(self, tool: str) -> tuple[Run, Run]:
        """The first run, and a second with nothing to change. `tool` is a peer's name or runbook's path."""
        self.port = self.port or TARGETS.get(self.workload, ("", 0))[1]
        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(directory)
            (scratch / "kubeconfig").write_text((LAB / "kubeconfig").read_text().replace(":16443", f":{self.port}"))
            command = self.command(tool, scratch)
            environment = {"KUBECONFIG": f"{scratch}/kubeconfig", "HOME": directory, "RUN": self.name}
            environment |= TUNED_ANSIBLE if tool == "Ansible" else {}
            if self.workload == "k8s":
                subprocess.run(["kubectl", "create", "namespace", self.name], check=True, stdout=subprocess.DEVNULL)
            first = timed(command, environment, HERE / self.workload)
            if (done := self.done(first.output)) != self.size:
                sys.exit(f"{tool} did the work for {done:g} of {self.size}")
            again = timed(command, environment, HERE / self.workload)
        if re.search(r"changed=[1-9]", again.output):
            sys.exit(f"{tool} reported a change on its second run")
        return first, again

    def command(self, tool: str, scratch: Path) -> list[str]:
        (scratch / "hosts.ini").write_text("\n".join(self.inventory_line(n) for n in range(self.size)))
        play = ["play.yml", "-i", f"{scratch}/hosts.ini", "-e", f"run={self.name} size={self.size}"]
        python = f"{TOOLS}/netmiko/bin/python"
        match tool:
            case "Ansible":
                return [f"{TOOLS}/ansible/bin/ansible-playbook", *play]
            case "kubectl":
                rendered = subprocess.check_output([python, "-c", RENDER, str(self.size)], cwd=HERE / "k8s")
                (scratch / "all.yml").write_bytes(rendered)
                return ["kubectl", "apply", "--server-side", "-n", self.name, "-f", f"{scratch}/all.yml"]
            case "netmiko":
                return [python, "push.py", self.name, str(self.size), str(self.port)]
            case "pyinfra":
                credentials = {
                    "ssh_hostname": "127.0.1.1",
                    "ssh_port": self.port,
                    "ssh_user": "deploy",
                    "ssh_key": f"{LAB}/id",
                    "ssh_known_hosts_file": f"{LAB}/known_hosts",
                }
                (scratch / "hosts.py").write_text(f"hosts = {[(f'n{n}', credentials) for n in range(self.size)]!r}\n")
                return [f"{TOOLS}/pyinfra/bin/pyinfra", "-y", f"{scratch}/hosts.py", "deploy.py"]
            case _:
                return [tool, "apply", *play]

    def inventory_line(self, n: int) -> str:
        match self.workload:
            case "hosts":
                return (
                    f"n{n} ansible_host=127.0.1.1 ansible_port={self.port} ansible_user=deploy"
                    f" ansible_ssh_private_key_file={LAB}/id"
                    f" ansible_ssh_common_args='-o UserKnownHostsFile={LAB}/known_hosts'"
                )
            case "switches":
                return f"n{n} ansible_port={self.port} ansible_user={self.name}-n{n} {SWITCH_CREDENTIALS}"
            case "engine":
                return f"n{n} ansible_connection=local"
            case _:
                return ""

    def done(self, output: str) -> float:
        """For how many apps or hosts the work is really there."""
        match self.workload:
            case "k8s":
                listing = ["kubectl", "-n", self.name, "get", "configmap,serviceaccount,service,deployment", "-oname"]
                return subprocess.check_output(listing).count(b"/app") / 4
            case "hosts":
                ssh = ["ssh", "-p", "2222", "-i", f"{LAB}/id", "-o", f"UserKnownHostsFile={LAB}/known_hosts"]
                count = subprocess.check_output([*ssh, "deploy@127.0.1.1", f"find /tmp/{self.name} -type f | wc -l"])
                return int(count) / 11
            case "switches":
                return sum("description desk 8" in it.read_text() for it in LAB.glob(f"switch/{self.name}-*.running"))
            case _:
                return len(re.findall(r": ok=4 .* failed=0 +skipped=1", output))
