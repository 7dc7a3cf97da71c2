"""Reads which wheel a Python environment of this machine needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cukiln.cli import terminal
from cukiln.cli.native import local_capabilities
from cukiln.client import RefusedError

OWN_PYTHON = "{}.{}".format(*sys.version_info)

# It reads torch's version.py by itself, since importing torch takes seconds and may fail.
_PROBE_SCRIPT = """
import importlib.metadata, importlib.util, json, os, platform, runpy, sys, sysconfig
spec = importlib.util.find_spec("torch")
torch = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py")) if spec and spec.origin else {}
runtimes = [
    each.version for each in importlib.metadata.distributions()
    if (each.metadata["Name"] or "").replace("_", "-").startswith("nvidia-cuda-runtime")
]
print("\\n" + json.dumps({
    "kind": [platform.python_implementation(), platform.system(), platform.machine()],
    "python": "%d.%d" % sys.version_info[:2] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "torch": torch.get("__version__"),
    "cuda": torch.get("cuda") or max(runtimes, default=None),
    "torch_has_cuda": bool(torch.get("cuda")),
}))
"""  # noqa: E501
_KIND = ["CPython", "Linux", "x86_64"]
_SECONDS = 60


def fields_like(python: str, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the request that change. Archs that it names are left as they are."""
    found = _ask(python)
    if found["kind"] != _KIND:
        cause = f"{python} is {', '.join(found['kind'])}, and wheels are for {', '.join(_KIND)}."
        raise RefusedError("bad-python", cause, "Name another environment.")
    cuda = ".".join((found["cuda"] or _drivers_cuda() or "").split(".")[:2])
    wheel = {**asked["wheel"], "python": [found["python"]]} | ({"cuda": cuda} if cuda else {})
    if torch := found["torch"]:
        local = f"cu{cuda.replace('.', '')}" if found["torch_has_cuda"] else "cpu"
        wheel["torch"] = [f"{torch.partition('+')[0]}+{local}"]
    gpus = [] if asked["archs"] else local_capabilities()
    if not (gpus or asked["archs"]):
        terminal.warn("nvidia-smi shows no GPU, so the project's archs are used. See --arch.")
    return {"wheel": wheel} | ({"archs": gpus, "force_archs": True} if gpus else {})


def _ask(python: str) -> dict[str, Any]:
    """`python` is a program, or an environment's folder."""
    program = f"{python}/bin/python" if Path(python).is_dir() else shutil.which(python)
    reason = "there is no such program"
    if program:
        try:
            # Not resolved, as a virtual environment is known by its link. From /, since a folder
            # named torch in this one would be taken for the package.
            argv = [os.path.abspath(program), "-c", _PROBE_SCRIPT]  # noqa: PTH100
            ran = subprocess.run(
                argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
            )
            with suppress(ValueError, IndexError, TypeError):
                return dict(json.loads(ran.stdout.splitlines()[-1]))
            said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            reason = said or "it does not seem to be Python"
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = getattr(error, "strerror", "it does not answer")
    cause = f"Cannot read the packages of {python}: {reason.rstrip('.')}."
    raise RefusedError("bad-python", cause, "Name an interpreter, such as .venv/bin/python.")


def _drivers_cuda() -> str | None:
    """The newest CUDA that this machine's driver runs."""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(["nvidia-smi"], capture_output=True, text=True, timeout=30).stdout
        if found := re.search(r"CUDA Version: (\d+\.\d)", said):
            return found[1]
    return None
