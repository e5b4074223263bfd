"""An SSH link that drops, stalls or never greets."""

import os
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from .project import LOCAL, Json, Project, Run, Scenario, assert_equal, items, wait_until
from .proxies import Fault, Relay
from .targets import HOST_ADDRESS, SWITCH_ADDRESS, Switch, digest, files, host_directory, ssh_host, through

KEEP_ALIVE = {"ansible_ssh_extra_args": "-o ServerAliveInterval=1 -o ServerAliveCountMax=3"}
# Each fault meets only the limit that is meant for it, so that no other can hide that it does not work.
HOST_LIMITS: dict[Fault, Json] = {Fault.DROP: {}, Fault.STALL: KEEP_ALIVE, Fault.SILENCE: {"ansible_timeout": 1}}
DEVICE_LIMITS: dict[Fault, Json] = {
    Fault.DROP: {},
    # After a stall it logs in again, to roll the lines back.
    Fault.STALL: {"ansible_command_timeout": 5, "ansible_ssh_extra_args": "-o ConnectTimeout=5"},
    Fault.SILENCE: {"ansible_ssh_extra_args": "-o ConnectTimeout=1"},
}
CAUSES = {Fault.DROP: "lost|closed", Fault.STALL: "lost|silent", Fault.SILENCE: "no SSH greeting"}
[ITEM] = items(1)


def loses_host(project: Project, fault: Fault, should_trigger: Callable[[int], bool]) -> Run:
    """The run must end by itself, while the fault lasts."""
    relay = Relay(HOST_ADDRESS, fault, should_trigger)
    host = ssh_host() | through(project, relay)
    project.hosts = {"host": host | HOST_LIMITS[fault]}
    run = project.start().assert_exit(4)
    assert relay.triggered.is_set(), "the run ended before the fault"
    assert_equal(run.statuses(), ["unreachable"], "the statuses")
    run.assert_changes(set(), in_doubt=set() if fault is Fault.SILENCE else {ITEM})
    relay.restore()
    project.hosts = {"host": host}
    return run


def is_running_in(directory: Path) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samefile(process / "cwd", directory):
                return True
    return False


def command(fault: Fault, project: Project) -> None:
    remote_path, local_path = host_directory(project)
    script = f"echo >>starts; echo started; until [ -e go ]; do sleep 0.2; done; touch {ITEM}"
    project.play({"shell": {"cmd": script, "chdir": remote_path, "creates": ITEM}})
    run = loses_host(project, fault, lambda _: (local_path / "starts").exists())
    wait_until(lambda: not is_running_in(local_path), "the host has ended the command")
    starts = b"" if fault is Fault.SILENCE else b"\n"
    assert_equal(files(local_path), {"starts": digest(starts)} if starts else {}, "the host's files")
    (local_path / "go").touch()
    project.assert_converges(
        lambda: files(local_path), {"starts": digest(starts + b"\n"), "go": digest(b""), ITEM: digest(b"")}
    )
    run.assert_error(CAUSES[fault])


def upload(fault: Fault, project: Project) -> None:
    remote_path, local_path = host_directory(project)
    # More than SSH's window, so that the sender is still at work when the link fails.
    content = random.Random(1).randbytes(4 << 20)
    (project.directory / "new").write_bytes(content)
    (local_path / ITEM).write_text("old")
    project.play({"copy": {"src": "new", "dest": f"{remote_path}/{ITEM}"}})
    run = loses_host(project, fault, lambda sent: sent > 1 << 19 and len(os.listdir(local_path)) > 1)
    wait_until(lambda: os.listdir(local_path) == [ITEM], "the host has removed the temporary file")
    assert_equal(files(local_path), {ITEM: digest(b"old")}, "the host's files")
    project.assert_converges(lambda: files(local_path), {ITEM: digest(content)})
    run.assert_error(CAUSES[fault])


