"""Runs a GitHub Actions workflow, with stand-ins for GitHub's own actions."""

import json
import re
import shlex
import sys
from pathlib import Path

from .service import DOCS, Json, Request, Run, Service, copy, holds, read_yaml

EVENTS = {"request": "pull_request", "push": "push", "schedule": "schedule", "manual": "workflow_dispatch"}
REPOSITORY = "shop/site"


class GitHub(Service):
    def __init__(self, directory: Path, program: str) -> None:
        super().__init__(directory, program)
        self.workflow = read_yaml(DOCS / "github.yml")
        command = shlex.join([sys.executable, "-B", str(Path(__file__).with_name("gh.py")), str(directory)])
        (directory / "bin/gh").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (directory / "bin/gh").chmod(0o755)

    def keeps_waiting_deployments(self) -> bool:
        settings = [self.workflow["jobs"][job]["concurrency"] for job in ("apply", "rollback", "drift")]
        return all(it == {"group": "production", "queue": "max"} for it in settings)

    def roll_back(self, deployment: Run) -> Run:
        name = re.search(r"^The run is `(.+?)`", deployment.output, re.M)
        assert name, f"the summary does not name the run:\n{deployment.output}"
        return self.start("manual", inputs={"inputs.run": name[1]})

    def start(self, event: str, request: Request | None = None, inputs: dict[str, str] | None = None) -> Run:
        self.publish()
        run = self.new_run(request)
        # YAML 1.1 reads the key `on` as true.
        assert EVENTS[event] in self.workflow["true"]
        context = (inputs or {}) | {
            "github.event_name": EVENTS[event],
            "github.event.number": str(request.number) if request else "",
            "github.event.pull_request.head.repo.full_name": REPOSITORY if request else "",
            "github.repository": REPOSITORY,
            "github.token": "token-of-the-job",
        }
        for name, job in self.workflow["jobs"].items():
            if holds(job["if"], context.__getitem__):
                self.run_job(run, job, self.job_directory(run, name), context)
        return run

    def publish(self) -> None:
        """Writes what `gh` answers from."""
        pulls = {
            it.merged_as: [{"merged_at": "2025-01-01T00:00:00Z", "base": {"ref": "main"}, "head": {"sha": it.head}}]
            for it in self.requests
        }
        runs = [
            {"databaseId": it.number, "headSha": it.commit, "conclusion": "success" if it.passed else "failure"}
            for it in reversed(self.runs)
            if it.request
        ]
        state = {"repository": REPOSITORY, "workflow": self.workflow["name"], "pulls": pulls, "runs": runs}
        (self.directory / "github.json").write_text(json.dumps(state))

    def run_job(self, run: Run, job: Json, directory: Path, context: dict[str, str]) -> None:
        workspace, temporary = directory / "site", directory / "temp"
        workspace.mkdir()
        temporary.mkdir()
        (temporary / "env").touch()
        (temporary / "summary").touch()

        def value_of(name: str) -> str:
            kind, _, key = name.partition(".")
            variables = {"secrets": self.secrets, "vars": self.variables, "env": env}
            return variables[kind].get(key, "") if kind in variables else context[name]

        def expand(fields: Json) -> dict[str, str]:
            return {key: re.sub(r"\${{ (.*?) }}", lambda it: value_of(it[1]), str(fields[key])) for key in fields}

        env = {
            "GITHUB_ENV": str(temporary / "env"),
            "GITHUB_REF_NAME": f"{run.request.number}/merge" if run.request else "main",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SHA": run.commit,
            "GITHUB_STEP_SUMMARY": str(temporary / "summary"),
            "GITHUB_WORKFLOW": self.workflow["name"],
            "RUNNER_TEMP": str(temporary),
        }
        env |= expand(self.workflow["env"] | job.get("env", {}))
        for step in job["steps"]:
            condition = step.get("if", "")
            is_unconditional = condition in ("always()", "${{ !cancelled() }}")
            if not (is_unconditional or (run.passed and (not condition or holds(condition, value_of)))):
                continue
            if "uses" in step:
                self.use(run, step["uses"], expand(step.get("with", {})), workspace)
                continue
            # GitHub keeps the text of a step in a file.
            (temporary / "step.sh").write_text(expand({"run": step["run"]})["run"])
            self.shell(run, ["bash", "-e", str(temporary / "step.sh")], workspace, env | expand(step.get("env", {})))
            env |= dict(line.split("=", 1) for line in (temporary / "env").read_text().splitlines())
        run.output += (temporary / "summary").read_text()

    def use(self, run: Run, action: str, options: dict[str, str], workspace: Path) -> None:
        if action == "actions/checkout@v4":
            self.check_out(run, workspace)
        elif action == "actions/upload-artifact@v4":
            copy(workspace / options["path"], run.artifacts / options["name"] / options["path"])
        else:
            raise AssertionError(f"there is no stand-in for {action}")
