"""Finds, names and counts a build's artifacts."""

from sqlalchemy import func, select

from cukiln.app import documents
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.store.database import Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import artifacts, steps


def search(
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


def download_name(service: Service, build: Record, path: str) -> str:
    """Its file name, after the folders and the matrix's label that tell it from its namesakes."""
    *folders, name = path.split("/")
    if name.endswith(".whl"):
        # pip reads a wheel's name.
        return name
    is_namesake = artifacts.c.path.endswith(f"/{name}", autoescape=True)
    with service.database.read() as connection:
        namesakes = select(artifacts.c.path).filter_by(build=build.seq).where(is_namesake)
        shared = set(folders).intersection(*(p.split("/") for p in connection.scalars(namesakes)))
    distinguishing = [each for each in folders if each not in shared]
    return "-".join(filter(None, [build.label, *distinguishing, name]))


def totals(service: Service, seq: int) -> tuple[int, int]:
    """How many, and their bytes."""
    query = select(func.count(), func.sum(artifacts.c.size)).where(artifacts.c.build == seq)
    with service.database.read() as connection:
        count, size = connection.execute(query).one()
    return count, int(size or 0)
