"""Replaces this process with a server-side module, so signals and the exit status are its own."""

import os
from typing import NoReturn

from cukiln.client.local.launch import python_module


def become(module: str, *arguments: str) -> NoReturn:
    command = python_module(module, *arguments)
    os.execv(command[0], command)
