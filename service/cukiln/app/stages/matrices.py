"""Starts the builds of a matrix, waits for them, and ends as they do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import select

from cukiln.app.builds.matrices import members, torch_series
from cukiln.app.builds.resolutions import resolved_by
from cukiln.app.engine.advance import cancel
from cukiln.app.engine.changes import NewBuild
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, decode_problems
from cukiln.app.engine.stage import WAIT, Change, Conclusion, Stage
from cukiln.app.intake.resolve import members_of
from cukiln.app.intake.toolchain_changes import with_environment, with_known_packages
from cukiln.app.service import Service
from cukiln.core import matrix
from cukiln.core.plan.steps import Plan
from cukiln.core.plan.wheels.resolving import BUILD_STEP, build_query, needs_resolving, plan_resolve
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.request import Combination, Request
from cukiln.core.states import ACTIVE, BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds

_whole = builds.alias("whole")
_ORPHANS = (
    select(builds.c.seq)
    .join(_whole, _whole.c.seq == builds.c.matrix)
    .where(builds.c.status.in_(ACTIVE), _whole.c.status.not_in(ACTIVE))
)


class Matrices(Stage):
    def next_steps(self, build: Build) -> Change | None:
        request = build.request
        if request.follows and not build.planned:
            with build.service.database.read() as connection:
                status = connection.scalar(select(builds.c.status).filter_by(id=request.follows))
            return WAIT if status in ACTIVE else None
        if request.matrix is None:
            return None
        if started := _members(build):
            return WAIT if any(each.status in ACTIVE for each in started) else None
        blobs = build.service.blobs
        requests, skips = members_of(blobs, request.matrix, build.finished, request.untrusted)
        plan = Plan()
        for combination, each in requests.items():
            if needs_resolving(each):
                plan_resolve(plan, _step_of(combination), build_query(each))
        if not plan.steps.keys() <= build.steps.keys():
            return Change(plan, problems=skips)
        return _starting(build, _pinned(build, requests, skips), skips)

    def conclude(self, build: Build) -> Conclusion | None:
        if build.request.matrix is None:
            return None
        every = _members(build)
        bad = [each for each in every if each.status != BuildStatus.SUCCEEDED]
        is_service_fault = all(each.status == BuildStatus.ERROR for each in bad)

        def write(ledger: Ledger) -> None:
            ledger.state.likenesses = sum(each.likenesses for each in every)
            ledger.store(refused=bool(bad) and all(each.refused for each in bad))

        return Conclusion(
            problems=list(map(_failure, bad)),
            write=write,
            failure=BuildStatus.ERROR if is_service_fault else BuildStatus.FAILED,
            stops_checks=True,
        )

    def sweep(self, service: Service) -> None:
        """Cancels the builds of a matrix that was cancelled."""
        with service.database.read() as connection:
            orphans = connection.scalars(_ORPHANS).all()
        for seq in orphans:
            cancel(service, seq)


def _members(build: Build) -> Sequence[Record]:
    with build.service.database.read() as connection:
        return members(connection, build.seq)


def _step_of(combination: Combination) -> str:
    return f"{combination.label}/{BUILD_STEP}"


def _pinned(
    build: Build, requests: Mapping[Combination, Request], skips: list[Problem]
) -> dict[Combination, Request]:
    """The requests whose Python environment resolved, without repeats. The rest go to `skips`."""
    blobs, pinned, seen = build.service.blobs, {}, dict[object, Combination]()
    for combination, request in requests.items():
        try:
            if needs_resolving(request):
                environment = resolved_by(blobs, build.finished, _step_of(combination))
                request = with_environment(blobs, request, environment)
        except RefusedError as error:
            skips.append(matrix.skipped(combination, error))
            continue
        versions = (request.toolchain_name, combination.python, torch_series(request))
        first = seen.setdefault(versions, combination)
        if first == combination:
            pinned[combination] = with_known_packages(build.service, request)
        else:
            skips.append(matrix.repeated(combination, first))
    if not pinned:
        raise matrix.nothing_left(skips)
    return pinned


def _starting(
    build: Build, requests: Mapping[Combination, Request], skips: Sequence[Problem]
) -> Change:
    with build.service.database.read() as connection:
        token = connection.scalar(select(builds.c.token).filter_by(seq=build.seq))
    new, leaders = {}, dict[object, str]()
    for combination, request in requests.items():
        # Builds that differ only in their Python make the same CUDA compiles. One goes first.
        kind = (request.toolchain_name, request.torch)
        baseline = _baseline_for(build, request)
        own = {"publish": None, "baseline": baseline, "follows": leaders.get(kind)}
        new[combination.label] = NewBuild(
            build.service.blobs, request.model_copy(update=own), Change()
        )
        leaders.setdefault(kind, new[combination.label].id)

    def write(ledger: Ledger) -> None:
        for label, each in new.items():
            each.insert(ledger.connection, {"token": token, "matrix": build.seq, "label": label})
        ledger.mark_running(build.created_at)

    return Change(problems=skips, write=write)


def _baseline_for(build: Build, request: Request) -> str | None:
    """A single baseline serves only its own toolchain. The gates pick among a matrix's builds."""
    with build.service.database.read() as connection:
        stored = connection.scalar(select(builds.c.request).filter_by(id=request.baseline))
    base = Request.model_validate_json(stored) if stored else None
    is_fit = base and (base.matrix or base.toolchain_name == request.toolchain_name)
    return request.baseline if is_fit else None


def _failure(member: Record) -> Problem:
    name = f"{member.label} (build {member.id})"
    if not (errors := decode_problems(member.errors)):
        return Problem("error", "build-cancelled", f"{name} was cancelled.", "Build it again.")
    remedy = f"{errors[0].remedy} `cukiln logs {member.id}` has the whole log.".lstrip()
    return replace(errors[0], message=f"{name}: {errors[0].message}", remedy=remedy, step=None)
