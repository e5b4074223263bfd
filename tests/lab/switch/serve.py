"""Simulated switches over SSH. Each user name is a switch, made at its first login and named by what follows the
last '-'. One whose name starts with `nxos` or `eos` runs that system, and any other IOS-XE.
The password is `lab`, the enable password `enable-lab`.

Read from STATE:     USER.seed (the first configuration, with its ports), USER.quirks (at each login)
Written to STATE:    USER.running, USER.startup, USER.log (each line received in configuration mode),
                     USER.checkpoints (a line for each one that is made, restored or deleted)

With `vtp mode server` or `vtp mode client`, IOS keeps its VLANs out of the running configuration.

Quirks:  banner         a login banner with lines that look like prompts
         dribble        output comes in small pieces
         syslog         log messages follow the prompt, which is then shown again
         pager          `terminal length` is refused, so long output stops at --More--
         priv15         logins start in enable mode
         slow-write=3   saving takes that many seconds
         slow-link=3    a port comes up that many seconds after `no shutdown`
         minute=2       a minute of the revert timer lasts that many seconds
         drop=3         the connection is lost, once, after that many configuration lines
         ignore=^ntp    a configuration line that matches the pattern has no effect and gets no reply
         no-sequence    IOS shows access lists without sequence numbers, as IOS 15 does
         no-checkpoint  there is no room for a checkpoint
"""

import argparse
import asyncio
import contextlib
import re
import resource
from collections.abc import Callable
from pathlib import Path
from typing import Any

import asyncssh

from device import Device
from eos import Eos, EosSession
from nxos import Nxos, NxosSession
from session import Session

ADDRESS, PASSWORD = "127.0.3.1", "lab"
PERSONALITIES: dict[str, tuple[type[Device], Callable[[Any, asyncssh.SSHServerProcess[str]], Session]]] = {
    "nxos": (Nxos, NxosSession),
    "eos": (Eos, EosSession),
}


class PasswordServer(asyncssh.SSHServer):
    """asyncssh offers keyboard-interactive too, and checks its answer with `validate_password`."""

    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return password == PASSWORD and bool(re.fullmatch(r"\w[\w.-]{0,99}", username))


async def serve(host_key: Path, state: Path, port: int) -> None:
    devices: dict[str, Device] = {}

    async def handle(process: asyncssh.SSHServerProcess[str]) -> None:
        user = process.get_extra_info("username")
        system = re.search(r"(?:^|-)(nxos|eos)[^-]*$", user)
        new_device, new_session = PERSONALITIES[system[1]] if system else (Device, Session)
        device = devices[user] = devices.get(user) or new_device(state, user)
        device.read_quirks()
        session = new_session(device, process)
        with contextlib.suppress(OSError, asyncssh.Error):
            with contextlib.suppress(EOFError):
                if process.command is None:
                    await session.run()
                session.page_length = 0
                await session.answer(process.command or "", 0)
            await session.flush()
            process.exit(0)

    state.mkdir(parents=True, exist_ok=True)
    server = await asyncssh.listen(
        ADDRESS,
        port,
        server_factory=PasswordServer,
        server_host_keys=[host_key],
        process_factory=handle,
        line_editor=False,
        errors="replace",
        server_version="Cisco-1.25",
        compression_algs=["none"],
        gss_host=None,
        backlog=2048,
        max_startups=None,
    )
    await server.wait_closed()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--host-key", type=Path, required=True)
    parser.add_argument("--state", type=Path, required=True)
    parser.add_argument("--port", type=int, default=2222)
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(serve(args.host_key, args.state, args.port))


if __name__ == "__main__":
    main()
