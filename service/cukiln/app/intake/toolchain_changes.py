"""Changes a resolved request's bundled toolchain, or the packages that are added to it."""

from collections.abc import Iterable, Sequence

from cukiln import catalog
from cukiln.app.caches import added_packages
from cukiln.app.intake.gathering import files_of
from cukiln.app.intake.python_choice import with_python_in_lock
from cukiln.app.service import Service
from cukiln.core.problems import Problem
from cukiln.core.request import AddedPackage, Request
from cukiln.core.toolchains.lock import PythonEnvironment
from cukiln.core.wheels.pinning import require_same_major, suiting, torchs_cuda
from cukiln.store.blobs import BlobStore

PACKAGE_ADDED = "package-added"


def with_toolchain(
    blobs: BlobStore, request: Request, name: str, more: Iterable[str] = ()
) -> Request:
    packages = _packages_of(blobs, request)
    if name == request.toolchain_name and packages >= set(more):
        return request
    return _with_packages(blobs, request, name, {*packages, *more})


def with_environment(blobs: BlobStore, request: Request, environment: PythonEnvironment) -> Request:
    """With this Python environment, and a toolchain that suits its torch."""
    request = request.model_copy(update={"python": ""})
    if (cuda := torchs_cuda(environment)) and request.toolchain_follows_torch:
        whose = f"torch {environment.version_of('torch')}"
        request = with_toolchain(blobs, request, suiting(cuda, catalog.toolchains(), whose))
        # From now on only another torch may change it.
        choices = request.open_choices
        still_open = tuple("torchs-toolchain" if each == "toolchain" else each for each in choices)
        request = request.model_copy(update={"open_choices": still_open})
    require_same_major(environment, blobs.toolchain(request.toolchain))
    torch = str(environment.version_of("torch") or "")
    pinned = {"python": blobs.put(environment.encode()).digest, "torch": torch}
    return with_python_in_lock(blobs, request.model_copy(update=pinned))


def with_added_packages(
    blobs: BlobStore, request: Request, added: Sequence[AddedPackage]
) -> Request:
    """`added` replaces those that the request had."""
    own = _packages_of(blobs, request) - {each.package for each in request.added_packages}
    added = sorted((each for each in added if each.package not in own), key=lambda a: a.package)
    warnings = [each for each in request.warnings if each.code != PACKAGE_ADDED]
    changes = {"added_packages": tuple(added), "warnings": (*warnings, *_warning(added))}
    packages = own | {each.package for each in added}
    return _with_packages(
        blobs, request.model_copy(update=changes), request.toolchain_name, packages
    )


def with_known_packages(service: Service, request: Request) -> Request:
    """With the packages that an earlier build of the project had to add."""
    may_add = "packages" in request.open_choices and not (request.pending or request.no_cache)
    if not may_add or request.added_packages:
        return request
    with service.database.read() as connection:
        known = added_packages.recall(connection, request, files_of(service.blobs, request))
    return with_added_packages(service.blobs, request, known) if known else request


def _packages_of(blobs: BlobStore, request: Request) -> set[str]:
    lock = blobs.toolchain(request.toolchain)
    return {*lock.extras, *request.unsolved_packages}


def _with_packages(blobs: BlobStore, request: Request, name: str, packages: set[str]) -> Request:
    """Starts again from the bundled lock, so the result equals that of a recipe that lists them."""
    found = catalog.find_toolchain(name, request.parsed_archs, sorted(packages), None)
    changes = {
        "toolchain_name": found.name,
        "toolchain": blobs.put(found.lock.encode()).digest,
        "unsolved_packages": found.unsolved,
    }
    return with_python_in_lock(blobs, request.model_copy(update=changes))


def _warning(added: Sequence[AddedPackage]) -> list[Problem]:
    reasons = [
        f"{each.package} (for {each.name}{f' in {each.shown_in}' if each.shown_in else ''})"
        for each in added
    ]
    remedy = "`cukiln init` writes them into a recipe, and `cukiln toolchain lock` then pins them."
    message = f"Added to the toolchain: {', '.join(reasons)}."
    return [Problem("warning", PACKAGE_ADDED, message, remedy)] if added else []
