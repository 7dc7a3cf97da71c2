"""Resolves the arch `native`, which only the user's own machine can."""

import re
from collections.abc import Sequence

from cukiln.core.problems import RefusedError

_NATIVE = re.compile(r"\bnative(?P<kind>\+ptx|-real|-virtual)?(?![\w+-])", re.IGNORECASE)


def resolve_native(spellings: Sequence[str]) -> list[str]:
    """Every other spelling is the service's to parse."""
    if not any(map(_NATIVE.search, spellings)):
        return list(spellings)
    capabilities = local_capabilities()
    if not capabilities:
        raise RefusedError(
            "native-arch",
            "The arch `native` means this machine's GPU, and nvidia-smi shows none.",
            "Name the arch that the code will run on, such as --arch 80 for an A100.",
        )
    return [
        _NATIVE.sub(
            lambda found: ",".join(each + (found["kind"] or "") for each in capabilities), spelling
        )
        for spelling in spellings
    ]


def local_capabilities() -> list[str]:
    import subprocess

    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return sorted(set(re.findall(r"^\s*(\d+\.\d)\s*$", answer.stdout, re.MULTILINE)))
