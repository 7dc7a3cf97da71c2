"""Says how to install from a package index."""

import shlex
from collections.abc import Sequence


def how_to_install(index: str, files: Sequence[str]) -> str:
    """The exact version is named, so that no installer takes the wheel of another CUDA or torch."""
    requirements = dict.fromkeys("==".join(file.split("-")[:2]) for file in files)
    command = f'  pip install --extra-index-url "$(cukiln index url {shlex.quote(index)})"'
    lines = [f"{command} {shlex.quote(each)}" for each in requirements]
    return "\n".join([f"Published to the index {index}. To install:", *lines])
