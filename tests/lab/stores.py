"""The two kinds of state store, each in a place that no other test uses."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from terminal import LAB


def s3_variables() -> dict[str, str]:
    """The address of the lab's S3 server, and its credentials."""
    return dict(line.split("=", 1) for line in (LAB / "s3.env").read_text().splitlines())


@dataclass
class Store:
    kind: str
    # What a run needs in its environment to use the store.
    variables: dict[str, str]
    # Where this machine sees the store's files. MinIO keeps each object as a directory of that name.
    root: Path

    @classmethod
    def directory(cls, root: Path) -> "Store":
        return cls("a directory", {"RUNBOOK_STATE_DIR": str(root)}, root)

    @classmethod
    def bucket(cls) -> "Store":
        prefix = secrets.token_hex(5)
        variables = {"RUNBOOK_STATE": f"s3://state/{prefix}", "RUNBOOK_STATE_KEY": secrets.token_hex(32)}
        return cls("S3", variables | s3_variables(), LAB / "s3/state" / prefix)

    def runs(self) -> set[str]:
        """The names of the runs that have begun their journal."""
        whole, parts = self.root.glob("projects/*/*.journal"), self.root.glob("projects/*/*.journal.parts")
        return {path.name.split(".")[0] for path in (*whole, *parts)}

    def progress(self, run: str) -> int:
        """A number that grows with the journal of a run that is going: its lines, or its parts in a bucket."""
        lines = sum(
            it.read_bytes().count(b"\n") for it in self.root.glob(f"projects/*/{run}.*.journal") if it.is_file()
        )
        return lines + len(list(self.root.glob(f"projects/*/{run}.*.journal.parts/*")))
