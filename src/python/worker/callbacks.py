"""Loads the callback plugins of a run, and has Ansible call them for each of runbook's events."""

from __future__ import annotations

import atexit
import threading
from typing import Any

from ansible import constants, context
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.playbook.play_context import PlayContext
from ansible.utils import color
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display

from callback_objects import Description, Objects, aggregate_stats
from capture import Capture
from wire import Channel

PROMPT_OPTIONS = ("name", "private", "prompt", "encrypt", "confirm", "salt_size", "salt", "default", "unsafe")


class Callbacks:
    """Each public method handles the event of its name."""

    def __init__(self, is_terminal: bool) -> None:
        self.capture = Capture(is_terminal)

    def load(self, stdout: str | None, enabled: list[str], flags: Description, terminal: Description) -> None:
        # The handlers so far belong to the worker, and would remove files that its other forks use.
        atexit._clear()
        display = Display()
        # Warnings are part of what a stdout callback shows, so they take Ansible's own way.
        del display.warning
        display.verbosity, display.columns = flags["verbosity"], terminal["columns"]
        color.ANSIBLE_COLOR = terminal["has_colour"]
        context.CLIARGS = CLIArgs({"extra_vars": (), "listhosts": False, "syntax": False, **flags})
        constants.CALLBACKS_ENABLED = enabled
        self.objects = Objects()
        self.manager = TaskQueueManager(
            self.objects.inventory, self.objects.variables, self.objects.loader, {}, stdout or "default"
        )
        self.manager.load_callbacks()
        if stdout is None:
            del self.manager._callback_plugins[0]
        self.send = self.manager.send_callback

    def playbook_start(self, name: str, directory: str | None, titles: list[str]) -> None:
        self.send("v2_playbook_on_start", self.objects.playbook(name, directory, titles))

    def vars_prompt(self, options: Description) -> None:
        options = {"private": True, "prompt": options["name"], "confirm": False, **options}
        self.send("v2_playbook_on_vars_prompt", *(options.get(name) for name in PROMPT_OPTIONS))

    def play_start(self, play: Description, variables: Description | None) -> None:
        if variables:
            self.objects.set_variables(variables)
        started = self.objects.play(play)
        for plugin in self.manager._callback_plugins:
            plugin.set_play_context(PlayContext(started))
        self.send("v2_playbook_on_play_start", started)

    def plain(self, method: str) -> None:
        self.send(method)

    def task_start(self, task: Description) -> None:
        if task["is_handler"]:
            self.send("v2_playbook_on_handler_task_start", self.objects.task(task))
        else:
            self.send("v2_playbook_on_task_start", self.objects.task(task), is_conditional=False)

    def host_start(self, task: Description, host: str) -> None:
        self.send("v2_runner_on_start", self.objects.host(host), self.objects.task(task))

    def result(self, method: str, is_ignored: bool, **description: Any) -> None:
        options = {"ignore_errors": is_ignored or None} if method == "v2_runner_on_failed" else {}
        self.send(method, self.objects.result(description), **options)

    def include(self, task: Description, name: str, hosts: list[str], items: list[object]) -> None:
        self.send("v2_playbook_on_include", self.objects.included_file(task, name, hosts, items))

    def notify(self, handler: Description, host: str) -> None:
        self.send("v2_playbook_on_notify", self.objects.task(handler), self.objects.host(host))

    def stats(self, hosts: dict[str, dict[str, int]], custom: dict[str, object]) -> None:
        self.send("v2_playbook_on_stats", aggregate_stats(hosts, custom))

    def end(self) -> None:
        """Does what Python does at exit, which a fork of the worker skips. Plugins send their last data there."""
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()


running: list[Callbacks] = []


def handle(request: dict[str, Any], _: Channel) -> object:
    if not running:
        running.append(Callbacks(request["details"]["terminal"]["is_terminal"]))
    [callbacks] = running
    answer: dict[str, object] = {}
    try:
        getattr(callbacks, request["event"])(**request["details"])
    except SystemExit as stop:
        answer["exit"] = int(stop.code or 0) if stop.code is None or isinstance(stop.code, int) else repr(stop.code)
    except Exception as error:
        answer["error"] = str(error)
    return {**answer, "output": callbacks.capture.take()}
