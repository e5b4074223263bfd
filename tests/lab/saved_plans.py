"""A seeded property test of saved plans: one random thing is edited between `plan` and `apply --plan`.

Either the run makes exactly the planned changes, or it refuses. With no edit, it never refuses. Each plan is applied in
a copy of the project at another path.
"""

import argparse
import copy
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from round_trip import COLOURS, HAS_HOST, Site, Task, cluster_task, host_root, host_task, switch_task

# Every edit of the project brings in this word or this mode, so that the test can look for them on the targets.
EDITED, EDITED_MODE = "edited", "0777"
REFUSALS = ("no longer holds", "does not hold this change", "could not be made again")
EDITABLE_OPTIONS = {"content", "line", "cmd", "src", "dest", "mode", "a", "b", "c"}


def scenario(rng: random.Random, number: int) -> list[Task]:
    """A few tasks for the host that belong together. Most have a part that a plan cannot predict."""
    file, result = f"{{{{ top }}}}/s{number}", f"result{number}"
    value = rng.choice(["{{ colour }}", "{{ nested.shade }}", "{{ lookup('file', 'note.txt') }}", "{{ extra }}"])
    probe: Task = {"command": {"cmd": "echo 7"}, "register": result}
    if rng.random() < 0.5:
        probe |= {"check_mode": False, "changed_when": False}
    write = {"copy": {"dest": file, "content": value, "mode": "0640"}}
    template = {"template": {"dest": file, "src": "page.j2", "mode": "0644"}}
    append = {"shell": {"cmd": f"echo {value} $TINT >> {file}.log"}, "environment": {"TINT": "{{ colour }}"}}
    fact = {"set_fact": {f"fact{number}": f"{value}-{{{{ {result}.rc }}}}"}}
    install = {"shell": {"cmd": f"mkdir {file}.d; touch {file}.d/sample", "creates": f"{file}.d"}, "register": result}
    any_write = rng.choice([write, template, append, {"copy": {"dest": file, "src": "note.txt"}}])
    choices: list[list[Task]] = [
        [any_write],
        [any_write | {"notify": "record"}],
        [probe, {"copy": {"dest": file, "content": f"{{{{ {result}.stdout }}}} {value}"}}],
        [probe, any_write | {"when": f"{result}.stdout == '{rng.choice('78')}'"}],
        [probe, fact, {"lineinfile": {"path": file, "line": f"{{{{ fact{number} }}}}", "create": True}}],
        [probe, template | {"vars": {"detail": f"{{{{ {result}.stdout }}}}"}}],
        [probe, {"include_tasks": "more.json", "when": f"{result}.rc == 0", "vars": {"more": file}}],
        [
            probe,
            {"copy": {"dest": f"{file}.{{{{ item }}}}", "content": value}, "loop": f"{{{{ {result}.stdout_lines }}}}"},
        ],
        [{"block": [{"command": {"cmd": rng.choice(["test a", "test"])}}], "rescue": [any_write]}],
        [install, {"file": {"path": f"{file}.d/sample", "state": "absent"}}],
        [install, {"copy": {"dest": file, "content": f"{{{{ {result}.stdout[:1] }}}} {value}"}}],
        [write, {"stat": {"path": file}, "register": result}, append | {"when": f"{result}.stat.exists"}],
        [{"stat": {"path": file}, "register": result}, any_write | {"when": f"not {result}.stat.exists"}],
    ]
    return rng.choice(choices)


def random_project(rng: random.Random) -> dict[str, Any]:
    """The project's files by name. A value that is not text is written as JSON."""
    on_host = [task for number in range(3) for task in scenario(rng, number)] + [host_task(rng, rng.choice("ab"))]
    handlers = [{"name": "record", "shell": {"cmd": "echo {{ colour }} >> {{ top }}/handled"}}]
    plays: list[dict[str, Any]] = [
        {"hosts": "cluster", "tasks": [cluster_task(rng, name) for name in rng.choices("ab", k=2)]},
        {"hosts": "switch", "tasks": [switch_task(rng, number) for number in rng.sample([1, 2, 3], 2)]},
        {"hosts": "host", "tasks": on_host, "handlers": handlers},
    ]
    rng.shuffle(plays)
    return {
        "play.json": [play | {"gather_facts": False} for play in plays],
        "more.json": [{"copy": {"dest": "{{ more }}", "content": "more {{ colour }}"}}],
        "group_vars/all.json": {"colour": rng.choice(COLOURS), "nested": {"shade": "{{ base }}"}, "base": "dark"},
        "extra.json": {"extra": rng.choice(COLOURS)},
        "templates/page.j2": "{{ detail | default('') }} {% include 'part.j2' %}\n",
        "templates/part.j2": f"{{{{ nested.shade }}}} {rng.choice(COLOURS)}\n",
        "files/note.txt": f"{rng.choice(COLOURS)}\n",
    }


