"""Puts a wheel's pinned Python environment into its request and into its toolchain's lock."""

from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import with_driver
from cukiln.core.request import Request
from cukiln.core.toolchains.lock import Lock, PythonEnvironment
from cukiln.core.wheels.pinning import require_same_major, torchs_cuda
from cukiln.store.blobs import BlobStore

_ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
_USUAL_ARCHS = ("7.5", "8.0", "8.6", "9.0")
_FROM_CUDA_12_8 = ("10.0", "12.0")


def with_python_in_lock(blobs: BlobStore, request: Request) -> Request:
    """For whenever the lock has changed. It waits for a solve, which all Pythons then share."""
    if not request.python or request.unsolved_packages:
        return request
    environment = PythonEnvironment.model_validate_json(blobs.get(request.python))
    lock = blobs.toolchain(request.toolchain).with_python(environment)
    require_same_major(environment, lock)
    request = request.model_copy(update={"toolchain": blobs.put(lock.encode()).digest})
    return _with_archs_for_torch(request, environment, lock)


def _with_archs_for_torch(request: Request, environment: PythonEnvironment, lock: Lock) -> Request:
    """With no list, torch would ask the GPUs for theirs, and a build sees none."""
    table, cuda = request.recipe.wheel, torchs_cuda(environment)
    if not (table and cuda) or request.archs or _ARCH_LIST in {*table.env, *table.variables}:
        return request
    usual = (*_USUAL_ARCHS, *(_FROM_CUDA_12_8 if cuda >= (12, 8) else ()))
    archs = ";".join(each for each in usual if f"sm_{each.replace('.', '')}" in lock.archs) + "+PTX"
    recipe = with_driver(request.recipe, "wheel", env=table.env | {_ARCH_LIST: archs})
    message = f"No arch is named. Unless the project has a list of its own, it builds {archs}."
    remedy = "Each arch adds build time. Name yours with --arch, or give --like PYTHON."
    warnings = (*request.warnings, Problem("warning", "default-archs-used", message, remedy))
    return request.model_copy(update={"recipe": recipe, "warnings": warnings})
