"""A full disk, a closed pipe, and too few open files."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from round_trip import HAS_HOST, host_root

from .project import LOCAL, PATIENCE, Json, Project, Scenario, items, same
from .targets import Switch, digest, files, host_folder, ssh_host

PAGE = os.sysconf("SC_PAGE_SIZE")
MOUNT = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs"]
FULL = "No space left on device"


def fill(disk: Path, pages_left: int) -> Path:
    """Gives the file that takes up the room."""
    ballast = disk / "ballast"
    ballast.write_bytes(bytes((os.statvfs(disk).f_bavail - pages_left) * PAGE))
    return ballast


def writing(project: Project, names: list[str]) -> tuple[Path, Json, dict[str, str]]:
    """A local folder, a task that writes these files in it, and what it then holds."""
    folder = project.folder / "files"
    folder.mkdir()
    task = {"copy": {"dest": f"{folder}/{{{{ item }}}}", "content": "{{ item }}"}, "loop": names}
    return folder, task, {name: digest(name.encode()) for name in names}


def target_is_full(project: Project) -> None:
    """The hosts share the disk, which has room for one small file and for the start of a large one."""
    there, here = host_folder(project)
    on_host = ["nsenter", "--target", Path(host_root()).parent.name, "--mount", "--pid", "--root"]
    subprocess.run([*on_host, *MOUNT, there], check=True)
    project.cleanup.callback(subprocess.run, [*on_host, "umount", "--lazy", there], check=True)
    small, new, replaced, edited, backed_up = names = items(5)
    large = "x" * 200_000
    old = {replaced: "old\n", edited: "old\n", backed_up: large}
    for name, content in old.items():
        (here / name).write_text(content)
        (here / name).chmod(0o666)
    here.chmod(0o777)
    ballast = fill(here, 4)
    start = files(here)
    tasks: dict[str, Json] = {
        small: {"copy": {"content": "new"}},
        new: {"copy": {"content": large}},
        replaced: {"copy": {"content": large}},
        edited: {"lineinfile": {"line": large}},
        backed_up: {"copy": {"content": "new", "backup": True}},
    }
    project.hosts = {name: ssh_host() for name in names}
    own = {"args": {"dest": f"{there}/{{{{ inventory_hostname }}}}"}}
    project.play(*(it | own | {"when": f"inventory_hostname == '{name}'"} for name, it in tasks.items()))
    run = project.start().ends(2)
    same([it for it in run.statuses() if it != "skipped"], ["changed"] + ["failed"] * 4, "the statuses")
    same(files(here), start | {small: digest(b"new")}, "the host's files")
    run.accounts_for({small})
    for name in names[1:]:
        run.blames(FULL, name)
    ballast.unlink()
    wanted = ["new", large, large, f"old\n{large}\n", "new", large]
    project.converges(lambda: [it for _, it in sorted(files(here).items())], [digest(it.encode()) for it in wanted])


@contextmanager
def small_disk(folder: Path) -> Iterator[Path]:
    """It is in the mounts of a process that ends with this one."""
    folder.mkdir()
    words = ["unshare", "--mount", "sh", "-c", '"$@" && echo mounted && cat', "sh", *MOUNT, str(folder)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline(), "cannot mount a tmpfs"
        yield Path(f"/proc/{holder.pid}/root{folder}")


def journal_is_full(whole: Project) -> None:
    """There is room for nothing, for the key alone, and for the journal's first entries."""
    for pages in range(3):
        project, names = whole.part(f"{pages}-pages"), items(12 * PAGE // 4096)
        disk = project.cleanup.enter_context(small_disk(project.folder / "disk"))
        project.env["RUNBOOK_STATE_DIR"] = str(disk / "state")
        folder, task, wanted = writing(project, names)
        project.play(task)
        ballast = fill(disk, pages)
        run = project.start().ends(2)
        run.blames(FULL)
        made = files(folder)
        assert bool(made) == (pages == 2) and made.items() < wanted.items(), f"with {pages} pages it made {made}"
        run.accounts_for(set(made))
        kept = sorted(it.suffix or it.name for it in disk.glob("state/**/*") if it.is_file())
        same(kept, [[], ["key"], [".journal", "key"]][pages], "the state folder's files")
        ballast.unlink()
        if made:
            project.command("rollback")
            same(files(folder), {}, "after the rollback")
        project.converges(lambda: files(folder), wanted)  # noqa: B023


def pipe_is_closed(project: Project) -> None:
    """The reader leaves in the middle of a run that fails at its end. Later commands never have one."""
    names = items(6)
    folder, task, wanted = writing(project, names)
    gate = {"shell": {"cmd": "until [ -e go ]; do sleep 0.05; done", "creates": "go"}}
    project.play(gate, task, {"command": "test -e mended", "changed_when": False})
    reader, writer = os.pipe()
    project.cleanup.callback(os.close, writer)
    with open(reader, "rb") as heard:
        run = project.start(stdout=writer)
        run.goes_on_until(lambda: list(project.folder.rglob("*.journal")), "its first task began")
        assert b"PLAY" in heard.read1()
    (project.folder / "go").touch()
    same(run.ends(2).statuses(), ["changed", "changed", "failed"], "the statuses")
    same(files(folder), wanted, "the files")
    run.accounts_for(set(names))
    (project.folder / "mended").touch()
    for words in ("history", "inventory -i hosts.json --list", "doc", "completions bash", "rollback"):
        streams: Json = {"stdout": writer, "stderr": subprocess.PIPE, "timeout": PATIENCE}
        done = subprocess.run([project.program, *words.split()], cwd=project.folder, env=project.env, **streams)
        same((done.returncode, done.stderr), (0, b""), f"the exit code and errors of `{words}`")
    same(files(folder), {}, "after the rollback")
    project.start(stdout=writer).ends(0).accounts_for(set(names))
    same(project.output.read_text(), "", "standard error")
    project.converges(lambda: files(folder), wanted)


def files_are_few(project: Project) -> None:
    """There are more logins than files. At the end, the first hosts of each kind are needed again."""
    names, logins, local = items(300), 20 if HAS_HOST else 0, project.folder / "files"
    local.mkdir()
    there, here = host_folder(project) if HAS_HOST else (str(local), local)
    switches = {name: Switch(project, f"sw{name[-3:]}") for name in names[logins:260]}
    project.hosts = {name: ssh_host() | {"top": there} for name in names[:logins]}
    project.hosts |= {name: it.variables for name, it in switches.items()}
    project.hosts |= {name: LOCAL | {"top": str(local)} for name in names[260:]}
    # A push costs as much as a login, so most switches are only read.
    read = set(switches) - set(list(switches)[::10])
    for name, host in project.hosts.items():
        host |= {"is_read": name in read, "ansible_timeout": PATIENCE, "ansible_connect_timeout": PATIENCE}
    push = {"net_config": {"content": "vlan 10\n name {{ inventory_hostname }}"}}
    tasks: list[Json] = [
        {"file": {"path": "{{ top }}/{{ inventory_hostname }}", "state": "directory"}, "when": "top is defined"},
        push | {"when": "top is undefined and not is_read"},
        {"cli_command": {"command": "show clock"}, "when": "is_read"},
    ]
    project.plays(("all", tasks), (",".join(names[at] for at in {0, logins, 260}), tasks))
    wanted = set(names) - read

    def held() -> set[str]:
        return {*files(here), *files(local), *(name for it in switches.values() for name in it.items())}

    limited = ["prlimit", "--nofile=256:256"]
    run = project.start(limited).ends(0)
    same(held(), wanted, "the targets")
    same(run.statuses().count("changed"), len(wanted), "the count of changed tasks")
    run.accounts_for(wanted)
    project.converges(held, wanted, limited)


SCENARIOS = {
    "target-is-full": Scenario(target_is_full, needs_root=True),
    "journal-is-full": Scenario(journal_is_full, needs_root=True),
    "closed-pipe": Scenario(pipe_is_closed),
    "open-files": Scenario(files_are_few),
}