def mappings_in(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from mappings_in(inner)


def edit_option(rng: random.Random, files: dict[str, Any]) -> None:
    mappings = mappings_in([files["play.json"], files["more.json"]])
    options, name = rng.choice([(it, name) for it in mappings for name in sorted(EDITABLE_OPTIONS & set(it))])
    options[name] = EDITED_MODE if name == "mode" else f"{options[name]}{EDITED}"


def edit_template(rng: random.Random, files: dict[str, Any]) -> None:
    files[rng.choice(["templates/page.j2", "templates/part.j2", "files/note.txt"])] += f"{EDITED}\n"


def edit_variable(rng: random.Random, files: dict[str, Any]) -> None:
    file, name = rng.choice(
        [("group_vars/all.json", "colour"), ("group_vars/all.json", "base"), ("extra.json", "extra")]
    )
    files[file][name] = EDITED


def edit_keyword(rng: random.Random, files: dict[str, Any]) -> None:
    task = rng.choice(next(play for play in files["play.json"] if play["hosts"] == "host")["tasks"])
    keywords: list[Task] = [{"when": False}, {"loop": [1, 2]}]
    if "include_tasks" not in task:
        keywords += [{"environment": {"TINT": EDITED}}, {"check_mode": False}, {"check_mode": True}]
        keywords += [{"become": True}] if HAS_HOST else []
    task.update(rng.choice(keywords))


def edit_order(rng: random.Random, files: dict[str, Any]) -> None:
    # The last task needs no other task's result, so the playbook stays valid.
    tasks = next(play for play in files["play.json"] if play["hosts"] == "host")["tasks"]
    tasks.insert(rng.randrange(len(tasks) - 1), tasks.pop())


def edit_inventory(rng: random.Random, files: dict[str, Any]) -> None:
    hosts = files["hosts.json"]["all"]["hosts"]
    edits: list[tuple[str, Task]] = [
        ("switch", {"ansible_user": hosts["switch"]["ansible_user"].replace("sw1", "sw2")})
    ]
    edits += [("host", {"colour": EDITED})] + ([("host", {"ansible_host": "127.0.1.2"})] if HAS_HOST else [])
    host, variables = rng.choice(edits)
    hosts[host].update(variables)


PROJECT_EDITS: list[Callable[[random.Random, dict[str, Any]], None]] = [
    edit_option,
    edit_template,
    edit_variable,
    edit_keyword,
    edit_order,
    edit_inventory,
]


class PlannedSite(Site):
    """A site whose targets can be put back, so that one saved plan is applied many times from the same start."""

    def __init__(self, program: str, directory: Path, seed: int) -> None:
        super().__init__(program, directory, seed)
        self.inventory = json.loads((directory / "hosts.json").read_text())
        self.files_on_host = Path(host_root() + self.top)
        self.outcomes: Counter[str] = Counter()

    def check_out(self, files: dict[str, Any], name: str) -> Path:
        checkout = self.directory / name
        shutil.rmtree(checkout, ignore_errors=True)
        for path, content in files.items():
            (checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout / path).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        # `expect` prints this file with a failure.
        shutil.copyfile(checkout / "play.json", self.directory / "play.json")
        return checkout

    def run_in(self, checkout: Path, command: str, *flags: str) -> subprocess.CompletedProcess[str]:
        words = [self.program, command, "play.json", "-i", "hosts.json", "-e", "@extra.json", *flags]
        env = os.environ | {"RUNBOOK_STATE_DIR": str(self.directory / "state")}
        return subprocess.run(words, cwd=checkout, env=env, text=True, capture_output=True, timeout=120, check=False)

    def plan(self, files: dict[str, Any]) -> None:
        done = self.run_in(self.check_out(files, "reviewed"), "plan", "--out", str(self.directory / "saved.plan"))
        self.expect(done.returncode == 0, f"the plan failed:\n{done.stdout}{done.stderr}")

    def apply(self, files: dict[str, Any]) -> tuple[str | None, list[Any], dict[str, object]]:
        """Returns the output if the run failed, its changes, and the state that it left. Then undoes the run."""
        checkout, copy_of_files = self.check_out(files, "merged"), self.directory / "copy"
        subprocess.run(["cp", "-a", self.files_on_host, copy_of_files], check=True)
        done = self.run_in(checkout, "apply", "--plan", str(self.directory / "saved.plan"), "--report", "json=report")
        report, state = json.loads((checkout / "report").read_text()), self.state()
        results = [host for task in report["tasks"] for host in task["hosts"] if report["command"] == "apply"]
        changes = [
            (it["target"], it["subject"], it["diff"], it["commands"]) for host in results for it in host["changes"]
        ]
        contents = "".join(path.read_text() for path in sorted(self.files_on_host.rglob("*")) if path.is_file())
        if report["run"]:
            env = os.environ | {"RUNBOOK_STATE_DIR": str(self.directory / "state")}
            subprocess.run(
                [self.program, "rollback", "--force"], cwd=checkout, env=env, capture_output=True, check=False
            )
        shutil.rmtree(self.files_on_host)
        subprocess.run(["cp", "-a", copy_of_files, self.files_on_host], check=True)
        shutil.rmtree(copy_of_files)
        return done.stdout + done.stderr if done.returncode else None, changes, state | {"contents": contents}

    def edit_target(self) -> None:
        """Changes something that the playbook may manage, as a colleague might while the plan is reviewed."""
        name = self.rng.choice(["a", "b", "s0", "s1", "s2"])
        if self.rng.random() < 0.3:
            label = ["kubectl", "-n", self.name, "label", "--overwrite", "configmap,secret", "--all"]
            subprocess.run([*label, f"x={self.rng.getrandbits(16)}"], capture_output=True, check=False)
        elif not (path := self.files_on_host / name).is_dir():
            path.write_text(f"by hand {self.rng.getrandbits(16)}\n")
            os.chown(path, self.files_on_host.stat().st_uid, self.files_on_host.stat().st_gid)

    def play_round(self) -> None:
        files = random_project(self.rng) | {"hosts.json": self.inventory}
        self.plan(files)
        failure, planned_changes, planned_state = self.apply(files)
        self.expect(failure is None, f"a plan was refused although nothing was edited:\n{failure}")
        for edit in [*PROJECT_EDITS, None]:
            # An object that a rollback has brought back is a new one, so each attempt needs its own plan.
            self.plan(files)
            edited = copy.deepcopy(files)
            if edit:
                edit(self.rng, edited)
            else:
                self.edit_target()
            failure, changes, state = self.apply(edited)
            name = edit.__name__ if edit else "edit_target"
            details = f"after {name}:\n{failure}\nplanned: {planned_changes}\nmade:    {changes}\n{state}"
            has_edit = EDITED in str(state) or f" f {EDITED_MODE[1:]} " in str(state["host"])
            self.expect(not has_edit, f"an edit reached a target {details}")
            if failure:
                self.expect(any(words in failure for words in REFUSALS), f"the run failed without refusing {details}")
                self.expect(all(it in planned_changes for it in changes), f"a refused run changed more {details}")
            elif edit:
                self.expect((changes, state) == (planned_changes, planned_state), f"the run left its plan {details}")
            else:
                self.expect_changes_of_saved_plan(changes, details)
            self.outcomes["refused" if failure else "held"] += 1
        # The next round starts from where this plan leads.
        self.run_in(self.check_out(files, "merged"), "apply")

    def expect_changes_of_saved_plan(self, changes: list[Any], details: str) -> None:
        """The edit of a target stays, so the first run is no reference. The plan's own diffs are."""
        saved = json.loads((self.directory / "saved.plan").read_text())["changes"]
        made = {(subject, diff) for _, subject, diff, commands in changes if not commands}
        known = [it for it in saved if it["kind"] == "change" and not it["commands"] and "may_differ" not in it]
        self.expect(all((it["subject"], it["diff"]) in made for it in known), f"the run left its plan {details}")


def run_rounds(program: str, seed: int, rounds: int) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch:
        site = PlannedSite(program, Path(scratch), seed)
        try:
            for _ in range(rounds):
                site.play_round()
        finally:
            subprocess.run(
                ["kubectl", "delete", "namespace", site.name, "--wait=false"], capture_output=True, check=False
            )
            shutil.rmtree(site.files_on_host, ignore_errors=True)
        return site.outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="on each of two sites")
    args = parser.parse_args()
    try:
        with ThreadPoolExecutor(2) as pool:
            outcomes = sum(
                pool.map(lambda site: run_rounds(args.program, 2 * args.seed + site, args.rounds), range(2)), Counter()
            )
    except AssertionError as error:
        sys.exit(f"saved plans: failed with seed {args.seed}: {error}")
    refused, held = outcomes["refused"], outcomes["held"]
    print(f"saved plans: {2 * args.rounds} held unedited; after an edit, {refused} were refused and {held} held")


if __name__ == "__main__":
    main()
