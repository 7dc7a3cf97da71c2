"""A build's kernel report. It is made on first use, and then read from its table.

`build` is a row of the builds table, as `views.find_build` gives it.
"""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, func, insert, literal, select, tuple_

from cukiln.app.builds.matrices import refuse_matrix
from cukiln.app.documents import Page
from cukiln.app.kernels.documents import ArchTotal, KernelSummary
from cukiln.app.kernels.gather import NewReport, gather, with_occupancy
from cukiln.app.paging import Paging, bad_cursor, cursor_at
from cukiln.app.service import Service
from cukiln.core.kernels.rows import Kernel
from cukiln.core.problems import ConflictError, NotFoundError, RefusedError, suggest
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.core.toolchains.arch import arch_named, parse_archs
from cukiln.store.database import Record, upsert
from cukiln.store.tables.kernels import UNKNOWN, gate_reports, kernel_reports, kernels
from cukiln.taking_turns import taking_turns

Sort = Literal[
    "name",
    "registers",
    "spills",
    "stack_bytes",
    "shared_bytes",
    "constant_bytes",
    "code_bytes",
    "occupancy",
]


@dataclass(frozen=True)
class Selection:
    """Which kernels, in which order, and for which launch."""

    variant: str | None = None
    arch: str | None = None
    search: str | None = None
    """Part of a name, symbol or source, in any case."""
    spilling: bool = False
    sort: Sort = "name"
    descending: bool = False
    block_size: int | None = None
    dynamic_shared: int = 0


def summary(service: Service, build: Record) -> KernelSummary:
    ensure(service, build)
    with service.database.read() as connection:
        return stored_summary(connection, build.seq)


def list_kernels(
    service: Service, build: Record, selection: Selection, paging: Paging
) -> Page[Kernel]:
    ensure(service, build)
    query, key = _query(build, selection), _key(selection)
    with service.database.read() as connection:
        if paging.cursor:
            # The cursor is the last kernel's number, which gives its place in any order.
            last = connection.execute(
                select(*key).filter_by(build=build.seq, number=paging.position(int))
            ).first()
            if last is None:
                raise bad_cursor()
            here, there = tuple_(*key), tuple_(*map(literal, last, (each.type for each in key)))
            query = query.where(here < there if selection.descending else here > there)
        documents = connection.scalars(query.limit(paging.limit + 1)).all()
    items = [_shown(document, selection) for document in documents[: paging.limit]]
    more = len(documents) > paging.limit
    return Page(items=items, next=cursor_at(items[-1].number) if more else None)


def all_kernels(service: Service, build: Record, selection: Selection) -> list[Kernel]:
    ensure(service, build)
    with service.database.read() as connection:
        return [_shown(each, selection) for each in connection.scalars(_query(build, selection))]


def find_kernel(service: Service, build: Record, number: int) -> Kernel:
    return Kernel.model_validate_json(find_row(service, build, number).document)


def find_row(service: Service, build: Record, number: int) -> Record:
    ensure(service, build)
    with service.database.read() as connection:
        wanted = select(kernels).filter_by(build=build.seq, number=number)
        row = connection.execute(wanted).first() if 0 < number < 2**31 else None
    if row is None:
        cause = f"Build {build.id} has no kernel number {number}."
        raise NotFoundError("unknown-kernel", cause, f"`cukiln kernels {build.id}` lists them.")
    return row


def check_variant(build: Record, variant: str) -> None:
    known = Request.model_validate_json(build.request).variants
    if variant not in known:
        cause = f"Build {build.id} has no variant {variant[:200]!r}."
        raise NotFoundError("unknown-variant", cause, suggest(variant[:200], known))


def ensure(service: Service, build: Record) -> None:
    refuse_matrix(build, "kernels")
    if not BuildStatus(build.status).is_final:
        raise ConflictError(
            "not-finished",
            f"Build {build.id} has not ended, so it has no kernel report yet.",
            f"Wait for it with `cukiln watch {build.id}`.",
        )
    make(service, build.seq)


