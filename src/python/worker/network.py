"""Ansible's `network_cli` connection plugin, patched to send its commands through runbook's session with the device."""

from __future__ import annotations

import os
import socket
import threading
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.text.converters import to_bytes, to_text
from ansible.module_utils.connection import recv_data, send_data
from ansible.playbook.play_context import PlayContext
from ansible.plugins import loader
from ansible.utils.jsonrpc import JsonRpcServer

from wire import Channel, RunbookError

NETWORK_CLI = "ansible.netcommon.network_cli"


def to_text_list(value: Any) -> list[str]:
    return [to_text(text) for text in (value if isinstance(value, list) else [value]) if text is not None]


def device_connection(network_os: str, play: PlayContext, channel: Channel) -> Any:
    def send(command: bytes, prompt: Any = None, answer: Any = None, **options: Any) -> str:
        flags: dict[str, object] = {
            name: bool(options[name]) for name in ("newline", "sendonly", "check_all") if name in options
        }
        prompts: dict[str, object] = {"prompt": to_text_list(prompt), "answer": to_text_list(answer)} if prompt else {}
        try:
            return str(channel.ask("send", options={"command": to_text(command), **prompts, **flags}))
        except RunbookError as error:
            raise AnsibleConnectionFailure(str(error)) from None

    play.connection, play.network_os = NETWORK_CLI, network_os
    connection = loader.connection_loader.get(NETWORK_CLI, play, "/dev/null")
    if connection is None:
        raise RunbookError("Ansible needs the collection `ansible.netcommon` for it")
    connection.set_options(direct={"network_os": network_os})
    connection.send, connection.get_prompt = send, lambda: to_bytes(channel.ask("prompt"))
    connection._connect, connection._connected = lambda: connection, True
    connection._socket_path = str(Path(__file__).parent / str(os.getpid()))
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(connection._socket_path)
    listener.listen()
    threading.Thread(target=serve_json_rpc, args=(listener, connection), daemon=True).start()
    return connection


def serve_json_rpc(listener: socket.socket, connection: Any) -> None:
    """Serves the connection on a socket, because a network module calls its connection by JSON-RPC."""
    server = JsonRpcServer()
    server.register(connection)
    while True:
        with listener.accept()[0] as client:
            while request := recv_data(client):
                send_data(client, to_bytes(server.handle_request(request)))
