"""Asks uv which wheels meet some requirements. It builds nothing and installs nothing."""

import json
import posixpath
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from cukiln.core.problems import RefusedError, ServiceError
from cukiln.core.toolchains.lock import PinnedWheel
from cukiln.core.wheels.pinning import NO_WHEEL
from cukiln.network.quoting import excerpt
from cukiln.network.trust import trusting_environment
from cukiln.pypi.indexes import INDEX_REMEDY, default_index
from cukiln.settings import Settings

_GLIBC = 28
_PLATFORMS = [
    *(f"manylinux_2_{minor}_x86_64" for minor in range(_GLIBC, 4, -1)),
    *(f"{name}_x86_64" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")),
]
_PROJECT = "the-build"
_NO_SOLUTION = "No solution found"
_SECONDS = 900


class Located(NamedTuple):
    wheel: PinnedWheel
    url: str


def ask_uv(
    settings: Settings,
    python: str,
    requires: Sequence[str],
    *,
    constraints: Sequence[str] = (),
    torch_index: str | None = None,
    options: Sequence[str] = (),
) -> list[list[Located]]:
    """For each package, its wheels that suit the sandbox, the best first."""
    argv = [
        *(find_uv_bin(), "pip", "compile", "pyproject.toml", "--format", "pylock.toml", "--quiet"),
        *("--python", sys.executable, "--python-version", python, "--no-python-downloads"),
        *("--python-platform", f"x86_64-manylinux_2_{_GLIBC}", "--only-binary", ":all:"),
        *("--cache-dir", str(settings.cache / "uv"), "--color", "never", *options),
    ]
    # Not in argv, where every user of the machine could read a password.
    index = default_index(settings)
    environment = trusting_environment() | ({"UV_DEFAULT_INDEX": index} if index else {})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").write_text(_project(requires, constraints, torch_index))
        try:
            ran = subprocess.run(
                argv,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            cause = f"The package index did not finish answering in {_SECONDS} seconds."
            raise ServiceError("index-unreachable", cause, INDEX_REMEDY) from error
        if ran.returncode:
            raise _failure(python, ran.stderr)
        packages = tomllib.loads(ran.stdout).get("packages", [])
        return [_best_first(package, python, Path(folder)) for package in packages]


def _project(requires: Sequence[str], constraints: Sequence[str], torch_index: str | None) -> str:
    """JSON's strings and lists are TOML's too."""
    lines = [
        *("[project]", f'name = "{_PROJECT}"', 'version = "0"'),
        f"dependencies = {json.dumps(list(requires), ensure_ascii=False)}",
        *("[tool.uv]", f"constraint-dependencies = {json.dumps(list(constraints))}"),
    ]
    if torch_index:
        # Such an index has old copies of other packages, so nothing else may come from it.
        lines += ['sources.torch.index = "torch"', "[[tool.uv.index]]", 'name = "torch"']
        lines += [f"url = {json.dumps(torch_index)}", "explicit = true"]
    return "\n".join(lines)


def _failure(python: str, printed: str) -> RefusedError | ServiceError:
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    said = excerpt(lines).replace(_PROJECT, "the build")
    # uv takes a package that an index would not show for one that is not there.
    if _NO_SOLUTION not in printed or "401 Unauthorized" in printed or "403 Forbidden" in printed:
        return ServiceError("index-unreachable", f"The package index failed:\n{said}", INDEX_REMEDY)
    return RefusedError(
        NO_WHEEL,
        f"The index has no wheels that meet the requirements on Python {python}:\n{said}",
        "Requirements are installed only from wheels, never from source. Choose another --python, "
        "loosen the requirement, or upload a wheel of it to the index.",
    )


def _best_first(package: dict[str, Any], python: str, folder: Path) -> list[Located]:
    version = tuple(map(int, python.split(".")))
    interpreter = "cp{}{}".format(*version)
    tags = [
        *cpython_tags(version, [interpreter], _PLATFORMS),
        *compatible_tags(version, interpreter, _PLATFORMS),
    ]
    places = {tag: place for place, tag in enumerate(tags)}

    def rank(located: Located) -> tuple[int, str]:
        own = parse_wheel_filename(located.wheel.file)[3]
        return min(places.get(tag, len(tags)) for tag in own), located.wheel.file

    found = [_located(wheel, folder) for wheel in package.get("wheels", ())]
    if not found:
        cause = f"{package['name']} does not come from an index, so it cannot be pinned."
        raise RefusedError(NO_WHEEL, cause, "Upload a wheel of it to the index.")
    return sorted(found, key=rank)


def _located(wheel: dict[str, Any], folder: Path) -> Located:
    url = wheel.get("url") or (folder / wheel["path"]).resolve().as_uri()
    file = wheel.get("name") or unquote(posixpath.basename(urlsplit(url).path))
    if not (sha256 := wheel.get("hashes", {}).get("sha256")):
        cause = f"The index gives no SHA-256 for {file}, so it cannot be pinned."
        raise ServiceError("index-has-no-hashes", cause, INDEX_REMEDY)
    return Located(PinnedWheel(file=file, sha256=sha256, size=wheel.get("size", 0)), url)
