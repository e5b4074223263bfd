"""A scenario's own project, its runs, and the checks that hold after every fault."""

import json
import os
import re
import secrets
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence, Set
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from terminal import LAB

Json = dict[str, Any]

# Only a hang takes this long.
TIMEOUT_SECONDS = 120
LOCAL: Json = {"ansible_connection": "local"}
# In a debug build, the usual key exchange makes a login three times as costly.
SSH_OPTIONS = f"-o 'UserKnownHostsFile {LAB}/known_hosts' -o KexAlgorithms=curve25519-sha256"
CREDENTIALS = {"ansible_password": "lab", "ansible_ssh_common_args": SSH_OPTIONS}
ITEM = re.compile(r"\bitem-\d+")


def items(count: int) -> list[str]:
    """Names for what a play makes, by which it is known in a report and in the journal."""
    return [f"item-{number:03}" for number in range(count)]


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)


def assert_equal(found: object, expected: object, what: str) -> None:
    if isinstance(found, Set) and isinstance(expected, Set):
        assert found == expected, f"{what}: surplus {sorted(found - expected)}, missing {sorted(expected - found)}"
    assert found == expected, f"{what}: {found!r:.600}, and not {expected!r:.600}"


class Run:
    """One `apply`, which starts at once."""

    def __init__(self, project: "Project", wrapper: Sequence[str], stdout: int | None) -> None:
        self.project, self.report = project, Json()
        (project.directory / "report.json").unlink(missing_ok=True)
        words = [*wrapper, project.program, "apply", "play.json", "-i", "hosts.json", "--report", "json=report.json"]
        self.has_captured_stdout = stdout is None
        with project.output.open("w") as output:
            streams: Json = {"stdin": subprocess.DEVNULL, "stdout": stdout or output, "stderr": output}
            self.process = subprocess.Popen(words, cwd=project.directory, env=project.env, **streams)
        project.cleanup.enter_context(self.process)
        project.cleanup.callback(self.process.kill)

    def keeps_running_until(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: condition() or self.process.poll() is not None, what)
        assert condition(), f"the run ended before {what}"

    def assert_exit(self, code: int) -> "Run":
        """The exit code, the report, the printed recap and the tasks' statuses must all agree."""
        assert_equal(self.process.wait(TIMEOUT_SECONDS), code, "the exit code")
        output = self.project.output.read_text()
        assert "panicked" not in output
        self.report = json.loads((self.project.directory / "report.json").read_text())
        assert_equal(self.report["exit_code"], code, "the report's exit code")
        recap = self.report["recap"]
        assert_equal(set(recap), set(self.project.hosts), "the recap's hosts")
        for host, counts in recap.items():
            statuses = Counter(self.statuses(host))
            statuses["ok"] += statuses["changed"]
            assert_equal(counts, {status: statuses[status] for status in counts}, f"the recap of {host}")
        if self.has_captured_stdout:
            lines = re.findall(r"^(\S+) +: (ok=.*)", output, re.MULTILINE)
            printed = {host: {k: int(v) for k, v in re.findall(r"(\w+)=(\d+)", rest)} for host, rest in lines}
            assert_equal(printed, recap, "the printed recap")
        return self

    def results(self, host: str | None = None) -> list[Json]:
        return [it for task in self.report["tasks"] for it in task["hosts"] if host in (None, it["host"])]

    def statuses(self, host: str | None = None) -> list[str]:
        return [it["status"] for it in self.results(host)]

    def assert_error(self, cause: str, host: str | None = None) -> None:
        message = self.results(host)[-1]["message"]
        assert re.search(cause, message), f"the failure does not say `{cause}`: {message}"

    def assert_changes(self, made: Set[str], in_doubt: Set[str] = frozenset()) -> None:
        """`made` is what the targets show. A change is in doubt if the run cannot know whether it was made."""
        changes = [change for result in self.results() for change in result["changes"]]
        reported = {name for it in changes for name in ITEM.findall(it["subject"] + it["diff"])}
        assert_equal(reported - in_doubt, made - in_doubt, "the report's changes")
        assert_equal(reported - made, set(), "the report's changes")
        runs = [line.split()[0] for line in self.project.command("history").splitlines() if line[0].isdigit()]
        shown = self.project.command("history", max(runs)) if runs else ""
        entries = re.split(r"\n\n(?=\[)", shown)[1:]
        read_state = {name for it in entries for name in ITEM.findall(it)}
        certain = {name for it in entries if "perhaps not made" not in it for name in ITEM.findall(it)}
        assert_equal(read_state & (made | in_doubt), made | in_doubt, "the journal's changes")
        assert_equal(certain - made, set(), "the changes that the journal is sure of")


class Project:
    """A directory, and a name for what the scenario has in the lab. `cleanup` ends whatever it started."""

    def __init__(self, program: str, directory: Path) -> None:
        self.program, self.directory, self.output = program, directory, directory / "output"
        self.name = f"f{secrets.token_hex(5)}"
        self.cleanup = ExitStack()
        self.env = os.environ | {"RUNBOOK_STATE_DIR": str(directory / "state"), "RUNBOOK_PYTHON": "none"}
        self.hosts: dict[str, Json] = {"here": LOCAL}
        self.subprojects: list[Project] = []

    def subproject(self, name: str) -> "Project":
        """A further project, for a run beside this one's."""
        (self.directory / name).mkdir()
        self.subprojects.append(Project(self.program, self.directory / name))
        self.cleanup.enter_context(self.subprojects[-1].cleanup)
        return self.subprojects[-1]

    def play(self, *tasks: Json) -> None:
        self.plays(("all", tasks))

    def plays(self, *plays: tuple[str, Sequence[Json]]) -> None:
        playbook = [{"hosts": hosts, "gather_facts": False, "tasks": tasks} for hosts, tasks in plays]
        (self.directory / "play.json").write_text(json.dumps(playbook, indent=1))

    def start(self, wrapper: Sequence[str] = (), stdout: int | None = None) -> Run:
        (self.directory / "hosts.json").write_text(json.dumps({"all": {"hosts": self.hosts, "vars": CREDENTIALS}}))
        return Run(self, wrapper, stdout)

    def command(self, *words: str) -> str:
        done = subprocess.run(
            [self.program, *words],
            cwd=self.directory,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert done.returncode == 0, f"`{' '.join(words)}` failed:\n{done.stdout}{done.stderr}"
        return done.stdout

    def assert_converges(self, read_state: Callable[[], object], wanted: object, wrapper: Sequence[str] = ()) -> None:
        """Runs until nothing changes, which may take one run that does."""
        if read_state() != wanted:
            assert "changed" in self.start(wrapper).assert_exit(0).statuses(), "the next run reported no change"
            assert_equal(read_state(), wanted, "after the next run")
        assert_equal(
            set(self.start(wrapper).assert_exit(0).statuses()) - {"skipped"}, {"ok"}, "a run with nothing to do"
        )
        assert_equal(read_state(), wanted, "after a run with nothing to do")

    def output_tail(self) -> str:
        lines = self.output.read_text().splitlines() if self.output.exists() else []
        failures = [line for line in lines[:-8] if line.startswith(("fatal:", "failed:"))]
        own = [f"  | {line:.400}" for line in failures[:4] + lines[-8:]]
        return "\n".join(own + [it.output_tail() for it in self.subprojects])


class Scenario(NamedTuple):
    run: Callable[[Project], None]
    needs_root: bool = False
