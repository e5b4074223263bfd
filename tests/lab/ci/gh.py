"""Stands in for the commands of `gh` that the workflow uses. The first argument is the service's directory."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


def print_filtered(answer: object, expression: str) -> None:
    subprocess.run(["jq", "--raw-output", expression], input=json.dumps(answer), text=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("directory", type=Path)
    parser.add_argument("words", nargs="+")
    for option in ("body-file", "commit", "event", "jq", "json", "limit", "name", "workflow"):
        parser.add_argument(f"--{option}")
    given = parser.parse_args()
    state = json.loads((given.directory / "github.json").read_text())
    if not os.environ.get("GH_TOKEN"):
        sys.exit("gh: set GH_TOKEN")
    match given.words:
        case ["api", path] if found := re.fullmatch(rf"repos/{state['repository']}/commits/(\w+)/pulls", path):
            print_filtered(state["pulls"].get(found[1], []), given.jq)
        case ["run", "list"] if (given.workflow, given.event) == (state["workflow"], "pull_request"):
            # As in `gh`, an empty commit selects every run.
            runs = [it for it in state["runs"] if not given.commit or it["headSha"] == given.commit]
            fields = given.json.split(",")
            print_filtered([{name: it[name] for name in fields} for it in runs[: int(given.limit or 20)]], given.jq)
        case ["run", "download", run]:
            shutil.copytree(given.directory / "artifacts" / run / given.name, ".", dirs_exist_ok=True)
        case ["pr", "comment", number]:
            print(f"comment on #{int(number)}:\n{Path(given.body_file).read_text()}")
        case _:
            sys.exit(f"gh: there is no stand-in for {sys.argv[2:]}")


if __name__ == "__main__":
    main()
