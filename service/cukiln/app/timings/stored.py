"""Serves what a build's benchmarks measured, and one kernel's time through a project's builds."""

from collections.abc import Mapping

from sqlalchemy import select

from cukiln.app.builds.matrices import refuse_matrix
from cukiln.app.builds.projects import commit_of, project_history
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.timings.documents import BenchmarkReport, PastTiming, Time, Timing
from cukiln.core.digest import key_of
from cukiln.core.problems import NotFoundError
from cukiln.core.request import Request
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.timings import benchmark_reports, timings

MOST_BUILDS = 100


def series_of(timing: Timing, time: Time | None = None) -> str:
    """Equal for the times of several builds that may stand in one chart."""
    kernel = time or timing
    return key_of(timing.benchmark, timing.variant, timing.gpu, kernel.name, kernel.shape)[:32]


def show(service: Service, build: Record) -> BenchmarkReport:
    refuse_matrix(build, "benchmarks")
    with service.database.read() as connection:
        stored = connection.scalar(select(benchmark_reports.c.summary).filter_by(build=build.seq))
    return BenchmarkReport.model_validate_json(stored or "{}")


def list_timings(service: Service, build: Record, paging: Paging, search: str = "") -> Page[Timing]:
    refuse_matrix(build, "benchmarks")
    query = select(timings).filter_by(build=build.seq)
    for word in search.lower().replace("\0", "\ufffd").split()[:10]:
        query = query.where(timings.c.words.contains(word, autoescape=True))
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, timings.c.number)
    return Page(items=[Timing.model_validate_json(row.document) for row in rows], next=cursor)


def find_timing(service: Service, build: Record, number: int) -> Timing:
    with service.database.read() as connection:
        wanted = select(timings.c.document).filter_by(build=build.seq, number=number)
        document = connection.scalar(wanted) if 0 < number < 2**31 else None
    if document is None:
        cause = f"Build {build.id} has no timing number {number}."
        raise NotFoundError("unknown-timing", cause, f"`cukiln timings {build.id}` lists them.")
    return Timing.model_validate_json(document)


def history(service: Service, build: Record, number: int) -> list[PastTiming]:
    """The oldest first. It follows a kernel that was retuned or renamed back to its old self."""
    series, found = {series_of(find_timing(service, build, number))}, []
    earlier = project_history(service, build, MOST_BUILDS, builds.c.benchmarks.is_not(None))
    with service.database.read() as connection:
        for each in reversed(earlier):
            alike = select(timings.c.document).filter_by(build=each.seq).order_by(timings.c.number)
            if not (document := connection.scalar(alike.where(timings.c.series.in_(series)))):
                continue
            timing, commit = Timing.model_validate_json(document), commit_of(each)
            found.append(
                PastTiming(build=each.id, created_at=each.created_at, commit=commit, timing=timing)
            )
            if timing.against and timing.against.build != each.id:
                series = {series_of(timing), series_of(timing, timing.against)}
    return _without_repeats(found[::-1], {each.id: _state_of(each) for each in earlier})


def _without_repeats(points: list[PastTiming], states: Mapping[str, object]) -> list[PastTiming]:
    """An old commit that was measured again must not pass for the project's newest state."""
    firsts = {states[each.build]: each.build for each in reversed(points)}
    return [p for p in points if p is points[-1] or firsts[states[p.build]] == p.build]


def _state_of(build: Record) -> object:
    request = Request.model_validate_json(build.request)
    return request.source, request.toolchain, commit_of(build), request.recipe.model_dump_json()
