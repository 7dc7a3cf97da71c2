"""The packages that were added for a project, so that its next build need not fail for them."""

import time

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from cukiln.app.service import Service
from cukiln.core.digest import key_of
from cukiln.core.request import AddedPackage, Request
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.store.database import upsert
from cukiln.store.tables.caches import added_packages

_LIST = TypeAdapter(tuple[AddedPackage, ...])


def remember(service: Service, request: Request) -> None:
    if not request.untrusted:
        row = {
            "project": _project(request),
            "source": request.source,
            "packages": _LIST.dump_json(request.added_packages).decode(),
            "stored_at": time.time(),
        }
        with service.database.write() as connection:
            upsert(connection, added_packages, [row])


def recall(connection: Connection, request: Request, files: ProjectFiles) -> list[AddedPackage]:
    """None of them unless the sources still name each, since two projects may share a name."""
    row = connection.execute(select(added_packages).filter_by(project=_project(request))).first()
    if row is None:
        return []
    known = _LIST.validate_json(row.packages)
    shown = [each for each in known if each.shown_in]
    is_same = shown and all(each.name in files.text(each.shown_in or "") for each in shown)
    return list(known) if is_same or row.source == request.source else []


def _project(request: Request) -> str:
    recipe = request.recipe.model_dump(mode="json", exclude_defaults=True)
    return key_of(request.source_name, request.toolchain_name, recipe, request.variants)
