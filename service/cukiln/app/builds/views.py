"""Reads builds, steps and artifacts as the documents that users see."""

import json
import re
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Select, select

from cukiln.app import documents
from cukiln.app.builds import matrices, progress
from cukiln.app.documents import Page
from cukiln.app.engine import fleet
from cukiln.app.engine.records import decode_problems
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import LeftOut, Step
from cukiln.core.problems import NotFoundError
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import Request
from cukiln.core.states import NO_RUN, BuildStatus, StepState
from cukiln.core.toolchains.choice import HOST
from cukiln.protocol.messages import Activity
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts, builds, runs, steps
from cukiln.store.tables.kernels import inspections

LISTED = select(builds).where(builds.c.seq.not_in(select(inspections.c.build)))
"""All builds but those that the service started for itself."""
_SAMPLE_SOURCES = 5


def find_build(service: Service, id_or_prefix: str) -> Record:
    found: list[Record] = []
    if re.fullmatch(r"[a-z0-9]{3,32}", id_or_prefix):
        with service.database.read() as connection:
            starts = builds.c.id.between(id_or_prefix, id_or_prefix + "z" * 32)
            found += connection.execute(select(builds).where(starts).limit(2))
    if len(found) != 1:
        raise NotFoundError(
            "unknown-build",
            f"{'More than one' if found else 'No'} build has the id {id_or_prefix[:100]!r}.",
            "`cukiln list` shows the builds.",
        )
    return found[0]


def lock_against_collection(connection: Connection, build: Record) -> None:
    """Garbage collection cannot remove the build until this write transaction ends."""
    if not connection.scalar(select(builds.c.id).filter_by(seq=build.seq).with_for_update()):
        cause = f"Build {build.id} has just been removed by garbage collection."
        raise NotFoundError("unknown-build", cause)


def request_fields(request: Request) -> dict[str, Any]:
    git = request.git.model_dump(include={"url", "ref", "commit"}) if request.git else {}
    digest = None if request.pending else request.source
    toolchain = documents.ToolchainName(
        name=request.toolchain_name, digest=request.toolchain, pinned=request.toolchain_name != HOST
    )
    return {
        "source": documents.Source(name=request.source_name, digest=digest, **git),
        "recipe": request.recipe_name,
        "build_system": driver[0] if (driver := driver_of(request.recipe)) else None,
        "other_build_systems": request.other_build_systems,
        "added_packages": [each.package for each in request.added_packages],
        "archs": request.archs,
        "toolchain": toolchain if request.toolchain else None,
        "sandbox": request.sandbox,
        "variants": request.variants,
        "only": request.only,
        "wheel": _wheel(request),
        "publish": request.publish,
        "combinations": [each.label for each in request.matrix.combinations]
        if request.matrix
        else [],
    }


def _wheel(request: Request) -> documents.Wheel | None:
    if not (table := request.recipe.wheel) or request.pending:
        return None
    torch = next(iter(table.torch), None) if request.torch is None else request.torch
    return documents.Wheel(
        python=table.python[0], torch=torch or None, requires=list(table.requires)
    )


def summarise_left_out(cells: Iterable[LeftOut]) -> list[documents.LeftOut]:
    groups: dict[tuple[str, str], list[str]] = {}
    for kernels, arch, source in sorted(cells):
        groups.setdefault((kernels, arch), []).append(source)
    return [
        documents.LeftOut(
            kernels=kernels, arch=arch, count=len(paths), sources=paths[:_SAMPLE_SOURCES]
        )
        for (kernels, arch), paths in groups.items()
    ]


def show_build(service: Service, seq: int, base_url: str) -> documents.Build:
    with service.database.read() as connection:
        row = connection.execute(select(builds).where(builds.c.seq == seq)).one()
        return build_document(connection, row, base_url)


def list_builds(
    service: Service, paging: Paging, base_url: str, status: BuildStatus | None = None
) -> Page[documents.Build]:
    query = LISTED.where(builds.c.status == status) if status else LISTED
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, builds.c.seq, descending=True)
        return Page(items=[build_document(connection, row, base_url) for row in rows], next=cursor)


