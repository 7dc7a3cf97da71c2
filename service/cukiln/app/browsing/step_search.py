"""Finds a build's steps by words, state, variant and arch."""

from dataclasses import dataclass

from cukiln.app import documents
from cukiln.app.builds import views
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.states import StepState
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import steps


@dataclass(frozen=True)
class Filter:
    words: str = ""
    state: StepState | None = None
    variant: str = ""
    arch: str = ""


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
