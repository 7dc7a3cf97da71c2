"""One kernel through the builds of its project."""

from contextlib import suppress
from dataclasses import dataclass

from cukiln.app.builds.projects import commit_of, project_history
from cukiln.app.kernels import report
from cukiln.app.service import Service
from cukiln.core.kernels.compare import pair_kernels
from cukiln.core.kernels.rows import Kernel
from cukiln.core.request import Request
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Record

MOST_BUILDS = 20


@dataclass(frozen=True)
class Sighting:
    build: str
    created_at: float
    commit: str | None
    kernel: Kernel


def history(service: Service, build: Record, kernel: Kernel) -> list[Sighting]:
    """Oldest first, for the same arch and variant."""
    # Symbols in an anonymous namespace change with the file, but the bare name stays.
    words = kernel.name.replace("(anonymous namespace)", "").partition("(")[0].partition("<")[0]
    bare_name = words.rpartition("::")[2]
    selection = report.Selection(variant=kernel.variant, arch=kernel.arch, search=bare_name)
    found = []
    for each in project_history(service, build, MOST_BUILDS):
        request = Request.model_validate_json(each.request)
        if kernel.variant not in request.variants or kernel.arch not in (
            request.archs or [kernel.arch]
        ):
            continue
        with suppress(BlobLostError):
            pairs = pair_kernels(report.all_kernels(service, each, selection), [kernel])
            commit = commit_of(each)
            found += [
                Sighting(each.id, each.created_at, commit, old) for old, new in pairs if old and new
            ]
    return found
