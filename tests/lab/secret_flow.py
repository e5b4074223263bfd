"""A seeded property test of secrets: they go through random chains of filters into files, objects and device lines.

What arrives on a target is read there without runbook. No word of it, and no secret itself, may be in any output,
report or saved plan. The public text beside each secret must still be shown, so hiding everything does not pass.
"""

import argparse
import json
import os
import random
import re
import shutil
import string
import subprocess
import sys
import tempfile
from pathlib import Path

from round_trip import Site, Task, host_root
from terminal import LAB

# Each takes the expression so far as `@`, and gives text again.
STEPS = [
    "@ | b64encode",
    "@ | b64encode | b64decode",
    "@ | upper",
    "@ | lower",
    "@ | reverse",
    "@ | hash('sha1')",
    "@ | md5",
    "@ | to_uuid",
    "@ | urlencode",
    "@ | escape",
    "@ | quote",
    "@ | to_json",
    "@ | to_yaml | trim",
    "@ | regex_replace('(.)', '\\\\1q', count=2)",
    "@ | replace('a', 'aa')",
    "@ | list | join('x')",
    "@ | list | map('upper') | join",
    "@ | center(40) | trim",
    "@ | password_hash('sha512', 'pepperpepper', rounds=1000) | regex_replace('^.*[$]', '')",
    "@[1:] ~ @[0]",
    "@ * 2",
    "@.swapcase()",
    "@.encode().hex()",
    "'%s' % @",
    "'%s' | format(@)",
    "'{}'.format(@)",
    "''.join([@])",
    "'public' ~ ':' ~ @",
    "{'public': @} | to_json",
    "({'public': @} | to_nice_yaml | from_yaml).public",
    "({'public': @} | dict2items | first).value",
    "[@, 'public'] | string",
    "{@: 1} | list | first",
    "lookup('list', @) | string",
    "lookup('vars', 'nothing', default=@) | string",
    "'' | default(@, true)",
]
MIN_WORD_LENGTH = 5
REPORTS = {"json": "report.json", "junit": "report.xml", "markdown": "report.md", "html": "report.html"}


def random_word(rng: random.Random, length: int) -> str:
    return "".join(rng.choices(string.ascii_letters, k=length - 2)) + str(rng.randint(10, 99))


