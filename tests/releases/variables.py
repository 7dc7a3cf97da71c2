"""Finds the public environment variables by running real builds, the planner and the real CLI."""

import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from support.service import TOOLCHAIN, running_service

from cukiln.core.plan.bazel import bazel_script
from cukiln.core.plan.meson import meson_script
from cukiln.core.plan.scripts import DriverInputs
from cukiln.core.plan.steps import Plan
from cukiln.core.plan.wheels.script import wheel_script
from cukiln.core.recipe.build_systems import Bazel, Meson
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.sandbox_versions import Traits
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs

_PROGRAM = """\
#include <cstdio>
int main(int, char**, char** variables) {
  while (*variables) puts(*variables++);
  fputs("<testsuite><testcase name='a'/></testsuite>", fopen("report.xml", "w"));
}
"""
_KERNELS = {
    "k.cu": "__global__ void k() {}\n",
    "test.cu": _PROGRAM,
    "times.json": '{"context":{},"benchmarks":[{"name":"a","real_time":1,"time_unit":"ns"}]}',
    "cukiln.toml": """\
[flags.NAME]
[generate.env]
run = ["sh", "-c", "env; touch made"]
outputs = ["made"]
[kernels.k]
sources = ["k.cu"]
[tests.command]
run = ["env"]
[tests.program]
sources = ["test.cu"]
report = "report.xml"
[benchmarks.command]
run = ["sh", "-c", "env; cp times.json report.json"]
report = "report.json"
gpu = false
""",
}
_PROJECT = {
    "cukiln.toml": """\
[flags.NAME]
[command]
run = ["sh", "-c", "env; touch made"]
artifacts = ["made"]
"""
}
_COMMANDS = {
    "a generator": "generate:env",
    "a test's command": "test:command",
    "a test's program": "test:program",
    "a benchmark's command": "benchmark:command",
    "a build tool": "command",
}
# The shell sets the first four. The others are how cukiln watches or steers a tool, and may change.
_NOT_PROMISED = {"_", "OLDPWD", "PWD", "SHLVL", "CUKILN_TRACE", "LD_PRELOAD", "DIST_EXTRA_CONFIG"}


@cache
def variables() -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        home, user = Path(scratch, "home"), Path(scratch, "user")
        with running_service(home, keep_packages=False) as service:
            read = {"read by the CLI": _read(service, user)}
            return _given_to_commands(service) | _added_by_build_systems() | read


def _given_to_commands(service):
    logs = {}
    for files in (_KERNELS, _PROJECT):
        build = service.build(files, flags={"NAME": [True]})
        for step in service.steps(build):
            log = service.http.get(f"/builds/{build['id']}/log", params={"step": step})
            logs[step.partition("/")[2]] = log.raise_for_status().text
    return {
        f"given to {what}": sorted(set(re.findall(r"(?m)^(\w+)=", logs[step])) - _NOT_PROMISED)
        for what, step in _COMMANDS.items()
    }


def _added_by_build_systems():
    """Beyond what every build tool gets. These are only planned, as their tools are large."""
    inputs = DriverInputs(".", parse_archs(["80"]), {}, {"NAME": True}, {}, Traits())
    scripts = {
        "Bazel": bazel_script(Plan(), Bazel(), inputs, Tree()),
        "Meson": meson_script(Meson(), inputs, Tree()),
        "a wheel's backend": wheel_script(Plan(), Wheel(), "mesonpy", inputs, Tree()),
    }
    return {
        f"also given to {what}": sorted(script.environment.keys() - _NOT_PROMISED - {"NAME"})
        for what, script in scripts.items()
    }


def _read(service, folder):
    """Those that an option reads are recorded with that option."""
    folder.mkdir()
    (folder / "k.cu").write_text(_KERNELS["k.cu"])
    # no_proxy is read only if there is a proxy. None is used for a service on this machine.
    given = {"HOME": str(folder), "CUKILN_TOKEN": service.token, "all_proxy": service.url}
    command = [sys.executable, "-P", Path(__file__).with_name("watched_cli.py"), "build", folder]
    command += ["--dry-run", "--arch", "80", "--toolchain", TOOLCHAIN]
    names = set()
    # The service speaks no TLS, so the second run also prints an error, to a terminal.
    for url in (service.url, service.url.replace("http:", "https:")):
        ends = os.openpty()
        with os.fdopen(ends[0]), os.fdopen(ends[1]) as terminal:
            options = {"env": given | {"CUKILN_URL": url}, "stderr": terminal, "text": True}
            output = subprocess.run(command, stdout=subprocess.PIPE, **options).stdout
        names.update(output.splitlines()[-1].split())
    return sorted(names)
