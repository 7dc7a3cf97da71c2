"""Decides how a build ends, and what it has to say."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sqlalchemy import select

from cukiln.app.builds import driven, must_equal
from cukiln.app.builds.ledger import Ledger, encode_problems
from cukiln.app.builds.logs import read_log
from cukiln.app.kernels import gates
from cukiln.app.service import Service
from cukiln.core import flag_effects
from cukiln.core.action import Result
from cukiln.core.diagnostics import describe_failures
from cukiln.core.file_names import RECIPE_FILE
from cukiln.core.limits import MIB
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts

_LARGEST_SEARCHED = 16 * MIB
_NOT_CODE = (RECIPE_FILE, ".md", ".rst")
_COMMENT = re.compile(rb"(?:^|(?<=\s))(?://[^\n]*|/\*(?:.*?\*/|.*\Z))", re.DOTALL)
_MACRO_TEST = re.compile(rb"(?:\bdefined[ (]*|#[ \t]*if(?:n?def)?[ \t]+!?)([A-Z_][A-Z0-9_]+)")


def record_failures(blobs: BlobStore, ledger: Ledger, failed: Sequence[Record]) -> BuildStatus:
    """Returns the status that these failures give the build."""
    failures = [
        (Step.model_validate_json(row.spec), Result.model_validate_json(row.result))
        for row in sorted(failed, key=lambda row: row.name)
    ]
    problems = describe_failures(
        (step, result, read_log(blobs, result.log).decode(errors="replace"))
        for step, result in failures
    )
    blames = {result.blame for _, result in failures}
    ledger.row.update(errors=encode_problems(problems), refused="request" in blames)
    return BuildStatus.ERROR if blames == {"service"} else BuildStatus.FAILED


def check(service: Service, ledger: Ledger, request: Request) -> BuildStatus | None:
    """Runs once every step has succeeded. None where a gate has added steps of its own."""
    if not driven.close_drivers(service.blobs, ledger, request):
        return BuildStatus.FAILED
    ledger.warn(_flag_warnings(service.blobs, ledger, request))
    if not must_equal.check(service.blobs, ledger, request):
        return BuildStatus.FAILED
    return gates.check(service.blobs, ledger, request)


def _flag_warnings(blobs: BlobStore, ledger: Ledger, request: Request) -> Iterator[Problem]:
    yield from flag_effects.meant_as_off(request)
    idle: dict[str, Problem] = {}
    if len(request.variants) > 1:
        made = select(artifacts.c.path, artifacts.c.sha256).where(artifacts.c.build == ledger.seq)
        digests = {row.path: row.sha256 for row in ledger.connection.execute(made)}
        idle = flag_effects.without_effect(request, digests)
    for name, macro in flag_effects.changed_macros(request).items():
        tested = _macros_if_unmentioned(blobs, request.source, macro)
        is_compared = len({variant[name] for variant in request.variants.values()}) > 1
        if tested is not None and (name in idle or not is_compared):
            idle[name] = flag_effects.unmentioned(name, macro, tested)
    yield from idle.values()


@lru_cache(maxsize=256)
def _macros_if_unmentioned(blobs: BlobStore, source: str, macro: str) -> frozenset[str] | None:
    """None if a source file mentions the macro; else the macros that the sources do test."""
    mention = re.compile(rb"\b%s\b" % macro.encode())
    tested: set[bytes] = set()
    for path, entry in blobs.tree(source).items():
        if entry.is_file and entry.size <= _LARGEST_SEARCHED and not path.endswith(_NOT_CODE):
            content = blobs.get(entry.content)
            if macro.encode() in content and mention.search(_COMMENT.sub(b"", content)):
                return None
            tested.update(_MACRO_TEST.findall(content))
    return frozenset(name.decode() for name in tested)
