"""What NX-OS and EOS share outside configuration mode: a staged configuration, `| json`, and commands in any mode."""

import asyncio
import copy
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar

from device import Device
from editor import Editor
from grammar import Refused, Rule, compile_rules, parse
from session import Session, filtered
from tree import Node

PIPES = compile_rules("include|exclude|section|begin LINE; json [version 1-9]; json-pretty; no-more")
Data = dict[str, Any]


def indented(node: Node, step: str) -> Iterator[str]:
    yield node.text
    for _, child in node.sections():
        yield from (step + line for line in indented(child, step))


def hardware_address(name: str) -> str:
    return f"00005e0053{zlib.crc32(name.encode()) % 256:02x}"


class DatacenterSwitch(Device):
    @property
    def serial(self) -> str:
        return f"SN{zlib.crc32(self.name.encode()):09X}"

    def addresses(self, port: Node, family: str) -> list[str]:
        lines = (node.text.split() for _, node in port.sections(f"{family} address"))
        return [words[2] for words in sorted(lines, key=lambda words: "secondary" in words)]

    def access_lists(self, only: list[str]) -> str:
        lists = (item for item in self.config.sections("ip access-list ") if only in ([], [item[0]]))
        return "\n".join(
            line for name, acl in lists for line in indented(Node(f"IP access list {name}", (), acl.children), " " * 8)
        )

    def data(self, words: list[str]) -> Data | None:
        """What `| json` shows, if the command has that form."""
        raise NotImplementedError

    def commit(self, staged: Node, seconds: int = 0, name: str = "") -> None:
        if seconds:
            delay = seconds / 60 * self.quirk("minute", 2, 60)
            timer = asyncio.get_running_loop().call_later(delay, self.end_revert_timer, True)
            self.revert = copy.deepcopy(self.config), timer, name
        self.restore(staged)

    def end_revert_timer(self, go_back: bool) -> str:
        if self.revert:
            (config, timer, _), self.revert = self.revert, None
            timer.cancel()
            if go_back:
                self.restore(config)
        return ""


class DatacenterSession(Session):
    device: DatacenterSwitch
    commands: ClassVar[list[Rule]]
    # The device's words for an `Invalid`, `Incomplete` or `Ambiguous` line, and for a command without `json`.
    refusals: ClassVar[dict[str, str]]
    saved: ClassVar[str]

    @property
    def staged(self) -> Node | None:
        return self.editor.root if self.editor and self.editor.root is not self.device.config else None

    async def answer(self, line: str, margin: int) -> None:
        try:
            await (self.configure(self.editor, line) if self.editor else self.execute(line))
        except Refused as error:
            kind = re.match(r"% (Invalid(?= input detected)|Incomplete|Ambiguous)", error.text)
            text = self.refusals[kind[1]] if kind else error.text
            self.say(" " * (margin + (error.column or 0)) + "^" if "'^'" in text else "")
            self.say(text)

    async def configure(self, editor: Editor, line: str) -> None:
        if not editor.banner and re.match(r"\s*(do |sh(ow?)? |conf|copy |wr|commit|abort|rollback )", line):
            return await self.execute(re.sub(r"^\s*do ", "", line))
        self.receive(line)
        if not editor.banner and self.device.ignores(line):
            return
        try:
            editor.enter(line)
        finally:
            self.say("\n".join(editor.notes))
            editor.notes.clear()
            self.device.publish()
        if not editor.stack:
            self.editor = None

    async def execute(self, line: str) -> None:
        if not line.strip() or line.lstrip().startswith("!"):
            return
        command, *pipes = re.split(r" \| ?", line)
        words = parse(self.commands, command)[1]
        self.admit(words)
        match words:
            case ["show" | "dir", *_]:
                await self.page(self.output_of(words, [parse(PIPES, pipe)[1] for pipe in pipes]))
            case ["exit"]:
                raise EOFError
            case ["terminal", "length", lines]:
                self.page_length = self.page_length if "pager" in self.device.quirks else int(lines)
            case ["configure"] | ["configure", "terminal"]:
                self.editor = self.device.editor(self.device.config)
            case ["write" | "copy", *_]:
                self.device.save()
                self.say(self.saved)
            case _:
                await self.act(words)

    def admit(self, words: list[str]) -> None:
        """Refuses a command that needs more privilege."""

    def output_of(self, words: list[str], pipes: list[list[str]]) -> str:
        words = words[words[0] == "show" :]
        if pipes and pipes[0][0].startswith("json"):
            if (data := self.device.data(words)) is None:
                raise Refused(self.refusals["json"])
            text = json.dumps(data, indent=4) if data else ""
        else:
            text = self.device.show(words)
        for how, *pattern in pipes:
            if pattern and how != "json":
                text = filtered(text, how, pattern[0].strip("'\""))
        return text

    async def act(self, words: list[str]) -> None:
        raise NotImplementedError
