"""Typing on a device of the lab, without the tool under test."""

import asyncio
import os
from pathlib import Path

import asyncssh

TOP = Path(__file__).resolve().parents[2]
LAB = Path(os.environ.get("LAB") or TOP / ".lab/run")


def ssh(user: str, address: str, command: str | None = None, typed: str = "") -> str:
    async def talk() -> str:
        async with asyncssh.connect(
            address,
            2222,
            username=user,
            password="lab",
            known_hosts=str(LAB / "known_hosts"),
            config=None,
            client_keys=None,
        ) as connection:
            process = await connection.create_process(command, input=typed)
            return str((await process.wait(check=True, timeout=60)).stdout)

    return asyncio.run(talk())


def login(network_os: str, user: str) -> dict[str, object]:
    """The variables with which a play reaches the same device."""
    return {
        "ansible_connection": "network_cli",
        "ansible_network_os": network_os,
        "ansible_port": 2222,
        "ansible_user": user,
        "ansible_password": "lab",
        "ansible_host_key_checking": False,
    }
