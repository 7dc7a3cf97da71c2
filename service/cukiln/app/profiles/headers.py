"""What an edit of each header would cost: the CPU time of the compiles that read it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cukiln.app.builds import matrices
from cukiln.app.builds.journals import journal_of
from cukiln.app.engine.records import StepRecord, read_steps
from cukiln.app.paging import Paging
from cukiln.app.profiles.documents import HeaderCost, HeaderCosts
from cukiln.app.service import Service
from cukiln.core.actions.reads import Reads, observed_by, reached
from cukiln.core.actions.usage import Usage
from cukiln.core.digest import is_digest
from cukiln.core.sandbox import SOURCES
from cukiln.core.states import StepRole, StepState
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Record

_NO_HEADERS = (".rsp", ".gch", ".pch", ".o", ".a", ".so")


class _Compile(NamedTuple):
    sources: frozenset[str]
    reads: Reads | None
    seconds: float


def header_costs(service: Service, build: Record, paging: Paging) -> HeaderCosts:
    """Reused compiles count too, so a build that compiled nothing has the same answer."""
    matrices.refuse_matrix(build, "profiles")
    with service.database.read() as connection:
        steps = sorted(read_steps(connection, build.seq), key=lambda each: each.name)
    compiles = list(_compiles(service.blobs, steps))
    by_common = defaultdict[str, list[_Compile]](list)
    for each in compiles:
        if each.reads:
            by_common[each.reads.common].append(each)
    service.blobs.prefetch(by_common)
    counts, seconds, known = Counter[str](), defaultdict[str, float](float), list[_Compile]()

    def add(paths: Iterable[str], count: int, cost: float) -> None:
        for path in paths:
            counts[path] += count
            seconds[path] += cost

    for common, alike in by_common.items():
        with suppress(BlobLostError):
            shared = _files(observed_by(service.blobs.get, Reads(own={}, common=common)))
            add(shared, len(alike), sum(each.seconds for each in alike))
            for each in alike:
                add(
                    _files(each.reads.own if each.reads else {}) - shared - each.sources,
                    1,
                    each.seconds,
                )
                add(shared & each.sources, -1, -each.seconds)
            known += alike
    paths = sorted(+counts, key=lambda path: (-round(seconds[path], 3), path))
    page = paging.cut(
        [HeaderCost(path=p, compiles=counts[p], cpu_seconds=round(seconds[p], 3)) for p in paths]
    )
    return HeaderCosts(
        compiles=len(compiles),
        unknown=len(compiles) - len(known),
        cpu_seconds=round(sum(each.seconds for each in known), 3),
        items=page.items,
        next=page.next,
    )


def _compiles(blobs: BlobStore, steps: Sequence[StepRecord]) -> Iterator[_Compile]:
    counted = set[str]()

    def cost(usage: Usage | None, seconds: float) -> float:
        """With nothing cached. A phase that serves several compiles would still run only once."""
        if usage is None:
            return seconds
        shared = sum(part for key, part in usage.cacheable_phases.items() if key in counted)
        counted.update(usage.cacheable_phases)
        return max(usage.cpu_seconds + usage.served_seconds - shared, 0)

    drivers = (each for each in steps if each.role == StepRole.DRIVER)
    journals = {each.name: found for each in drivers if (found := journal_of(blobs, each.result))}
    for journal in journals.values():
        # A driver that started again has made some calls twice.
        calls = {call.output: call for call in journal.calls if call.argv}
        for call in calls.values():
            sources = frozenset(path.removeprefix(f"{SOURCES}/") for path in call.inputs)
            yield _Compile(sources, call.reads, cost(call.usage, call.seconds))
    for each in steps:
        if each.parent in journals or each.state != StepState.SUCCEEDED:
            continue
        if each.step.action.kind in ("compile", "host-compile") and each.role != StepRole.PROBE:
            result, source = each.result, each.step.source or ""
            sources = frozenset((source, *source.split()))
            yield _Compile(sources, result.reads, cost(result.usage, result.seconds))


def _files(seen: Mapping[str, str]) -> set[str]:
    """A host call's reads also hold its answers to other questions, which start with a slash."""
    found = (reached(path, what) for path, what in seen.items() if is_digest(what[:64]))
    return {path for path in found if not (path.startswith("/") or path.endswith(_NO_HEADERS))}
