"""Runs the real `cukiln` command, as a user in some folder does."""

import json
import subprocess
import sys

from support.service import TOOLCHAIN

BUILD = ("build", "--arch", "80", "--toolchain", TOOLCHAIN)
SLOW_RECIPE = """
[generate.slow]
run = ["sh", "-c", "sleep 600 # {marker}"]
outputs = ["made"]

[kernels.k]
sources = ["made/*.cu"]
"""


class Shell:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def start(self, *arguments, cwd=".", env=None, **streams):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "cukiln", *map(str, arguments)],
            cwd=self.folder / cwd,
            env=self.env | (env or {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr or status == 3, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def files(self, folder="cukiln-out"):
        """The names of the files that a user sees there."""
        found = (self.folder / folder).rglob("[!.]*")
        return sorted(path.name for path in found if path.is_file())
