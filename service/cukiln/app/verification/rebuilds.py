"""The request of a rebuild, and the building of one that came from outside, in a bundle."""

import re

from pydantic import BaseModel, ConfigDict

from cukiln import catalog
from cukiln.app.intake import sources
from cukiln.app.service import Service
from cukiln.app.submission.submit import submit_resolved
from cukiln.core.limits import MAX_TUNED_VARIANTS
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.drivers import with_driver
from cukiln.core.request import Request
from cukiln.core.toolchains.lock import Lock

_FORMAT = Request.model_fields["format"].default
_VARIANT_NAME = re.compile(r"[a-z0-9_][a-z0-9_.+-]{0,199}")


class RebuildRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    request: Request
    """The bundle's request.json."""
    lock: Lock
    """The bundle's toolchain.lock.json."""


def for_rebuild(request: Request) -> Request:
    """The same request, with no cache and no checks.

    Checks change no artifact, and the baseline, GPU or index that they need may be gone.
    """
    recipe = request.recipe.model_copy(update={"gates": None, "tests": {}, "benchmarks": {}})
    if recipe.wheel:
        recipe = with_driver(recipe, "wheel", check=False)
    fixed = {"recipe": recipe, "baseline": None, "open_choices": (), "publish": None}
    return request.model_copy(update=fixed | {"no_cache": True, "draft": False, "tune": False})


def submit(service: Service, asked: RebuildRequest, token: str | None) -> str:
    """Anyone can write such a request, so it is untrusted: never signed, and never cached."""
    request = asked.request
    _check(request, asked.lock)
    sources.stored_tree(service.blobs, request.source)
    found = catalog.FoundToolchain(request.toolchain_name, asked.lock)
    if asked.lock.kind != "conda":
        # A worker must look at its own host or image, and say whether it allows them.
        name = f"image:{asked.lock.origin}" if asked.lock.origin else asked.lock.name
        found = catalog.find_toolchain(name, request.parsed_archs, (), None)
    if asked.lock.kind == "image":
        # An image that came by `docker load` has lost its registry's digest, but not its contents.
        lock = Lock(name=found.lock.name, kind="image", identity=asked.lock.identity)
        found = catalog.FoundToolchain(found.name, lock, found.unsolved)
    here = {
        "toolchain": service.blobs.put(found.lock.encode()).digest,
        "unsolved_packages": found.unsolved,
        "python": service.blobs.put(python.encode()).digest
        if (python := asked.lock.python)
        else "",
        "git": None,
        "untrusted": True,
    }
    return submit_resolved(service, for_rebuild(request).model_copy(update=here), token)


def _check(request: Request, lock: Lock) -> None:
    faults = {
        f"has format {request.format}, and this service reads {_FORMAT}": request.format != _FORMAT,
        "names another toolchain than the lock": request.toolchain != lock.digest,
        "is not fully resolved": request.pending or request.unsolved_packages or request.matrix,
        "is for a wheel, but its lock pins no Python": request.recipe.wheel and not lock.python,
        "has no valid source digest": not re.fullmatch(r"[0-9a-f]{64}", request.source),
        "spells its archs wrongly": tuple(map(str, request.parsed_archs)) != request.archs,
        "has no variant, or too many": not 0 < len(request.variants) <= MAX_TUNED_VARIANTS,
        "misnames a variant": not all(map(_VARIANT_NAME.fullmatch, request.variants)),
        "leaves a flag of its recipe without a value": any(
            request.recipe.flags.keys() - flags.keys() for flags in request.variants.values()
        ),
    }
    for fault, is_found in faults.items():
        if is_found:
            raise RefusedError(
                "bad-request",
                f"The request {fault}.",
                "Send a bundle's request.json and toolchain.lock.json as they are.",
            )
