"""Runs a GitLab CI file, with a stand-in for GitLab's API."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from .service import DOCS, Request, Run, Service, copy, holds, read_yaml

EVENTS = {"request": "merge_request_event", "push": "push", "schedule": "schedule"}
PROJECT = "7"
# The pipeline of a merge request gets only the variables that are not protected.
UNPROTECTED = ("VAULT_PASSWORD",)


class GitLab(Service):
    def __init__(self, directory: Path, program: str) -> None:
        super().__init__(directory, program)
        self.file = read_yaml(DOCS / "gitlab.yml")
        self.jobs = {name: job for name, job in self.file.items() if "script" in job}
        self.secrets["READ_API_TOKEN"] = "token-that-reads-the-api"

    def keeps_waiting_deployments(self) -> bool:
        groups = {self.jobs[job]["resource_group"] for job in ("apply", "rollback", "drift")}
        return len(groups) == 1 and self.file["workflow"]["auto_cancel"]["on_new_commit"] == "none"

    def start(self, event: str, request: Request | None = None) -> Run:
        return self.run_pipeline(self.new_run(request), event, "on_success")

    def roll_back(self, deployment: Run) -> Run:
        return self.run_pipeline(
            Run(deployment.number, deployment.commit, None, deployment.artifacts), "push", "manual"
        )

    def run_pipeline(self, run: Run, event: str, when: str) -> Run:
        variables = self.file["variables"] | {
            "CI_COMMIT_SHA": run.commit,
            "CI_DEFAULT_BRANCH": "main",
            "CI_PIPELINE_SOURCE": EVENTS[event],
            "CI_PROJECT_ID": PROJECT,
        }
        variables |= {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": PROJECT} if run.request else {"CI_COMMIT_BRANCH": "main"}
        defined = self.variables | self.secrets
        variables |= {name: value for name, value in defined.items() if not run.request or name in UNPROTECTED}
        for name, job in self.jobs.items():
            rules = [it for it in job["rules"] if holds(it["if"], lambda word: variables.get(word[1:], ""))]
            if rules and rules[0].get("when", "on_success") == when:
                self.run_job(run, name, variables | job.get("variables", {}))
        return run

    def run_job(self, run: Run, name: str, variables: dict[str, str]) -> None:
        job = self.file["default"] | self.jobs[name]
        assert "GIT_CLONE_PATH" not in variables, "jobs that run at the same time would share that directory"
        checkout = self.job_directory(run, name) / "site"
        self.check_out(run, checkout)
        for needed in job.get("needs", []):
            copy(run.artifacts / needed, checkout)
        script = "\n".join(job["before_script"] + job["script"])
        with self.api() as url:
            variables = variables | {"CI_API_V4_URL": url, "CI_PROJECT_DIR": str(checkout)}
            self.shell(run, ["bash", "-eo", "pipefail", "-c", script], checkout, variables)
        artifacts = job.get("artifacts", {})
        if run.passed or artifacts.get("when") == "always":
            for path in artifacts.get("paths", []):
                copy(checkout / path, run.artifacts / name / path)

    def answer(self, path: str) -> bytes | None:
        """The body for a path under the project. A pipeline's one job has the pipeline's number, plus 1000."""
        found: object
        match path.split("/"):
            case ["repository", "commits", commit, "merge_requests"]:
                merged = [it for it in self.requests if it.merged_as == commit]
                found = [{"iid": it.number, "state": "merged", "target_branch": "main"} for it in merged]
            case ["merge_requests", number, "pipelines"]:
                runs = [it for it in reversed(self.runs) if it.request and it.request.number == int(number)]
                found = [{"id": it.number, "ref": f"refs/merge-requests/{number}/head"} for it in runs]
            case ["pipelines", number, "jobs"]:
                found = [
                    {"id": it.number + 1000, "name": it.jobs[0], "status": "success" if it.passed else "failed"}
                    for it in self.runs
                    if it.number == int(number)
                ]
            case ["jobs", number, "artifacts", name]:
                file = self.directory / f"artifacts/{int(number) - 1000}/plan/{name}"
                return file.read_bytes() if file.exists() else None
            case _:
                return None
        return json.dumps(found).encode()

    @contextmanager
    def api(self) -> Iterator[str]:
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                path = re.match(rf"/api/v4/projects/{PROJECT}/([^?]*)", self.path)
                is_allowed = self.headers["PRIVATE-TOKEN"] == service.secrets["READ_API_TOKEN"]
                body = service.answer(path[1]) if path and is_allowed else None
                self.send_response(404 if body is None else 200)
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/api/v4"
            finally:
                server.shutdown()
