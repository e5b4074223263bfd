"""A full disk, a closed pipe, and too few open files."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from round_trip import HAS_HOST, host_root

from .project import LOCAL, TIMEOUT_SECONDS, Json, Project, Scenario, assert_equal, items
from .targets import Switch, digest, files, host_directory, ssh_host

PAGE = os.sysconf("SC_PAGE_SIZE")
MOUNT = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs"]
FULL = "No space left on device"


def fill(disk: Path, pages_left: int) -> Path:
    """Gives the file that takes up the room."""
    filler = disk / "ballast"
    filler.write_bytes(bytes((os.statvfs(disk).f_bavail - pages_left) * PAGE))
    return filler


def write_task(project: Project, names: list[str]) -> tuple[Path, Json, dict[str, str]]:
    """A local directory, a task that writes these files in it, and what it then holds."""
    directory = project.directory / "files"
    directory.mkdir()
    task = {"copy": {"dest": f"{directory}/{{{{ item }}}}", "content": "{{ item }}"}, "loop": names}
    return directory, task, {name: digest(name.encode()) for name in names}


def target_is_full(project: Project) -> None:
    """The hosts share the disk, which has room for one small file and for the start of a large one."""
    remote_path, local_path = host_directory(project)
    on_host = ["nsenter", "--target", Path(host_root()).parent.name, "--mount", "--pid", "--root"]
    subprocess.run([*on_host, *MOUNT, remote_path], check=True)
    project.cleanup.callback(subprocess.run, [*on_host, "umount", "--lazy", remote_path], check=True)
    small, new, replaced, edited, backed_up = names = items(5)
    large = "x" * 200_000
    old = {replaced: "old\n", edited: "old\n", backed_up: large}
    for name, content in old.items():
        (local_path / name).write_text(content)
        (local_path / name).chmod(0o666)
    local_path.chmod(0o777)
    filler = fill(local_path, 4)
    start = files(local_path)
    tasks: dict[str, Json] = {
        small: {"copy": {"content": "new"}},
        new: {"copy": {"content": large}},
        replaced: {"copy": {"content": large}},
        edited: {"lineinfile": {"line": large}},
        backed_up: {"copy": {"content": "new", "backup": True}},
    }
    project.hosts = {name: ssh_host() for name in names}
    own = {"args": {"dest": f"{remote_path}/{{{{ inventory_hostname }}}}"}}
    project.play(*(it | own | {"when": f"inventory_hostname == '{name}'"} for name, it in tasks.items()))
    run = project.start().assert_exit(2)
    assert_equal([it for it in run.statuses() if it != "skipped"], ["changed"] + ["failed"] * 4, "the statuses")
    assert_equal(files(local_path), start | {small: digest(b"new")}, "the host's files")
    run.assert_changes({small})
    for name in names[1:]:
        run.assert_error(FULL, name)
    filler.unlink()
    wanted = ["new", large, large, f"old\n{large}\n", "new", large]
    project.assert_converges(
        lambda: [it for _, it in sorted(files(local_path).items())], [digest(it.encode()) for it in wanted]
    )


@contextmanager
def small_disk(directory: Path) -> Iterator[Path]:
    """It is in the mounts of a process that ends with this one."""
    directory.mkdir()
    words = ["unshare", "--mount", "sh", "-c", '"$@" && echo mounted && cat', "sh", *MOUNT, str(directory)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline(), "cannot mount a tmpfs"
        yield Path(f"/proc/{holder.pid}/root{directory}")


def journal_is_full(whole: Project) -> None:
    """There is room for nothing, for the lock alone, for the key too, and for the journal's first entries."""
    for pages in range(4):
        project, names = whole.subproject(f"{pages}-pages"), items(12 * PAGE // 4096)
        disk = project.cleanup.enter_context(small_disk(project.directory / "disk"))
        project.env["RUNBOOK_STATE_DIR"] = str(disk / "state")
        directory, task, wanted = write_task(project, names)
        project.play(task)
        filler = fill(disk, pages)
        # Without its lock the whole run stops, and without its journal only the task fails.
        run = project.start().assert_exit(2 if pages else 1)
        run.assert_error(FULL)
        made = files(directory)
        assert bool(made) == (pages == 3) and made.items() < wanted.items(), f"with {pages} pages it made {made}"
        run.assert_changes(set(made))
        stored = [*disk.glob("state/*"), *disk.glob("state/projects/*/*")]
        kept = sorted(it.suffix or it.name for it in stored if it.is_file())
        # Even an empty journal tells a later rollback that the last run has failed.
        assert_equal(kept, [".journal", "key"] if pages >= 2 else [], "the state directory's files")
        filler.unlink()
        if made:
            project.command("rollback")
            assert_equal(files(directory), {}, "after the rollback")
        project.assert_converges(lambda: files(directory), wanted)  # noqa: B023


def pipe_is_closed(project: Project) -> None:
    """The reader leaves in the middle of a run that fails at its end. Later commands never have one."""
    names = items(6)
    directory, task, wanted = write_task(project, names)
    gate = {"shell": {"cmd": "until [ -e go ]; do sleep 0.05; done", "creates": "go"}}
    project.play(gate, task, {"command": "test -e fixed", "changed_when": False})
    reader, writer = os.pipe()
    project.cleanup.callback(os.close, writer)
    with open(reader, "rb") as pipe:
        run = project.start(stdout=writer)
        run.keeps_running_until(lambda: list(project.directory.rglob("*.journal")), "its first task began")
        assert b"PLAY" in pipe.read1()
    (project.directory / "go").touch()
    assert_equal(run.assert_exit(2).statuses(), ["changed", "changed", "failed"], "the statuses")
    assert_equal(files(directory), wanted, "the files")
    run.assert_changes(set(names))
    (project.directory / "fixed").touch()
    for words in ("history", "inventory -i hosts.json --list", "doc", "completions bash", "rollback"):
        streams: Json = {"stdout": writer, "stderr": subprocess.PIPE, "timeout": TIMEOUT_SECONDS}
        done = subprocess.run([project.program, *words.split()], cwd=project.directory, env=project.env, **streams)
        assert_equal((done.returncode, done.stderr), (0, b""), f"the exit code and errors of `{words}`")
    assert_equal(files(directory), {}, "after the rollback")
    project.start(stdout=writer).assert_exit(0).assert_changes(set(names))
    assert_equal(project.output.read_text(), "", "standard error")
    project.assert_converges(lambda: files(directory), wanted)


def open_files_are_limited(project: Project) -> None:
    """There are more logins than files. At the end, the first hosts of each kind are needed again."""
    names, logins, local = items(300), 20 if HAS_HOST else 0, project.directory / "files"
    local.mkdir()
    remote_path, local_path = host_directory(project) if HAS_HOST else (str(local), local)
    switches = {name: Switch(project, f"sw{name[-3:]}") for name in names[logins:260]}
    project.hosts = {name: ssh_host() | {"top": remote_path} for name in names[:logins]}
    project.hosts |= {name: it.variables for name, it in switches.items()}
    project.hosts |= {name: LOCAL | {"top": str(local)} for name in names[260:]}
    # A push costs as much as a login, so most switches are only read.
    read = set(switches) - set(list(switches)[::10])
    for name, host in project.hosts.items():
        host |= {
            "is_read": name in read,
            "ansible_timeout": TIMEOUT_SECONDS,
            "ansible_connect_timeout": TIMEOUT_SECONDS,
        }
    push = {"net_config": {"content": "vlan 10\n name {{ inventory_hostname }}"}}
    tasks: list[Json] = [
        {"file": {"path": "{{ top }}/{{ inventory_hostname }}", "state": "directory"}, "when": "top is defined"},
        push | {"when": "top is undefined and not is_read"},
        {"cli_command": {"command": "show clock"}, "when": "is_read"},
    ]
    project.plays(("all", tasks), (",".join(names[at] for at in {0, logins, 260}), tasks))
    wanted = set(names) - read

    def state() -> set[str]:
        return {*files(local_path), *files(local), *(name for it in switches.values() for name in it.items())}

    limited = ["prlimit", "--nofile=256:256"]
    run = project.start(limited).assert_exit(0)
    assert_equal(state(), wanted, "the targets")
    assert_equal(run.statuses().count("changed"), len(wanted), "the count of changed tasks")
    run.assert_changes(wanted)
    project.assert_converges(state, wanted, limited)


SCENARIOS = {
    "target-is-full": Scenario(target_is_full, needs_root=True),
    "journal-is-full": Scenario(journal_is_full, needs_root=True),
    "closed-pipe": Scenario(pipe_is_closed),
    "open-files": Scenario(open_files_are_limited),
}
