"""Reads what IOS, NX-OS or EOS printed, by its indentation alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

NO_COMMAND = r"\s*(!|$|exit(-\S+)?\s*$|end\s*$|Building configuration|Current configuration)"


@dataclass(eq=False)
class Line:
    text: str
    # The rows of the file that hold the line and all that is under it.
    first: int = 0
    end: int = 0
    under: list["Line"] = field(default_factory=list)
    # The number of an entry in an access list, which IOS may not show.
    number: int | None = None

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "Line"]]:
        for line in self.under:
            yield (*path, line.text), line
            yield from line.walk((*path, line.text))

    def find(self, text: str) -> "Line | None":
        return next((line for line in self.under if line.text == text), None)


def end_of_text(rows: list[str], first: int) -> int:
    """The row after a line, or after the banner, macro or certificate that it opens."""
    row = rows[first].strip()
    if banner := re.match(r"banner \S+ (\^C|\S)(.*)", row):
        if banner[1] in banner[2]:
            return first + 1
        closing = re.escape(banner[1])
    elif re.match(r"banner \S+$", row):
        closing = "^EOF"
    elif row.startswith("macro name "):
        closing = "^@"
    elif re.match(r"certificate\b|key-string$", row) and re.match(r"\s*[0-9A-F]{8} ", "".join(rows[first + 1 :][:1])):
        closing = r"^\s*quit"
    else:
        return first + 1
    return next((at + 1 for at in range(first + 1, len(rows)) if re.search(closing, rows[at])), first + 1)


def read(rows: list[str]) -> Line:
    top = Line("")
    parents, at = [(-1, top)], 0
    while at < len(rows):
        row, first, at = rows[at], at, end_of_text(rows, at)
        indent = len(row) - len(row.lstrip())
        if row.strip().startswith("exit-"):
            # The line that closes a section goes with it.
            for _, parent in (it for it in parents if it[0] <= indent):
                parent.end = at
        if re.match(NO_COMMAND, row):
            continue
        parents = [parent for parent in parents if parent[0] < indent]
        parents[-1][1].under.append(line := Line(" ".join(row.split()), first))
        parents.append((indent, line))
        for _, parent in parents:
            parent.end = at
    return top
