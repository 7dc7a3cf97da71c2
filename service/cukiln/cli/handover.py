"""Turns this process into a server-side program, which then gets its signals and exit status."""

import os
from typing import NoReturn

from cukiln.client.local.launch import python_module


def become(module: str, *arguments: str) -> NoReturn:
    command = python_module(module, *arguments)
    os.execv(command[0], command)
