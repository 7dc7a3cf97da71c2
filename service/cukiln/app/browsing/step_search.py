"""Finds a build's steps and artifacts, and lays the steps that ran out in time."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import func, select

from cukiln.app import documents
from cukiln.app.builds import views
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.problems import NotFoundError
from cukiln.core.states import StepState
from cukiln.store.database import Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import artifacts, runs, steps

MOST_BARS = 1000


@dataclass(frozen=True)
class Filter:
    words: str = ""
    state: StepState | None = None
    variant: str = ""
    arch: str = ""


class Bar(NamedTuple):
    step: str
    state: str
    start: float
    """Seconds since the build was created."""
    seconds: float


@dataclass(frozen=True)
class Timeline:
    seconds: float
    lanes: dict[str, list[list[Bar]]]
    """For each worker, rows of bars that do not overlap."""
    is_cut: bool


def search(service: Service, seq: int, wanted: Filter, paging: Paging) -> Page[documents.Step]:
    query = views.steps_with_runs(seq)
    with service.database.read() as connection:
        spec = as_json(connection, steps.c.spec)
        if wanted.words:
            query = query.where(steps.c.name.icontains(wanted.words, autoescape=True))
        if wanted.state:
            query = query.where(steps.c.state == wanted.state)
        if wanted.variant:
            query = query.where(spec["variant"].as_string() == wanted.variant)
        if wanted.arch:
            quoted = f'"{wanted.arch}"'
            query = query.where(spec["archs"].as_string().contains(quoted, autoescape=True))
        rows, cursor = paging.fetch(connection, query, steps.c.name)
    return Page(items=[views.step_document(row) for row in rows], next=cursor)


def find(service: Service, seq: int, name: str) -> Record:
    with service.database.read() as connection:
        row = connection.execute(views.steps_with_runs(seq).where(steps.c.name == name)).first()
    if row is None:
        cause = f"This build has no step {name[:300]!r}."
        raise NotFoundError("unknown-step", cause, "Its Steps tab lists them.")
    return row


def search_artifacts(
    service: Service, seq: int, words: str, paging: Paging
) -> tuple[list[tuple[documents.Artifact, list[str]]], str | None]:
    """Each with the archs of the step that made it, and then the next cursor."""
    its_step = (steps.c.build == artifacts.c.build) & (steps.c.name == artifacts.c.step)
    with service.database.read() as connection:
        archs = as_json(connection, steps.c.spec)["archs"].label("archs")
        query = select(artifacts, archs).outerjoin(steps, its_step).where(artifacts.c.build == seq)
        if words:
            query = query.where(artifacts.c.path.icontains(words, autoescape=True))
        rows, cursor = paging.fetch(connection, query, artifacts.c.path)
    return [(documents.Artifact.model_validate(r._asdict()), r.archs or []) for r in rows], cursor


def artifact_totals(service: Service, seq: int) -> tuple[int, int]:
    """How many, and their bytes."""
    totals = select(func.count(), func.sum(artifacts.c.size)).where(artifacts.c.build == seq)
    with service.database.read() as connection:
        count, size = connection.execute(totals).one()
    return count, int(size or 0)


def timeline(service: Service, build: Record) -> Timeline:
    """Of a large build, only the longest steps."""
    end = build.finished_at or time.time()
    finish = func.coalesce(runs.c.finished_at, end)
    query = (
        select(steps.c.name, steps.c.state, runs.c.worker, runs.c.started_at, finish.label("end"))
        .join(runs, runs.c.id == steps.c.run)
        .where(steps.c.build == build.seq, runs.c.worker.is_not(None), runs.c.started_at < end)
        .order_by((finish - runs.c.started_at).desc())
    )
    with service.database.read() as connection:
        rows = connection.execute(query.limit(MOST_BARS + 1)).all()
    workers: dict[str, list[list[Bar]]] = {}
    for row in sorted(rows[:MOST_BARS], key=lambda row: (row.worker, row.started_at)):
        # A run that was shared may have begun before this build, or ended after it.
        start = max(row.started_at, build.created_at)
        bar = Bar(row.name, row.state, start - build.created_at, max(min(row.end, end) - start, 0))
        lanes = workers.setdefault(row.worker, [])
        free = next((it for it in lanes if it[-1].start + it[-1].seconds <= bar.start), None)
        if free is None:
            lanes.append([bar])
        else:
            free.append(bar)
    return Timeline(max(end - build.created_at, 0.001), workers, len(rows) > MOST_BARS)