def push(fault: Fault, project: Project) -> None:
    """Plain IOS keeps the lines that it took. A revert timer or a session leaves none of them."""
    names = items(18)
    plain, timed, session = Switch(project, "plain"), Switch(project, "timed"), Switch(project, "eos", "eos")
    timed.file("seed").write_text("archive\n path flash:archive\nline vty 0 15\n login local\n")
    switches = {"plain": plain, "timed": timed, "session": session}
    hosts, relays, wanted = {}, [], {}
    for number, (host, switch) in enumerate(switches.items()):
        own = wanted[host] = names[number :: len(switches)]
        relays.append(Relay(SWITCH_ADDRESS, fault, partial(has_received, switch, own[2])))
        content = "".join(f"vlan {10 + at}\n name {name}\n" for at, name in enumerate(own))
        hosts[host] = switch.variables | through(project, relays[-1]) | {"content": content}
    hosts["timed"]["minutes"] = 1
    project.play({"net_config": {"content": "{{ content }}", "confirm": "{{ minutes | default(omit) }}"}})
    project.hosts = {host: it | DEVICE_LIMITS[fault] for host, it in hosts.items()}
    # As in Ansible, a device that cannot be reached has failed.
    run = project.start().assert_exit(2)
    assert all(it.triggered.is_set() for it in relays), "a push ended before the fault"
    assert_equal(run.statuses(), ["failed"] * len(switches), "the statuses")
    wait_until(lambda: not timed.items(), "the timer has rolled the lines back")
    assert_equal(session.items(), [], "what the session left")
    assert_equal(plain.items(), [] if fault is Fault.SILENCE else wanted["plain"][:3], "what plain IOS took")
    run.assert_changes(set(plain.items()), in_doubt=set() if fault is Fault.SILENCE else set(names))
    for relay in relays:
        relay.restore()
    project.hosts = hosts
    timed.file("quirks").write_text("priv15")
    project.assert_converges(lambda: {host: it.items() for host, it in switches.items()}, wanted)
    for host in switches:
        run.assert_error(CAUSES[fault], host)
    if fault is not Fault.SILENCE:
        run.assert_error("could NOT be rolled back", "plain")
        run.assert_error("rolls the change back by itself", "timed")


def has_received(switch: Switch, name: str, _: int) -> bool:
    return name in switch.items("log")


def among_200(project: Project) -> None:
    """The bad hosts come first. Those with a short limit stay bad, and the rest hang until all good ones are done."""
    remote_path, local_path = host_directory(project)
    names, healthy = items(200), project.directory / "healthy"
    healthy.mkdir()
    unlimited = [(Fault.STALL, {}), (Fault.SILENCE, {"ansible_timeout": 600})]
    bad = dict(zip(names, [*unlimited, *HOST_LIMITS.items()], strict=False))
    relays = {name: Relay(HOST_ADDRESS, fault, partial(exists, local_path / name)) for name, (fault, _) in bad.items()}
    hosts = {name: ssh_host() | through(project, relay) | {"top": remote_path} for name, relay in relays.items()}
    good = {name: LOCAL | {"top": str(healthy)} for name in names if name not in bad}
    make = {"shell": {"cmd": "mkdir {{ place }}; echo made", "creates": "{{ place }}"}}
    project.play(make | {"vars": {"place": "{{ top }}/{{ inventory_hostname }}"}}, {"debug": {"msg": "went on"}})
    project.hosts = {name: hosts[name] | limits for name, (_, limits) in bad.items()} | good
    run = project.start()

    def others_are_done() -> bool:
        has_ended = project.output.read_text().count
        return has_ended("changed: [") == len(good) and has_ended("UNREACHABLE!") == len(HOST_LIMITS)

    run.keeps_running_until(others_are_done, "all were done but the hosts with no limit")
    for name in names[: len(unlimited)]:
        run.keeps_running_until(relays[name].triggered.is_set, "the fault")
        relays[name].restore()
    run.assert_exit(4)
    for name in names:
        assert_equal(
            run.statuses(name), ["unreachable"] if name in bad else ["changed", "ok"], f"the statuses of {name}"
        )
    run.assert_changes({*files(local_path), *files(healthy)}, in_doubt=set(files(local_path)))
    for relay in relays.values():
        relay.restore()
    project.hosts = hosts | good
    project.assert_converges(lambda: {*files(local_path), *files(healthy)}, set(names))


def exists(path: Path, _: int) -> bool:
    return path.exists()


SCENARIOS = {
    f"{work.__name__}-{fault.value}": Scenario(partial(work, fault), needs_root=work is not push)
    for work in (command, upload, push)
    for fault in Fault
} | {"among-200": Scenario(among_200, needs_root=True)}