@taking_turns(lambda service, seq: seq)
def make(service: Service, seq: int) -> None:
    """Unless it is made already. The build must have all its artifacts."""
    with service.database.read() as connection:
        if _exists(connection, seq):
            return
        new = gather(connection, service.blobs, seq)
    new.readings.remember(service.database)
    counted = _summary_of(new)
    with service.database.write(lock_of(seq)) as connection:
        if not _exists(connection, seq):
            if new.rows:
                connection.execute(insert(kernels), new.rows)
            save_summary(connection, seq, counted)


def is_complete(service: Service, build: Record) -> bool:
    """Whether all was built. A build may still have failed after that, by one of its checks."""
    if build.status == BuildStatus.SUCCEEDED or build.tests or build.benchmarks:
        return True
    with service.database.read() as connection:
        return connection.scalar(select(gate_reports).filter_by(build=build.seq)) is not None


def lock_of(seq: int) -> str:
    return f"kernel report {seq}"


def stored_kernels(connection: Connection, seq: int) -> list[Kernel]:
    documents = select(kernels.c.document).filter_by(build=seq).order_by(kernels.c.number)
    return [Kernel.model_validate_json(document) for document in connection.scalars(documents)]


def stored_summary(connection: Connection, seq: int) -> KernelSummary:
    stored = connection.execute(select(kernel_reports.c.summary).filter_by(build=seq)).scalar_one()
    return KernelSummary.model_validate_json(stored)


def save_summary(connection: Connection, seq: int, summary: KernelSummary) -> None:
    """Counts the spills anew."""
    count = select(func.count()).where(kernels.c.build == seq)
    unknown = count.where(kernels.c.spills == UNKNOWN, kernels.c.registers != UNKNOWN)
    summary.spilling = connection.scalar(count.where(kernels.c.spills > 0)) or 0
    summary.spills_unknown = connection.scalar(unknown) or 0
    upsert(connection, kernel_reports, [{"build": seq, "summary": summary.model_dump_json()}])


def _exists(connection: Connection, seq: int) -> bool:
    return connection.scalar(select(kernel_reports.c.build).filter_by(build=seq)) is not None


def _summary_of(new: NewReport) -> KernelSummary:
    totals: dict[tuple[str, str], ArchTotal] = {}
    for row in new.rows:
        empty = ArchTotal(variant=row["variant"], arch=row["arch"], kernels=0, code_bytes=0)
        total = totals.setdefault((empty.variant, empty.arch), empty)
        total.kernels += 1
        total.code_bytes += row["code_bytes"]
    return KernelSummary(
        kernels=len(new.rows),
        spilling=0,
        spills_unknown=0,
        totals=sorted(totals.values(), key=lambda total: (total.variant, arch_named(total.arch))),
        largest_artifacts=new.largest_artifacts,
        problems=new.problems,
    )


def _key(selection: Selection) -> list[Any]:
    by_name = selection.sort == "name"
    return [kernels.c.number] if by_name else [kernels.c[selection.sort], kernels.c.number]


def _query(build: Record, selection: Selection) -> Select[*tuple[Any, ...]]:
    if selection.sort == "occupancy" and (selection.block_size or selection.dynamic_shared):
        cause = "Kernels can be sorted by occupancy only for their own block sizes."
        raise RefusedError("bad-sort", cause, "Sort by registers, or sort the CSV.")
    query = select(kernels.c.document).filter_by(build=build.seq)
    if selection.variant:
        check_variant(build, selection.variant)
        query = query.filter_by(variant=selection.variant)
    if selection.arch:
        query = query.where(kernels.c.arch.in_([str(a) for a in parse_archs([selection.arch])]))
    if selection.search:
        words = selection.search.lower().replace("\0", "\ufffd")
        query = query.where(kernels.c.words.contains(words, autoescape=True))
    if selection.spilling:
        query = query.where(kernels.c.spills > 0)
    return query.order_by(*(k.desc() if selection.descending else k for k in _key(selection)))


def _shown(document: str, selection: Selection) -> Kernel:
    kernel = Kernel.model_validate_json(document)
    if selection.block_size or selection.dynamic_shared:
        return with_occupancy(kernel, selection.block_size, selection.dynamic_shared)
    return kernel
