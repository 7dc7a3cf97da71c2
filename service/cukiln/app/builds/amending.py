"""Starts a failed build again, with a change to something that its request left open.

A build that lacks cuBLAS, for example, gets that package and runs again under the same id. The
stored request then holds the change, so a rebuild needs no second try.
"""

from collections.abc import Sequence

from sqlalchemy import delete, select

from cukiln.app.builds.ledger import Ledger, decode_problems, encode_problems
from cukiln.app.caches import added_packages
from cukiln.app.intake.toolchain_changes import with_added_packages, with_toolchain
from cukiln.core.diagnosis.evidence import Amendment
from cukiln.core.plan.fetching import FETCH_KIND
from cukiln.core.plan.next_steps import SOLVE_STEP
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import driver_of, driver_packages, with_driver
from cukiln.core.request import Request
from cukiln.core.states import OPEN_STEPS
from cukiln.store.blobs import BlobStore
from cukiln.store.database import batches
from cukiln.store.tables.builds import artifacts, cells, needs, steps

_MOST_FOLDERS = 8
_WARNINGS = {
    "toolchain": ("toolchain-changed", "It is built with {}.", "Name another with --toolchain."),
    "build-system": (
        "build-system-changed",
        "It is built with {}.",
        "--build-system skips the try.",
    ),
    "linkage": (
        "linkage-changed",
        "It is built with --set {}, and needs that library where it runs.",
        "Give that option to skip the try.",
    ),
    "paths": (
        "path-mapped",
        "The toolchain's own stands in for it.",
        "[paths] in cukiln.toml says so for good.",
    ),
    "arch-spelling": (
        "arch-respelled",
        "{} is now given as a bare number.",
        'archs = { variable = "CMAKE_CUDA_ARCHITECTURES" } in [cmake] skips the try.',
    ),
    "empty-folders": (
        "folder-added",
        "It now starts with an empty {}/.",
        "`empty_folders` in cukiln.toml skips the try.",
    ),
    "programs-folder": (
        "programs-moved",
        "It is built with --set {}.",
        "Give that option to skip the try.",
    ),
    "generator": (
        "generator-changed",
        "CMake builds it with {}.",
        'generator = "make" in [cmake] of cukiln.toml skips the try.',
    ),
}


def amended(
    blobs: BlobStore,
    ledger: Ledger,
    request: Request,
    amendments: Sequence[Amendment],
    failed: Sequence[str],
) -> Request | None:
    """The request to try next, or None if the failures stand."""
    needed = [each for each in request.added_packages if not each.is_guess]
    if SOLVE_STEP in failed and len(needed) < len(request.added_packages):
        # One of the packages that the sources merely showed may not exist for this CUDA.
        changed = with_added_packages(blobs, request, needed)
        changed = changed.model_copy(update={"adds_guesses": False})
        added_packages.remember(ledger.connection, changed)
        return changed
    possible = [each for each in amendments if each.choice in request.open_choices]
    for amendment in possible:
        if amendment.choice != "packages":
            return _with_choice(blobs, request, amendment)
    packages = {each.package: each for each in request.added_packages}
    for each in (package for amendment in possible for package in amendment.packages):
        if each.package not in packages and (request.adds_guesses or not each.is_guess):
            packages[each.package] = each
    if len(packages) == len(request.added_packages):
        return None
    changed = with_added_packages(blobs, request, list(packages.values()))
    added_packages.remember(ledger.connection, changed)
    return changed


def start_over(ledger: Ledger) -> None:
    """Removes what the failed try left in the build. Its fetched sources stay."""
    connection = ledger.connection
    rows = [
        row
        for row in connection.execute(select(steps).filter_by(build=ledger.seq))
        if Step.model_validate_json(row.spec).action.kind != FETCH_KIND
    ]
    for batch in batches([row.name for row in rows]):
        connection.execute(delete(steps).filter_by(build=ledger.seq).where(steps.c.name.in_(batch)))
    for table in (needs, cells, artifacts):
        connection.execute(delete(table).filter_by(build=ledger.seq))
    ledger.cancel_unwanted(row for row in rows if row.state in OPEN_STEPS)
    warnings = decode_problems(ledger.row["warnings"])
    ledger.row.update(
        # The count of settled steps also orders the log, so it never goes back.
        steps_settled=ledger.row["steps_total"],
        warnings=encode_problems(each for each in warnings if each.code != "package-added"),
        errors="[]",
        **dict.fromkeys(("compiles_total", "compiles_done", "compiles_reused"), 0),
        **dict.fromkeys(("plain_steps", "cost_left"), 0),
    )


def _with_choice(blobs: BlobStore, request: Request, amendment: Amendment) -> Request:
    """No choice is replaced twice, so no two amendments can undo each other."""
    code, outcome, remedy = _WARNINGS[amendment.choice]
    message = f"{amendment.reason} {outcome.format(amendment.value)}"
    changes: dict[str, object] = {
        "open_choices": tuple(each for each in request.open_choices if each != amendment.choice),
        "warnings": (*request.warnings, Problem("warning", code, message, remedy)),
    }
    name = amendment.value if amendment.choice == "toolchain" else request.toolchain_name
    recipe = request.recipe
    if amendment.choice == "generator":
        recipe = with_driver(recipe, "cmake", generator=amendment.value)
    elif amendment.choice in ("linkage", "programs-folder") and (driver := driver_of(recipe)):
        variable, _, value = amendment.value.partition("=")
        recipe = with_driver(recipe, driver[0], variables={variable: value} | driver[1].variables)
    elif amendment.choice == "arch-spelling":
        recipe = with_driver(recipe, "cmake", archs={"variable": amendment.value})
    elif amendment.choice == "empty-folders" and (driver := driver_of(recipe)):
        folders = (*driver[1].empty_folders, amendment.value)
        recipe = with_driver(recipe, driver[0], empty_folders=folders)
        if len(set(folders)) == len(folders) < _MOST_FOLDERS:
            # The next try may get further, and miss another.
            del changes["open_choices"]
    elif amendment.choice == "paths":
        recipe = recipe.model_copy(update={"paths": dict(amendment.paths)})
    elif amendment.choice == "build-system":
        recipe = with_driver(recipe, amendment.value)
        changes["other_build_systems"] = ()
    request = request.model_copy(update=changes | {"recipe": recipe})
    return with_toolchain(blobs, request, name, driver_packages(recipe))
