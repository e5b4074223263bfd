"""A login on a switch: the terminal, and IOS's commands outside configuration mode."""

import asyncio
import contextlib
import re
import time
from collections import deque

import asyncssh

from device import Device
from editor import Editor
from grammar import Refused, compile_rules, parse, readings

ENABLE_PASSWORD = "enable-lab"
USER_COMMANDS = """enable; disable; exit|logout|quit; terminal length|width 0-512; terminal [no] monitor; ping IP
    show version|inventory|privilege|clock|lldp|cdp; show cdp neighbors [detail]; show vlan [brief]; show ipv6 interface
    show vtp status
    show interfaces [PORT]; show interfaces description; show ip interface [PORT]; show ip interface brief
    show [ip] access-lists [WORD]; show memory statistics; show processes cpu"""
ENABLE_COMMANDS = """configure terminal [revert timer 1-120]; configure confirm; configure revert now; write [memory]
    copy running-config startup-config; clear counters [PORT]; reload; dir [WORD]; show startup-config
    show running-config [all]; show running-config interface PORT; show archive [config rollback timer]
    copy running-config WORD; configure replace WORD force; delete /force WORD"""
EXEC = {False: compile_rules(USER_COMMANDS), True: compile_rules(f"{USER_COMMANDS}; {ENABLE_COMMANDS}")}
FILTERS = compile_rules("include|exclude|section|begin LINE")
AWKWARD_BANNER = f"{'#' * 40}\n# Authorised use only. Tickets: <noc>\nescalation>\nrack-12#\n{'#' * 40}"


def filtered(text: str, how: str, pattern: str) -> str:
    try:
        matches = re.compile(pattern.replace("_", r"(?:^|$|[ ,{}()_])")).search
    except re.error:
        raise Refused("% Failed to compile regular expression.") from None
    kept: list[str] = []
    section = None  # the indentation of the line that began the section being kept
    for line in text.splitlines():
        hit, indent = bool(matches(line)), len(line) - len(line.lstrip())
        if section is None or indent <= section:
            section = indent if hit else None
        if {"include": hit, "exclude": not hit, "section": section is not None, "begin": hit or bool(kept)}[how]:
            kept.append(line)
    return "\n".join(kept)


