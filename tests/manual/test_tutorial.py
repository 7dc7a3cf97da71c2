"""Follows docs/tutorial.md as a reader does, and holds it to the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from cli.commandline import Shell
from markdown_it import MarkdownIt

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
BUILD_ENDED = re.compile(r"^Build (\w+) (?:succeeded|failed) after", re.MULTILINE)


def untimed(text):
    return re.sub(r"after [\d.]+ (s|min)[^:]*:", "after a while:", text)


class Reader:
    def __init__(self, folder, env):
        self.folder, self.env, self.ids = folder, env, {}

    def with_own_ids(self, text):
        return re.sub(r"\w+", lambda word: self.ids.get(word[0], word[0]), text)

    def run(self, command, shown):
        done = subprocess.run(
            ["sh", "-c", f"{{ {self.with_own_ids(command)}; }} >&2; status=$?; pwd; exit $status"],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
        )
        self.folder, printed = Path(done.stdout.strip()), done.stderr
        assert done.returncode == (1 if "error: " in shown else 0), f"{command}\n{printed}"
        self.ids |= zip(BUILD_ENDED.findall(shown), BUILD_ENDED.findall(printed), strict=True)
        for line in untimed(self.with_own_ids(shown)).splitlines():
            assert line in untimed(printed).splitlines(), f"{command}\n{printed}"


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    env = os.environ | {"CUKILN_HOME": str(tmp_path / "home")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    (tmp_path / "empty").mkdir()
    reader, paragraph = Reader(tmp_path / "empty", env), ""
    try:
        for token in MarkdownIt().parse(TUTORIAL.read_text()):
            if token.type == "inline":
                paragraph = token.content
            elif token.type == "fence" and token.info == "console":
                for entry in re.split(r"(?m)^\$ ", token.content)[1:]:
                    command, _, shown = entry.partition("\n")
                    reader.run(command, shown)
            elif token.type == "fence":
                (name,) = re.findall(r"Save this as `(.+?)`", paragraph)
                (reader.folder / name).write_text(token.content)
    finally:
        Shell(tmp_path, env).run("stop")
    assert len(set(reader.ids.values())) == len(BUILD_ENDED.findall(TUTORIAL.read_text())) > 0
