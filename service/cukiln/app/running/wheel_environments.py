"""The toolchain in which a built wheel is installed, for its import check or for its tests."""

from cukiln.app.builds.resolutions import resolved_by
from cukiln.app.engine.records import Build
from cukiln.core.plan.wheels.resolving import dependencies_step
from cukiln.core.problems import RefusedError


def toolchain_for_import(build: Build, variant: str) -> str:
    """It lacks `test_requires`, which would hide a dependency that the wheel does not declare."""
    return _with_python_of(build, dependencies_step(variant))


def toolchain_for_tests(build: Build, variant: str) -> str:
    with_tests = dependencies_step(variant, with_test_requires=True)
    if with_tests not in build.finished:
        return toolchain_for_import(build, variant)
    try:
        return _with_python_of(build, with_tests)
    except RefusedError as error:
        cause = f"The wheel is built, but its `test_requires` cannot be installed. {error.cause}"
        raise RefusedError(error.code, cause, error.remedy) from error


def _with_python_of(build: Build, step: str) -> str:
    blobs = build.service.blobs
    lock = blobs.toolchain(build.request.toolchain)
    return blobs.put(lock.with_python(resolved_by(blobs, build.finished, step)).encode()).digest
