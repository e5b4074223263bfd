"""Rolls back runs on the host with a real systemd, and compares its packages, services and /etc with what they were."""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from terminal import LAB, ssh

Task = dict[str, Any]

ADDRESS = "127.0.5.1"
# A login starts services of its own, and apt starts PackageKit where that is installed.
READ_STATE = r"""
dpkg-query -W -f '${binary:Package} ${Version} ${db:Status-Abbrev}\n'
apt-mark showauto | sed 's/^/automatic /'
systemctl list-units --type=service --state=running,failed --plain --no-legend |
  awk '$1 !~ /^(user@|packagekit|polkit)/ { print $1, $4 }'
find /etc -printf '%p %y %m %u:%g %l\n' | sort
find /etc -type f -exec sha1sum {} + | sort -k 2
"""
CLEAN_UP = """
systemctl stop till
userdel till
rm -rf /etc/systemd/system/till.service* /srv/till*
systemctl daemon-reload
systemctl unmask nginx
apt-get purge -y nginx nginx-common
systemctl reset-failed
rm -rf /etc/nginx /srv/shop /var/log/shop
"""
# No run writes this unit, so only having them open ties its log and its socket to the service.
ADD_TILL = """
cat >/etc/systemd/system/till.service <<'END'
[Service]
ExecStart=/bin/sh -c 'cd /srv/till && sleep infinity >>open.log & exec systemd-socket-activate -l /srv/till/api true'
END
systemctl daemon-reload
"""
SITE = "server { listen 8080; root /srv/shop; access_log /var/log/shop/access.log; {{ extra | default('') }} }\n"
ROLE: dict[str, list[Task]] = {
    "tasks": [
        {"apt": {"name": "nginx"}},
        {"file": {"path": "{{ item }}", "state": "directory"}, "loop": ["/srv/shop", "/var/log/shop"]},
        {"copy": {"dest": "/srv/shop/index.html", "content": "open"}},
        {"file": {"path": "/etc/nginx/sites-enabled/default", "state": "absent"}, "notify": "Restart"},
        {"lineinfile": {"path": "/etc/nginx/nginx.conf", "line": "# Managed"}, "notify": "Restart"},
        {"template": {"src": "shop.conf.j2", "dest": "/etc/nginx/conf.d/shop.conf"}, "notify": "Restart"},
        {"service": {"name": "nginx", "state": "started", "enabled": True}},
    ],
    "handlers": [{"name": "Restart", "service": {"name": "nginx", "state": "restarted"}}],
}


def as_root(script: str) -> str:
    return ssh("deploy", ADDRESS, "sudo bash", f"{script}\nexit 0")


def read_state() -> list[str]:
    return as_root(READ_STATE).splitlines()


def fetch(path: str = "/") -> str:
    """The body of nginx's answer, or nothing if it does not listen."""
    request = f"exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3"
    return as_root(f"({request})")


class Project:
    def __init__(self, program: str, directory: Path) -> None:
        self.program, self.directory, self.output = program, directory, ""
        host = {"ansible_host": ADDRESS, "ansible_port": 2222, "ansible_user": "deploy", "ansible_password": "lab"}
        host["ansible_ssh_common_args"] = f"-o UserKnownHostsFile={LAB / 'known_hosts'}"
        self.write("hosts.json", json.dumps({"all": {"hosts": {"sys1": host}}}))
        self.write("roles/shop/templates/shop.conf.j2", SITE)
        for kind, tasks in ROLE.items():
            self.write(f"roles/shop/{kind}/main.yml", json.dumps(tasks, indent=1))
        self.write_play(roles=["shop"])

    def write(self, name: str, text: str) -> None:
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text)

    def write_play(self, **keywords: object) -> None:
        self.write("play.json", json.dumps([{"hosts": "all", "become": True, **keywords}], indent=1))

    def run(self, *arguments: str, code: int = 0) -> None:
        env = os.environ | {"RUNBOOK_STATE_DIR": str(self.directory / "state")}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        done = subprocess.run([self.program, *arguments], cwd=self.directory, env=env, text=True, timeout=300, **pipes)
        self.output += f"$ runbook {' '.join(arguments)}\n{done.stdout}"
        assert done.returncode == code, f"`{' '.join(arguments)}` ended with {done.returncode}"

    def play(self, command: str, *flags: str, code: int = 0) -> None:
        self.run(command, "play.json", "-i", "hosts.json", *flags, code=code)


def expect_state(start: list[str]) -> None:
    difference = "\n".join(difflib.unified_diff(start, read_state(), "before", "after", lineterm="", n=0))
    assert not difference, f"the host is not as it was:\n{difference}"


def new_installation(project: Project) -> None:
    start = read_state()
    project.play("plan", "--out", "saved.plan")
    expect_state(start)
    project.play("apply", "--plan", "saved.plan")
    assert fetch() == "open", "nginx does not serve the site"
    project.run("rollback")
    expect_state(start)
    assert not as_root("ls -d /srv/shop /var/log/shop"), "the run's directories are left"


def failed_restart(project: Project) -> None:
    project.play("apply")
    start, broken = read_state(), ("-e", "extra=nonsense;")
    project.play("apply", *broken, "--rollback-on-failure", code=2)
    assert fetch() == "open", "nginx is down after --rollback-on-failure"
    project.play("apply", *broken, code=2)
    assert fetch() == "", "the bad configuration did not stop nginx"
    project.run("rollback")
    assert fetch() == "open", "nginx is down after the rollback"
    expect_state(start)


