"""Finds and calls Ansible's filter, test and lookup plugins."""

from __future__ import annotations

from typing import Any

import jinja2
from ansible.plugins import loader

from templates import templar_for
from wire import Channel, task_variables

LOADERS = {"filter": loader.filter_loader, "test": loader.test_loader}


def exists(request: dict[str, Any], _: Channel) -> bool:
    if request["kind"] in ("callback", "lookup", "module"):
        return bool(getattr(loader, f"{request['kind']}_loader").has_plugin(request["name"]))
    try:
        return LOADERS[request["kind"]].get(request["name"]) is not None
    except KeyError:
        return False


def runs_once(request: dict[str, Any], _: Channel) -> bool:
    try:
        action = loader.action_loader.get(request["name"], class_only=True)
    except Exception:
        # A plugin that cannot be loaded fails its task on each host that does not skip it.
        return False
    return bool(getattr(action, "BYPASS_HOST_LOOP", False))


def call(request: dict[str, Any], channel: Channel) -> object:
    variables = task_variables(channel, ansible_search_path=request["search_path"])
    arguments = request["arguments"]
    if request["kind"] == "lookup":
        data_loader, templar = templar_for(request["search_path"], variables)
        lookup = loader.lookup_loader.get(request["name"], loader=data_loader, templar=templar)
        return lookup.run(arguments, variables=variables, **request["options"])
    function = LOADERS[request["kind"]].get(request["name"]).j2_function
    if pass_arg := getattr(function, "jinja_pass_arg", None):
        environment = jinja2.Environment()
        context = jinja2.runtime.Context(environment, variables, None, {})
        first = {"context": context, "eval_context": context.eval_ctx, "environment": environment}[pass_arg.name]
        arguments = [first, *arguments]
    return function(*arguments, **request["options"])
