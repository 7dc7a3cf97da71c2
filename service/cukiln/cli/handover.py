"""Replaces this process with a server-side module, so signals and the exit status are its own."""

import json
import os
import sys
from typing import NoReturn

from cukiln.client.local.launch import python_module
from cukiln.core.problems import RefusedError


def exec_module(module: str, *arguments: str) -> NoReturn:
    command = python_module(module, *arguments)
    os.execv(command[0], command)


def exec_workstation(**asked: object) -> NoReturn:
    """For the commands that need a build's toolchain on this machine."""
    if sys.platform != "linux":
        cause = "This command needs the build's toolchain, which runs only on Linux."
        raise RefusedError("needs-linux", cause, "Run it on Linux or in WSL2, with CUKILN_URL set.")
    exec_module("cukiln_worker.workstation", json.dumps(asked))
