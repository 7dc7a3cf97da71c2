"""Builds each project as a user would, and prints a table. The status is 1 if one falls short."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus.archives import Project, projects
from cukiln.client import Build, Client, connect

QUICK_COMPILES = 2
_POLL_SECONDS = 2


class Row(NamedTuple):
    project: str
    options: str
    built: str
    cacheable: str
    reproduces: str
    is_good: bool


def cukiln(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "cukiln", *arguments]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def follow(client: Client, build: Build, most_compiles: int | None) -> Build:
    while not build.is_final:
        build = client.build(build.id, wait=_POLL_SECONDS)
        if most_compiles and build.compiles.done >= most_compiles and not build.is_final:
            return client.cancel(build.id)
    return build


def try_project(client: Client, project: Project, scratch: Path, *, is_quick: bool) -> Row:
    folder, name = project.unpack(scratch), f"{project.name} {project.version}"
    options = f"`{project.command} {project.options}`"
    started = cukiln(folder, project.command, "--detach", *shlex.split(project.options))
    if started.returncode:
        return Row(name, options, "refused", "", "", is_good=False)
    most = QUICK_COMPILES if is_quick else project.most_compiles
    build = follow(client, client.build(started.stdout.strip()), most)
    for problem in build.problems:
        print(f"{problem.severity}: {problem.message}", file=sys.stderr)
    steps = [step for step in client.steps(build.id, "succeeded") if step.kind == "compile"]
    cacheable = [step for step in steps if not step.plain]
    is_good = bool(steps) and len(cacheable) == len(steps)
    is_good &= not any(step.replay_fault for step in steps)
    built, reproduces = "no", "not tried"
    if build.status == "cancelled":
        built = f"stopped after {len(steps)} compiles"
    elif build.status == "succeeded":
        built = "yes"
        reproduces = json.loads(cukiln(folder, "verify", build.id, "--json").stdout)["outcome"]
    is_good &= built != "no" and reproduces in ("not tried", "reproduced")
    return Row(name, options, built, f"{len(cacheable)} of {len(steps)}", reproduces, is_good)


def main() -> int:
    known = projects()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="configure, and a few compiles")
    asked = parser.parse_args()
    if unknown := sorted(set(asked.names) - set(known)):
        parser.error(f"there is no project {unknown[0]}")
    usual = [name for name, each in known.items() if not (asked.quick and each.most_compiles)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["CUKILN_HOME"] = str(scratch / "home")
        try:
            with connect() as client:
                rows = [
                    try_project(client, known[each], scratch, is_quick=asked.quick)
                    for each in asked.names or usual
                ]
        finally:
            cukiln(scratch, "stop")
    print("| Project | Command | Built | Compiles that can be cached | `cukiln verify` |")
    print("|---|---|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row[:-1])} |")
    return 0 if all(row.is_good for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
