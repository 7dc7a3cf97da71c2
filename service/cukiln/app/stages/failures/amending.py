"""Starts a failed build again, with a change to something that its request left open.

A build that lacks cuBLAS, for example, gets that package and runs again under the same id. The
stored request then holds the change, so a rebuild needs no second try.
"""

from collections.abc import Collection, Sequence

from cukiln.app.caches import added_packages
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change
from cukiln.app.intake.toolchain_changes import (
    PACKAGE_ADDED,
    with_added_packages,
    with_known_packages,
    with_toolchain,
)
from cukiln.core.diagnosis.evidence import Amendment
from cukiln.core.diagnosis.mends import mended
from cukiln.core.recipe.drivers import driver_packages
from cukiln.core.request import Request
from cukiln.core.states import StepRole


def amended(
    build: Build, amendments: Sequence[Amendment], failed: Collection[StepRole]
) -> Change | None:
    """None if the failures stand."""
    blobs, request = build.service.blobs, build.request
    needed = [each for each in request.added_packages if not each.is_guess]
    if StepRole.TOOLCHAIN in failed and len(needed) < len(request.added_packages):
        # One of the packages that the sources merely showed may not exist for this CUDA.
        changed = with_added_packages(blobs, request, needed)
        return _restart(build, changed.model_copy(update={"adds_guesses": False}), remembers=True)
    possible = [each for each in amendments if each.choice in request.open_choices]
    for amendment in possible:
        if amendment.choice != "packages":
            changed = mended(request, amendment)
            name = amendment.value if amendment.choice == "toolchain" else request.toolchain_name
            changed = with_toolchain(blobs, changed, name, driver_packages(changed.recipe))
            return _restart(build, with_known_packages(build.service, changed), remembers=False)
    packages = {each.package: each for each in request.added_packages}
    for each in (package for amendment in possible for package in amendment.packages):
        if each.package not in packages and (request.adds_guesses or not each.is_guess):
            packages[each.package] = each
    if len(packages) == len(request.added_packages):
        return None
    changed = with_added_packages(blobs, request, list(packages.values()))
    return _restart(build, changed, remembers=True)


def _restart(build: Build, request: Request, *, remembers: bool) -> Change:
    if remembers:
        added_packages.remember(build.service, request)
    return Change(request=request, restart_keeping=[StepRole.SOURCE], withdrawn=[PACKAGE_ADDED])
