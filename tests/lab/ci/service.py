"""What the two services share: a Git repository with requests to merge, and jobs that each get a new checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stores import Store

Json = dict[str, Any]
DOCS = Path(__file__).resolve().parents[3] / "docs/ci"
SECRETS = ("RUNBOOK_STATE_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def read_yaml(path: Path) -> Json:
    # Of the lab's Pythons, only Ansible's has a YAML parser.
    python = Path(sys.prefix).parent / "ansible/bin/python"
    code = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)"
    parsed: Json = json.loads(subprocess.check_output([python, "-c", code], input=path.read_bytes()))
    return parsed


def holds(condition: str, value_of: Callable[[str], str]) -> bool:
    """Evaluates comparisons that are joined by `&&`. Any other syntax is an error."""

    def operand(text: str) -> str:
        return text[1:-1] if text[0] in "'\"" else value_of(text)

    def comparison(text: str) -> bool:
        found = re.fullmatch(r"(\S+) ([=!])= (\S+)", text)
        assert found, f"the stand-in cannot evaluate `{text}`"
        return (operand(found[1]) == operand(found[3])) == (found[2] == "=")

    return all(map(comparison, condition.split(" && ")))


@dataclass
class Request:
    """A pull request or a merge request."""

    number: int
    head: str = ""
    merged_as: str = ""


@dataclass
class Run:
    """A workflow run or a pipeline."""

    number: int
    commit: str
    request: Request | None
    artifacts: Path
    jobs: list[str] = field(default_factory=list)
    passed: bool = True
    output: str = ""


class Service(ABC):
    def __init__(self, directory: Path, program: str) -> None:
        self.directory, self.repository = directory, directory / "repository"
        self.store = Store.bucket()
        self.variables = self.store.variables.copy()
        self.secrets = {name: self.variables.pop(name) for name in SECRETS}
        self.requests: list[Request] = []
        self.runs: list[Run] = []
        for name in ("repository", "bin", "home", "jobs"):
            (directory / name).mkdir(parents=True)
        (directory / "bin/runbook").symlink_to(program)
        self.env = {
            "PATH": f"{directory}/bin:{os.environ['PATH']}",
            "HOME": str(directory / "home"),
            "TMPDIR": str(directory / "home"),
            "KUBECONFIG": os.environ["KUBECONFIG"],
            "RUNBOOK_PYTHON": "none",
        }
        self.git("init", "--initial-branch=main")

    def git(self, *arguments: str) -> str:
        command = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", *arguments]
        done = subprocess.run(command, cwd=self.repository, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def commit(self, files: dict[str, str]) -> str:
        for name, text in files.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message=Change the site")
        return self.git("rev-parse", "HEAD")

    def propose(self, files: dict[str, str], request: Request | None = None) -> Run:
        """Pushes a commit to the branch of a request, which is a new one unless it is given."""
        if request is None:
            request = Request(len(self.requests) + 1)
            self.requests.append(request)
        self.git("checkout", "--detach", request.head or "main")
        request.head = self.commit(files)
        self.git("branch", "--force", f"request-{request.number}")
        self.git("checkout", "main")
        return self.start("request", request)

    def merge(self, plan: Run, method: str = "squash") -> Run:
        assert plan.request
        head = plan.request.head
        if method == "squash":
            self.git("merge", "--squash", head)
            self.git("commit", "--allow-empty", "--message=Squash the request")
        elif method == "rebase":
            self.git("cherry-pick", "-x", f"main..{head}")
        else:
            self.git("merge", "--no-ff", "--no-edit", head)
        plan.request.merged_as = self.git("rev-parse", "HEAD")
        assert plan.request.merged_as != head
        return self.start("push")

    def new_run(self, request: Request | None = None) -> Run:
        number = 101 + len(self.runs)
        commit = request.head if request else self.git("rev-parse", "main")
        self.runs.append(Run(number, commit, request, self.directory / f"artifacts/{number}"))
        return self.runs[-1]

    def job_directory(self, run: Run, job: str) -> Path:
        """Removes the directories of earlier jobs, as if they had run on other machines."""
        shutil.rmtree(self.directory / "jobs")
        directory = self.directory / f"jobs/{run.number}-{job}"
        directory.mkdir(parents=True)
        run.jobs.append(job)
        return directory

    def check_out(self, run: Run, directory: Path) -> None:
        self.git("init", str(directory))
        self.git("-C", str(directory), "remote", "add", "origin", self.repository.as_uri())
        self.git("-C", str(directory), "fetch", "--depth=1", "origin", run.commit)
        self.git("-C", str(directory), "checkout", "FETCH_HEAD")

    def shell(self, run: Run, command: list[str], directory: Path, env: dict[str, str]) -> None:
        done = subprocess.run(
            command, cwd=directory, env=self.env | env, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        run.output += (done.stdout + done.stderr).decode()
        run.passed &= done.returncode == 0
        self.check_for_leaks(run)

    def check_for_leaks(self, run: Run) -> None:
        paths = [*self.directory.rglob("*"), *self.store.root.rglob("*")]
        files = [it for it in paths if it.is_file() and not it.is_symlink()]
        for name, secret in self.secrets.items():
            assert secret not in run.output, f"a job printed {name}"
            holders = [it for it in files if secret.encode() in it.read_bytes()]
            assert not holders, f"{name} is in {holders}"
        assert not (self.store.root / "key").exists(), "a key is beside the journal"
        assert not list(self.directory.rglob("*.journal")), "a journal has stayed on the runner"

    @abstractmethod
    def start(self, event: str, request: Request | None = None) -> Run:
        """Runs the jobs for a `request`, a `push` or the `schedule`."""

    @abstractmethod
    def roll_back(self, deployment: Run) -> Run:
        """Starts the job that undoes a deployment, as a user would."""

    @abstractmethod
    def keeps_waiting_deployments(self) -> bool:
        """Whether the file has the settings under which the service runs each deployment, one at a time."""


def copy(source: Path, destination: Path) -> None:
    """Copies a file or a directory if it exists. Like an artifact, the copy does not keep the modes of files."""
    if source.is_dir():
        shutil.copytree(source, destination, copy_function=shutil.copyfile, dirs_exist_ok=True)
    elif source.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)