class Session:
    """A terminal line. Typed-ahead input is echoed only when it is read, as on the real thing."""

    def __init__(self, device: Device, process: asyncssh.SSHServerProcess[str]) -> None:
        self.device, self.process = device, process
        self.enabled = "priv15" in device.quirks
        self.editor: Editor | None = None
        self.page_length = 24
        self.typed: deque[str] = deque()
        self.last_key = self.output = ""
        self.messages: list[str] = []

    def say(self, text: str) -> None:
        self.output += text + "\n" if text else ""

    async def flush(self) -> None:
        text, self.output = self.output.replace("\n", "\r\n"), ""
        dribble = "dribble" in self.device.quirks
        size = 7 if dribble else 32768
        for at in range(0, len(text), size):
            self.process.stdout.write(text[at : at + size])
            if dribble:
                await asyncio.sleep(0.002)

    async def key(self) -> str:
        while True:
            if not self.typed:
                await self.flush()
                with contextlib.suppress(asyncssh.TerminalSizeChanged, asyncssh.BreakReceived):
                    if not (data := await self.process.stdin.read(65536)):
                        raise EOFError
                    self.typed.extend(data)
                continue
            previous, self.last_key = self.last_key, self.typed.popleft()
            if self.last_key != "\0" and previous + self.last_key != "\r\n":
                return self.last_key.replace("\r", "\n")

    async def ask(self, prompt: str, echo: bool = True, helps: bool = False) -> str:
        self.output += prompt
        line = ""
        while (key := await self.key()) not in "\n\x1a":
            if key == "?" and helps:
                self.output += f"?\n{self.help(line)}\n\n{prompt}{line}"
            elif key in "\b\x7f":
                self.output, line = self.output + "\b \b" * bool(line and echo), line[:-1]
            else:
                self.output, line = self.output + key * echo, line + key
        self.output += "\n" if key == "\n" else "^Z\n"
        return "end" if key != "\n" and self.editor else line

    async def confirm(self, question: str) -> bool:
        """Takes a single key: an Enter after `y` is left over, and brings a second prompt."""
        self.output += f"{question}[confirm]"
        key = await self.key()
        self.output += key.strip() + "\n"
        return key in "yY\n"

    def help(self, line: str) -> str:
        rules = self.editor.rules[self.editor.stack[-1][0]] if self.editor else EXEC[self.enabled]
        typed = line.split()
        following = {
            word
            for rule in rules
            if all(map(readings, rule.tokens, typed))
            for token in rule.tokens[len(typed) :][:1]
            for word in token.split("|")
        }
        return "\n".join(f"  {word}" for word in sorted(following) or ["<cr>"])

    async def page(self, text: str) -> None:
        room = self.page_length - 1
        for line in text.split("\n") if text else []:
            if self.page_length and room <= 0:
                self.output += " --More-- "
                key = await self.key()
                self.output += "\b" * 9 + " " * 9 + "\b" * 9
                if key not in " \n":
                    return self.say(" ")
                room = 1 if key == "\n" else self.page_length - 1
            self.output, room = self.output + line + "\n", room - 1

    @property
    def prompt(self) -> str:
        name = self.device.config.value("hostname")
        if not self.editor:
            return name + ("#" if self.enabled else ">")
        mode = self.editor.stack[-1][0]
        prefix = "" if mode == "config" else "conf-" if mode.startswith("ssh") else "config-"
        return "" if self.editor.banner else f"{name[:20]}({prefix}{mode})#"

    async def run(self) -> None:
        self.output = "\n"
        if "banner" in self.device.quirks:
            self.say(AWKWARD_BANNER)
        for kind in ("motd", "exec"):
            self.say(self.device.banner(kind))
        while True:
            prompt = self.prompt
            if self.messages and "syslog" in self.device.quirks:
                self.output += prompt
                await self.flush()
                await asyncio.sleep(0.01)
                self.say("".join(f"\n*{time.strftime('%b %e %H:%M:%S.000')}: {message}" for message in self.messages))
            self.messages.clear()
            await self.answer(await self.ask(prompt, helps=not (self.editor and self.editor.banner)), len(prompt))

    async def answer(self, line: str, margin: int) -> None:
        try:
            await (self.configure(self.editor, line) if self.editor else self.execute(line))
        except Refused as error:
            self.say("" if error.column is None else " " * (margin + error.column) + "^")
            self.say(error.text)

    def receive(self, line: str) -> None:
        device = self.device
        if device.lines_received == device.quirk("drop", 3, absent=-1):
            device.lines_received += 1
            self.process.channel.get_connection().abort()
            raise EOFError
        device.lines_received += 1
        with device.file("log").open("a") as log:
            print(line, file=log)

    async def configure(self, editor: Editor, line: str) -> None:
        device = self.device
        self.receive(line)
        if not editor.banner:
            if device.ignores(line):
                return
            if do := re.match(r"\s*do ", line):
                return await self.execute(" " * do.end() + line[do.end() :])
            removes_user = re.match(r"\s*no user\w* \S+\s*$", line) and not editor.stack[-1][0].startswith("ssh")
            if removes_user and not await self.confirm(
                "This operation will remove all username related configurations with same name."
                "Do you want to continue? "
            ):
                return
        shut_before = device.shut_ports()
        try:
            editor.enter(line)
        finally:
            self.say("\n".join(editor.notes))
            editor.notes.clear()
            device.publish()
        for port in sorted(shut_before ^ device.shut_ports()):
            device.link_up_at[port] = time.monotonic() + device.quirk("slow-link", 3)
            event, state = ("3-UPDOWN", "up") if port in shut_before else ("5-CHANGED", "administratively down")
            self.messages.append(f"%LINK-{event}: Interface {port}, changed state to {state}")
        if not editor.stack:
            self.editor = None
            self.messages.append(f"%SYS-5-CONFIG_I: Configured from console by {device.user} on vty0 (127.0.0.1)")

    async def execute(self, line: str) -> None:
        if not line.strip() or line.lstrip().startswith("!"):
            return
        device = self.device
        command, piped, _ = line.partition("|")
        match parse(EXEC[self.enabled], command)[1]:
            case ["show", "privilege"]:
                self.say(f"Current privilege level is {15 if self.enabled else 1}")
            case ["dir", *_]:
                await self.page(device.show(["dir"]))
            case ["show", *words]:
                text = device.show(words)
                await self.page(filtered(text, *parse(FILTERS, line, len(command) + 1)[1]) if piped else text)
            case ["enable"] if not self.enabled:
                await self.enable()
            case ["disable"]:
                self.enabled = False
            case ["exit" | "logout" | "quit"]:
                raise EOFError
            case ["terminal", "length", lines]:
                if "pager" in device.quirks:
                    raise Refused("Command authorization failed.\n")
                self.page_length = int(lines)
            case ["configure", "terminal", *timer]:
                self.say(device.start_revert_timer(int(timer[-1])) if timer else "")
                self.say("Enter configuration commands, one per line.  End with CNTL/Z.")
                self.editor = Editor(device.config)
            case ["copy", _, name] if name != "startup-config":
                await self.ask(f"Destination filename [{name.partition(':')[2]}]? ")
                device.make_checkpoint(name, f"%Error opening {name} (No space left on device)")
                self.say(f"{len(device.text(device.config))} bytes copied in 0.052 secs")
            case ["configure", "replace", name, _]:
                device.restore_checkpoint(name, f"Error: Could not open file {name} for reading")
                self.say("Total number of passes: 1\nRollback Done\n")
            case ["delete", _, name]:
                device.delete_checkpoint(name, f"%Error deleting {name} (No such file or directory)")
            case ["configure", how, *_]:
                self.say(device.end_revert_timer(go_back=how == "revert"))
            case ["write", *_]:
                await self.save()
            case ["copy", *_]:
                if (name := await self.ask("Destination filename [startup-config]? ")).strip() not in (
                    "",
                    "startup-config",
                ):
                    raise Refused(f"%Error opening nvram:{name} (Permission denied)")
                await self.save()
            case ["clear", _, *port]:
                await self.confirm(
                    f'Clear "show interface" counters on {"this interface" if port else "all interfaces"} '
                )
            case ["ping", address]:
                self.say(
                    f"Type escape sequence to abort.\nSending 5, 100-byte ICMP Echos to {address}, "
                    "timeout is 2 seconds:\n"
                    "!!!!!\nSuccess rate is 100 percent (5/5), round-trip min/avg/max = 1/1/2 ms"
                )
            case ["reload"]:
                unsaved = device.config != device.startup
                if unsaved and (
                    await self.ask("\nSystem configuration has been modified. Save? [yes/no]: ")
                ).startswith("y"):
                    await self.save()
                if await self.confirm("Proceed with reload? "):
                    device.end_revert_timer(go_back=False)
                    device.restore(device.startup)
                    raise EOFError

    async def enable(self) -> None:
        for _ in range(3):
            if await self.ask("Password: ", echo=False) == ENABLE_PASSWORD:
                self.enabled = True
                return
        self.say("% Bad secrets\n")

    async def save(self) -> None:
        self.say("Building configuration...")
        if delay := self.device.quirk("slow-write", 3):
            await self.flush()
            await asyncio.sleep(delay)
        self.device.save()
        self.say("[OK]")