def build_document(connection: Connection, row: Record, base_url: str) -> documents.Build:
    request = Request.model_validate_json(row.request)
    activity, seconds_left, drivers = None, None, progress.Drivers()
    if not BuildStatus(row.status).is_final:
        slots = sum(worker.jobs for worker in fleet.live_rows(connection))
        activity = _activity(connection, row.seq, slots)
        if driver_of(request.recipe):
            drivers = progress.read_drivers(connection, row.seq)
        seconds_left = progress.seconds_left(row, drivers, slots)
    document = documents.Build(
        **request_fields(request),
        id=row.id,
        url=f"{base_url}/builds/{row.id}",
        status=row.status,
        refused=row.refused,
        compiles=documents.Compiles(
            total=row.compiles_total, done=row.compiles_done, reused=row.compiles_reused
        ),
        host_compiles=progress.host_compiles(row, drivers),
        built_archs=json.loads(row.built_archs or "null"),
        plain_steps=row.plain_steps,
        draft=row.likenesses > 0,
        likenesses=row.likenesses,
        tests=json.loads(row.tests or "{}"),
        benchmarks=json.loads(row.benchmarks or "{}"),
        left_out=json.loads(row.left_out),
        problems=decode_problems(row.errors) + decode_problems(row.warnings),
        activity=activity,
        tool_count=progress.tool_count(drivers),
        seconds_left=seconds_left,
        verification=json.loads(row.verification or "null"),
        created_at=row.created_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
        matrix=row.matrix and connection.scalar(select(builds.c.id).filter_by(seq=row.matrix)),
        label=row.label,
    )
    if not request.matrix:
        return document
    parts = [
        build_document(connection, each, base_url) for each in matrices.members(connection, row.seq)
    ]
    return matrices.summed(document, parts)


def _activity(connection: Connection, seq: int, slots: int) -> Activity | None:
    if not slots:
        return Activity(text="Waiting for a worker")
    reported = connection.scalars(
        select(runs.c.activity)
        .join(steps, steps.c.run == runs.c.id)
        .where(
            steps.c.build == seq, steps.c.state == StepState.RUNNING, runs.c.activity.is_not(None)
        )
    )
    activities = map(Activity.model_validate_json, reported)
    return max(activities, key=lambda activity: activity.done, default=None)


def steps_with_runs(seq: int) -> Select[*tuple[Any, ...]]:
    of_run = (
        runs.c.worker,
        runs.c.executor,
        runs.c.started_at,
        runs.c.finished_at,
        runs.c.live_log,
    )
    return (
        select(steps, *of_run).outerjoin(runs, runs.c.id == steps.c.run).where(steps.c.build == seq)
    )


def find_step(service: Service, seq: int, name: str) -> Record:
    with service.database.read() as connection:
        if row := connection.execute(steps_with_runs(seq).where(steps.c.name == name)).first():
            return row
        build_id = connection.scalar(select(builds.c.id).filter_by(seq=seq))
    cause = f"This build has no step {name[:300]!r}."
    raise NotFoundError("unknown-step", cause, f"`cukiln show {build_id}` lists the steps.")


def steps_run_since(service: Service, seq: int, settled: int) -> list[tuple[int, documents.Step]]:
    """The steps that ended on a worker after that place in the order, each with its own."""
    in_its_parent = steps.c.parent.is_not(None) & steps.c.reuse.is_(None)
    ran = steps.c.run.is_not(None) | in_its_parent
    query = steps_with_runs(seq).where(steps.c.settled > settled, ran)
    with service.database.read() as connection:
        rows = connection.execute(
            query.where(steps.c.result.is_not(None)).order_by(steps.c.settled)
        )
        return [(row.settled, step_document(row)) for row in rows]


def step_document(row: Record) -> documents.Step:
    step = Step.model_validate_json(row.spec)
    result = Result.model_validate_json(row.result) if row.result else None
    return documents.Step(
        name=step.name,
        kind=step.action.kind,
        variant=step.variant,
        source=step.source,
        archs=list(step.archs),
        state=row.state,
        command=list(step.action.argv),
        folder=step.action.folder,
        environment=step.action.environment,
        reuse=row.reuse,
        why=row.why,
        plain=result.plain if result else None,
        shortcuts=list(result.shortcuts) if result and row.reuse not in NO_RUN else [],
        on_likeness=bool(result and result.likenesses),
        replay_fault=result.replay_fault if result else None,
        exit_status=result.exit_status if result else None,
        seconds=result.seconds if result else None,
        peak_memory=result.peak_memory if result else None,
        worker=row.worker,
        executor=row.executor,
        started_at=row.started_at,
        finished_at=row.finished_at,
    )


def list_artifacts(service: Service, seq: int, paging: Paging) -> Page[documents.Artifact]:
    with service.database.read() as connection:
        rows, cursor = paging.fetch(
            connection, select(artifacts).filter_by(build=seq), artifacts.c.path
        )
    return Page(
        items=[documents.Artifact.model_validate(row._asdict()) for row in rows], next=cursor
    )


def artifact_digests(service: Service, seq: int) -> set[str]:
    with service.database.read() as connection:
        return set(connection.scalars(select(artifacts.c.sha256).filter_by(build=seq)))


def find_artifact(service: Service, seq: int, path: str) -> documents.Artifact:
    with service.database.read() as connection:
        row = connection.execute(select(artifacts).filter_by(build=seq, path=path)).first()
    if row is None:
        raise NotFoundError(
            "unknown-artifact",
            f"This build has no artifact {path[:300]!r}.",
            "GET its /artifacts for the paths.",
        )
    return documents.Artifact.model_validate(row._asdict())
