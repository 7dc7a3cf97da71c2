"""What an nvcc call that ran on another worker tried to read, beyond the tree that it was given."""

import re

from pydantic import BaseModel, ConfigDict

ANY_VARIABLE = "*"
LAUNCHERS = {"ccache": "nvcc", "sccache": "nvcc"}
"""Mapped in a driver's sandbox alone. Under these names the shim runs the command that follows."""
LINKER_INPUT = re.compile(r"\.(o|obj|a|lo|so(\.\d+)*)$")
_BY_PRODUCT = re.compile(
    r"\.(ii|gpu|module_id|cudafe1\.\w+(\.c)?|d|log|ninja_log|ninja_deps|profile\.gz)$"
)


class Reach(BaseModel):
    """It is cached with the result, so it says nothing of any one driver's sandbox."""

    model_config = ConfigDict(frozen=True)

    variables: list[str] = []
    """The environment variables that it read, set or not."""
    bulky_files: list[str] = []
    """Files withheld from its snapshot (`is_bulky`) that it looked for and did not find."""
    scratch: list[str] = []
    """What it looked for below /tmp and /out, which were empty."""
    twins: list[list[str]] = []
    """Groups of equal headers that it read, which `#pragma once` tells apart by their mtimes."""
    misplaced: str | None = None
    """Something that it did which is right only in its caller's sandbox."""

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()


def is_bulky(path: str) -> bool:
    """Whether a snapshot withholds such a file if the build made it, as few compiles read one."""
    return bool(_BY_PRODUCT.search(path) or LINKER_INPUT.search(path))
