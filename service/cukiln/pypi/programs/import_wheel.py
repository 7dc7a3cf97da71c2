"""`import_wheel.py WHEEL MODULES`: imports an installed wheel. MODULES is a JSON list, or null."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import os
import re
import sys
import traceback
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

_NOT_THE_PACKAGE = (
    "tests",
    "test",
    "testing",
    "docs",
    "examples",
    "benchmarks",
    "scripts",
    "setup",
)
_MODULE = re.compile(r"(\w+)(/__init__\.py|\.py)")
_EXTENSION = re.compile(r"((?:\w+/)*\w+)\.(cpython-[\w-]+|abi3)\.so")


def main(wheel: str, encoded_modules: str) -> int:
    with zipfile.ZipFile(wheel) as packed:
        paths = [re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", path) for path in packed.namelist()]
    checks: dict[str, Callable[[], object]] = {}
    modules = json.loads(encoded_modules)
    if modules is None:
        tops = (found[1] for found in map(_MODULE.fullmatch, paths) if found)
        modules = sorted(name for name in tops if name not in _NOT_THE_PACKAGE)
        for found in filter(None, map(_EXTENSION.fullmatch, paths)):
            checks[f"load {found[0]}"] = partial(_load, found[0], found[1].replace("/", "."))
    checks = {f"import {name}": partial(importlib.import_module, name) for name in modules} | checks
    # An extension's users import torch first.
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    failed = [name for name, check in checks.items() if not _passes(name, check)]
    return 1 if failed else 0


def _load(path: str, module: str) -> None:
    """A library of torch operators has an extension's name, but may be no module."""
    site = Path(os.environ["PYTHONPATH"].partition(":")[0])
    library = ctypes.CDLL(str(site / path), os.RTLD_NOW)
    if hasattr(library, f"PyInit_{module.rpartition('.')[2]}"):
        importlib.import_module(module)


def _passes(name: str, check: Callable[[], object]) -> bool:
    """In a process of its own, since two extensions may be meant as alternatives."""
    if not (child := os.fork()):
        try:
            check()
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(f"{name}: {f'error: it ended with status {status}' if status else 'ok'}", flush=True)
    return not status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