class SecretSite(Site):
    def write_secrets(self) -> list[str]:
        """Writes a new secret of each origin, and returns them."""
        rng = self.rng
        vault = {"long": f"{random_word(rng, 12)} & '{random_word(rng, 6)}'", "short": random_word(rng, 6)}
        number, code = rng.sample(range(10**6, 10**7), 2)
        (self.directory / "password").write_text("the vault's password\n")
        (self.directory / "vault.json").write_text(json.dumps({**vault, "number": number, "deep": {"codes": [code]}}))
        self.run("vault", "encrypt", "vault.json", "--vault-password-file", "password")
        named = [random_word(rng, 7) for _ in range(3)]
        (self.directory / "named.json").write_text(json.dumps({"db_password": named[0], "app": {"api_key": named[1]}}))
        os.environ["DEPLOY_TOKEN"] = named[2]
        return [*vault.values(), str(number), str(code), *named]

    def expression(self) -> str:
        rng = self.rng
        origins = ["long", "short", "number | string", "(number * 3) | string", "deep.codes[0] | string"]
        chain = rng.choice([*origins, "db_password", "app.api_key", "lookup('env', 'DEPLOY_TOKEN')"])
        for step in rng.choices(STEPS, k=rng.randint(0, 3)):
            chain = step.replace("@", f"({chain})")
        return chain

    def tasks(self, target: str, number: int) -> list[Task]:
        """Tasks that write `shown<number>` and a computed secret. The secret may take a way through a variable."""
        rng, expression = self.rng, self.expression()
        steps: list[Task] = []
        keywords: Task = {}
        way = rng.choice(["direct", "fact", "loop", "variable", "echo"])
        if way == "fact":
            steps, expression = [{"set_fact": {f"kept{number}": f"{{{{ {expression} }}}}"}}], f"kept{number}"
        elif way == "loop":
            keywords, expression = {"loop": [f"{{{{ {expression} }}}}"]}, "item"
        elif way == "variable":
            keywords, expression = {"vars": {"inner": f"{{{{ {expression} }}}}"}}, "inner"
        elif way == "echo" and target == "host":
            echo = {"command": {"argv": ["printf", "%s", f"{{{{ {expression} }}}}"], "expand_argument_vars": False}}
            steps, expression = [echo | {"register": "echo", "check_mode": False}], "echo.stdout | b64encode"
        text = f"shown{number} {{{{ {expression} }}}}"
        if target == "cluster":
            metadata = {"name": f"map{number}", "namespace": "{{ name }}"}
            definition = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"public": text}}
            write: Task = {"k8s": {"definition": definition}}
        elif target == "switch":
            word = f"({expression}) | regex_replace('[^A-Za-z0-9]', '') | truncate(60, true, '')"
            line = f"description shown{number} {{{{ {word} }}}}"
            write = {"ios_config": {"parents": f"interface GigabitEthernet1/0/{number % 8 + 1}", "lines": [line]}}
        else:
            path = f"{{{{ top }}}}/file{number}"
            (self.directory / f"{number}.j2").write_text(
                f"{{% set kept = {expression} %}}\nshown{number} {{{{ kept }}}}\n"
            )
            write = rng.choice(
                [
                    {"copy": {"dest": path, "content": f"{text}\n"}},
                    {"template": {"dest": path, "src": f"{number}.j2"}},
                    {"lineinfile": {"path": path, "line": text, "create": True}},
                    {"shell": {"cmd": f"cat > {path} # shown{number}", "stdin": text}},
                ]
            )
        return [*steps, write | keywords]

    def written_text(self) -> str:
        objects = subprocess.check_output(["kubectl", "-n", self.name, "get", "configmaps", "-o", "json"], text=True)
        values = [item["data"].get("public", "") for item in json.loads(objects)["items"]]
        lines = re.findall(r"description shown.*", (LAB / "switch" / f"{self.name}-sw1.running").read_text())
        files = [path.read_text() for path in Path(host_root() + self.top).iterdir()]
        return "\n".join(values + lines + files)

    def play_round(self, first_number: int) -> int:
        """Returns how many words it looked for."""
        secrets = self.write_secrets()
        counts = {"cluster": 12, "switch": 8, "host": 30}
        numbers = iter(range(first_number, first_number + sum(counts.values())))
        self.write(
            *[
                [task for _ in range(count) for task in self.tasks(target, next(numbers))]
                for target, count in counts.items()
            ]
        )
        flags = ["play.json", "-i", "hosts.json", "-e", "@vault.json", "-e", "@named.json", "-v", "--diff"]
        flags += ["--vault-password-file", "password", *(f"--report={kind}={file}" for kind, file in REPORTS.items())]
        earlier = set(self.written_text().splitlines())
        outputs = {}
        for command, plan_flag in (("plan", "--out"), ("apply", "--plan")):
            outputs[command] = self.run(command, *flags, plan_flag, "saved.plan")
            outputs |= {f"{command}'s {file}": (self.directory / file).read_text() for file in REPORTS.values()}
        run = json.loads(outputs["apply's report.json"])["run"]
        outputs |= {"the saved plan": (self.directory / "saved.plan").read_text(), "history": self.run("history", run)}
        outputs["show"] = self.run("show", "saved.plan", "-v")
        written = "\n".join(set(self.written_text().splitlines()) - earlier)
        public = re.compile(r"(?i)shown\d+|description|public|cilbup|x?p[xq]uq?x?bx?lx?ix?c")
        words = set(re.findall(rf"[A-Za-z0-9]{{{MIN_WORD_LENGTH},}}", public.sub(" ", "\n".join([written, *secrets]))))
        for name, output in outputs.items():
            leaked = [line for line in output.splitlines() if any(word in line for word in words)]
            self.expect(not leaked, f"{name} shows a secret:\n" + "\n".join(leaked[:5]))
        for number in range(first_number, first_number + sum(counts.values())):
            self.expect(
                f"shown{number}" in outputs["the saved plan"], f"the plan hides `shown{number}`, which is public"
            )
        # A diff of the next round would show these old secrets, which that run cannot know.
        self.run("rollback")
        for path in Path(host_root() + self.top).iterdir():
            path.unlink()
        return len(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        site = SecretSite(args.program, Path(scratch), args.seed)
        try:
            words = sum(site.play_round(100 * (number + 1)) for number in range(args.rounds))
        except AssertionError as error:
            sys.exit(f"secret flow: failed with seed {args.seed}: {error}")
        finally:
            subprocess.run(
                ["kubectl", "delete", "namespace", site.name, "--wait=false"], capture_output=True, check=False
            )
            shutil.rmtree(host_root() + site.top, ignore_errors=True)
    print(f"secret flow: none of {words} secret words from {50 * args.rounds} chains was shown")


if __name__ == "__main__":
    main()
