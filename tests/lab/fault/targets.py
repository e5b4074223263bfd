"""A scenario's directory on the lab's host and its switches, as this machine sees them."""

import hashlib
import shutil
from pathlib import Path

from round_trip import host_root
from terminal import LAB

from .project import ITEM, Json, Project
from .proxies import ADDRESS, Address, Relay

HOST_ADDRESS, SWITCH_ADDRESS = ("127.0.1.1", 2222), ("127.0.3.1", 2222)


def at(address: Address) -> Json:
    return {"ansible_host": address[0], "ansible_port": address[1]}


def through(project: Project, relay: Relay) -> Json:
    project.cleanup.callback(relay.close)
    return at((ADDRESS, relay.port))


def ssh_host() -> Json:
    return at(HOST_ADDRESS) | {"ansible_user": "deploy"}


def host_directory(project: Project) -> tuple[str, Path]:
    """Its path on the host, and here."""
    remote_path = f"/tmp/{project.name}"
    local_path = Path(host_root() + remote_path)
    local_path.mkdir()
    local_path.chmod(0o777)
    project.cleanup.callback(shutil.rmtree, local_path)
    return remote_path, local_path


def digest(content: bytes) -> str:
    return hashlib.sha1(content).hexdigest()


def files(directory: Path) -> dict[str, str]:
    """Hidden ones too, so a temporary file shows."""
    return {it.name: digest(it.read_bytes()) if it.is_file() else "directory" for it in directory.iterdir()}


class Switch:
    def __init__(self, project: Project, name: str, system: str = "ios") -> None:
        self.user = f"{project.name}-{name}"
        self.variables = at(SWITCH_ADDRESS) | {"ansible_user": self.user, "ansible_network_os": system}
        self.variables["ansible_connection"] = "network_cli"
        self.file("quirks").write_text("priv15 minute=2")

    def file(self, suffix: str) -> Path:
        return LAB / "switch" / f"{self.user}.{suffix}"

    def items(self, suffix: str = "running") -> list[str]:
        return ITEM.findall(self.file(suffix).read_text()) if self.file(suffix).exists() else []