def changed_configuration(project: Project) -> None:
    project.play("apply")
    project.play("apply", "-e", json.dumps({"extra": "return 200 closed;"}))
    assert fetch() == "closed", "nginx did not take the new configuration"
    project.run("rollback")
    assert fetch() == "open", "nginx still has the new configuration"


def service_that_was_stopped(project: Project) -> None:
    project.play("apply")
    as_root("systemctl disable --now nginx")
    start = read_state()
    project.play("apply", "-e", json.dumps({"extra": "gzip off;"}))
    assert fetch() == "open", "the run did not start nginx"
    project.run("rollback")
    expect_state(start)


def masked_and_removed_service(project: Project) -> None:
    project.play("apply")
    mask = {"systemd": {"name": "nginx", "state": "stopped", "enabled": False, "masked": True}}
    remove = {"apt": {"name": "nginx", "state": "absent", "autoremove": False}}
    for prepare, task in [("", mask), ("", remove), ("systemctl stop nginx", remove)]:
        as_root(prepare)
        start = read_state()
        project.write_play(tasks=[task], gather_facts=False)
        project.play("apply")
        assert read_state() != start, "the run changed nothing"
        project.run("rollback")
        expect_state(start)


def handler_of_removed_package(project: Project) -> None:
    tasks = [
        {"apt": {"name": "nginx"}},
        {"copy": {"dest": "/etc/nginx/conf.d/shop.conf", "content": "# Empty"}, "notify": "Reload"},
        {"service": {"name": "nginx", "state": "restarted"}, "notify": "Reload"},
    ]
    project.write_play(tasks=tasks, handlers=[{"name": "Reload", "command": "nginx -t"}], gather_facts=False)
    project.play("apply")
    as_root("touch /etc/nginx/conf.d/theirs.conf")
    project.run("rollback")
    assert as_root("ls /etc/nginx/conf.d").split() == ["theirs.conf"], "the directory does not hold just their file"


def new_drop_in(project: Project) -> None:
    as_root(f"{ADD_TILL}\nmkdir /srv/till /etc/systemd/system/till.service.d\nsystemctl start till")
    reload = {"systemd": {"daemon_reload": True}}
    restart = {"name": "Restart", "systemd": {"name": "till", "state": "restarted"}}
    for setting, code in [("Environment=DRAWER=open", 0), ("ExecStartPre=/bin/false", 2)]:
        copy = {"copy": {"dest": "/etc/systemd/system/till.service.d/new.conf", "content": f"[Service]\n{setting}\n"}}
        for tasks in [[copy, reload, restart], [copy | {"notify": "Restart"}, reload]]:
            project.write_play(tasks=tasks, handlers=[restart], gather_facts=False)
            project.play("apply", code=code)
            project.run("rollback")
            state = as_root("systemctl show till -p ActiveState -p NeedDaemonReload").split()
            assert sorted(state) == ["ActiveState=active", "NeedDaemonReload=no"], f"the unit has {state}"
            environment = as_root("tr '\\0' ' ' </proc/$(systemctl show till -p MainPID --value)/environ")
            assert "PATH=" in environment and "DRAWER" not in environment, "the service still has the drop-in's setting"
    assert "no undo: [sys1] systemctl daemon-reload" in project.output, "the reload is not listed by its command"


def logs_of_others(project: Project) -> None:
    as_root(ADD_TILL)
    tasks = [
        {"file": {"path": "{{ item }}", "state": "directory"}, "loop": ["/srv/till", "/srv/till-audit"]},
        {"copy": {"dest": "/srv/till/settings", "content": "log = /srv/till/named.log"}},
        {"user": {"name": "till", "home": "/srv/till-home"}},
        {"systemd": {"name": "till", "state": "started"}},
    ]
    project.write_play(tasks=tasks, gather_facts=False)
    project.play("apply")
    as_root("cd /srv; touch till/named.log till/named.log.1 till-audit/payments.log till-home/invoice.pdf")
    assert as_root("test -S /srv/till/api && ls /srv/till/open.log"), "the service has not opened its files"
    project.run("rollback", code=2)
    left = as_root("cd /srv; find till* ! -name '.*' | sort").split()
    assert left == ["till-audit", "till-audit/payments.log", "till-home", "till-home/invoice.pdf"], f"{left} are left"
    assert "the home directory `/srv/till-home` stays" in project.output, "no warning names the home directory"


SCENARIOS = [
    new_installation,
    failed_restart,
    changed_configuration,
    service_that_was_stopped,
    masked_and_removed_service,
    handler_of_removed_package,
    new_drop_in,
    logs_of_others,
]


def passes(scenario: Callable[[Project], None], program: str) -> bool:
    as_root(CLEAN_UP)
    with tempfile.TemporaryDirectory() as directory:
        project = Project(program, Path(directory))
        try:
            scenario(project)
        except AssertionError as error:
            print(f"{project.output}\n{scenario.__name__}: {error}")
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath)
    program = parser.parse_args().program
    if "systemd" in os.environ.get("LAB_LEFT_OUT", "").split():
        print("systemd rollback: left out")
        return
    results = [passes(scenario, program) for scenario in SCENARIOS]
    as_root(CLEAN_UP)
    print(f"systemd rollback: {results.count(True)} passed, {results.count(False)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
