"""Decides which shortcuts a replay may take."""

import json
import re
from functools import cache
from pathlib import Path

from cukiln.core.compilers.shortcuts import MUTATION_TESTED, Shortcut
from cukiln.settings import Settings
from cukiln_worker.compile.nvcc.dryrun import Dryrun

VERDICTS = Path(__file__).with_name("mutation_verdicts.json")
"""By nvcc's version, the shortcuts that passed the whole mutation test, which writes this file."""
_VERSION_PART = re.compile(r"-D__CUDACC_VER_(?:MAJOR|MINOR|BUILD)__=(\d+)")


def allowed(settings: Settings, dryrun: Dryrun) -> frozenset[Shortcut]:
    if settings.shortcuts is not None:
        return settings.shortcuts
    words = (word for phase in dryrun.of("preprocess")[:1] for word in phase.argv)
    version = ".".join(found[1] for found in map(_VERSION_PART.fullmatch, words) if found)
    return frozenset(Shortcut) - MUTATION_TESTED | _passed(version)


@cache
def _passed(version: str) -> frozenset[Shortcut]:
    verdict = json.loads(VERDICTS.read_text()).get(version)
    return frozenset(map(Shortcut, verdict["passed"] if verdict else ()))
