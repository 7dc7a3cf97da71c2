"""Fills in a request's defaults from its sources and its recipe, or refuses it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cukiln import catalog
from cukiln.app.intake.gathering import Gathering, gaps_in, project_files
from cukiln.app.intake.recipe_choice import FoundRecipe, given_recipe, recipe_among
from cukiln.app.intake.twin_headers import part_twins
from cukiln.core.flags.variants import resolve_flags
from cukiln.core.plan.fetching import plan_fetches
from cukiln.core.plan.next_steps import plan_next_steps
from cukiln.core.plan.recipe_completion import complete
from cukiln.core.plan.steps import Finished, Plan
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.drivers import CURAND, driver_of, driver_packages, uses_clang
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest, Choice, Pending, Request
from cukiln.core.sandbox_versions import NEWEST, VERSIONS
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln.core.toolchains.choice import unresolved_lock
from cukiln.store.blobs import BlobStore


def resolve(
    blobs: BlobStore,
    asked: BuildRequest,
    finished: Finished | None = None,
    untrusted: bool = False,
    reviewed: Recipe | None = None,
) -> Request:
    """As far as the finished fetches allow; the request is `pending` if it needs more of them."""
    gathering = Gathering(blobs, asked, finished or {})
    found = given_recipe(asked)
    tree = gathering.own_tree(found.recipe if found else None)
    if found is None and tree is not None:
        found = recipe_among(blobs, asked, tree, untrusted, reviewed)
    tree = gathering.completed(tree, found.recipe) if found else None
    recipe, others = found.recipe if found else Recipe(), tuple[str, ...]()
    if tree is not None:
        with _naming_gaps(blobs, tree.digest):
            files = project_files(blobs, tree, asked.folder or ".")
            recipe, others, warnings = complete(recipe, asked, files)
        gathering.warnings += (*gaps_in(blobs, tree.digest).warnings(), *warnings)
    choices = _choices(blobs, asked, found, recipe) if found else _choices_so_far(blobs, asked)
    choices["warnings"] = (*gathering.warnings, *choices.get("warnings", ()))
    pending = Pending(asked=gathering.asked, fetches=gathering.fetches, reviewed=reviewed)
    return Request(
        **choices,
        source_name=gathering.name,
        source=blobs.put_tree(Tree()) if tree is None else tree.digest,
        git=gathering.git,
        recipe_name=found.name if found else None,
        recipe=recipe,
        sandbox=recipe.sandbox or NEWEST,
        only=asked.only,
        baseline=asked.baseline,
        no_cache=asked.no_cache,
        draft=asked.draft and not (asked.no_cache or untrusted),
        untrusted=untrusted,
        linker_sees_toolchain=True,
        other_build_systems=others,
        open_choices=tuple(_open_choices(asked, found, others)) if found else (),
        pending=pending if tree is None else None,
    )


def next_plan(blobs: BlobStore, request: Request, finished: Finished) -> Plan:
    if request.pending:
        return plan_fetches(request, request.pending.fetches)
    with _naming_gaps(blobs, request.source):
        plan = plan_next_steps(request, blobs.tree(request.source), finished)
    part_twins(blobs, plan)
    plan.warnings[:0] = request.warnings
    return plan


def _choices(
    blobs: BlobStore, asked: BuildRequest, found: FoundRecipe, recipe: Recipe
) -> dict[str, Any]:
    archs = parse_archs(asked.archs or recipe.archs)
    if not archs and recipe.kernels:
        raise RefusedError(
            "no-arch",
            "Neither the request nor a recipe names a GPU arch.",
            'Add --arch 80,90a (in JSON, "archs"), or set `archs` in cukiln.toml.',
        )
    flags = resolve_flags(asked.flags, recipe.flags, archs)
    listed = (*found.recipe.packages, *flags.packages, *driver_packages(recipe))
    name = asked.toolchain or recipe.toolchain
    toolchain = catalog.find_toolchain(name, archs, listed, found.lock_text)
    for_clang = [CURAND] if uses_clang(recipe) and not found.lock_text else []
    toolchain = toolchain.with_packages([*asked.packages, *for_clang])
    if asked.packages and toolchain.lock.kind != "conda":
        cause = f"--package adds to a conda toolchain, and {toolchain.name} is taken as it is."
        raise RefusedError("bad-package", cause, "Install it there, or choose a conda toolchain.")
    if recipe.with_libraries or asked.with_libraries:
        _require_portable_links(recipe, toolchain)
    return {
        "archs": tuple(map(str, archs)),
        "toolchain_name": toolchain.name,
        "toolchain": blobs.put(toolchain.lock.encode()).digest,
        "unsolved_packages": toolchain.unsolved,
        "variants": flags.variants,
        "warnings": (*found.warnings, *flags.warnings),
    }


def _require_portable_links(recipe: Recipe, toolchain: catalog.FoundToolchain) -> None:
    """Only those make a program look for libraries beside itself."""
    if toolchain.lock.kind != "conda":
        cause = f"--with-libraries is for a conda toolchain, and {toolchain.name} is none."
        raise RefusedError("bad-request", cause, "Leave it out, or choose a conda toolchain.")
    if not VERSIONS[recipe.sandbox or NEWEST].links_portably:
        cause = f"Programs of sandbox {recipe.sandbox} would not find --with-libraries' files."
        raise RefusedError("bad-request", cause, "Leave it out, or take `sandbox` from the recipe.")


def _choices_so_far(blobs: BlobStore, asked: BuildRequest) -> dict[str, Any]:
    """Until the recipe is fetched, only a toolchain that the request names can be judged."""
    archs, name, digest = parse_archs(asked.archs), "", ""
    if asked.toolchain:
        toolchain = catalog.find_toolchain(asked.toolchain, archs, (), None)
        name, digest = toolchain.name, blobs.put(toolchain.lock.encode()).digest
    spelt = tuple(map(str, archs))
    return {"archs": spelt, "toolchain_name": name, "toolchain": digest, "variants": {}}


def _open_choices(asked: BuildRequest, found: FoundRecipe, others: Sequence[str]) -> list[Choice]:
    """`found` holds the recipe as its author wrote it."""
    recipe, toolchain = found.recipe, asked.toolchain or found.recipe.toolchain
    driver = driver_of(recipe)
    lists_packages = "packages" in recipe.model_fields_set
    is_open: dict[Choice, object] = {
        "packages": not (lists_packages or found.lock_text or unresolved_lock(toolchain)),
        "toolchain": not (toolchain or found.lock_text),
        "linkage": not (lists_packages or found.lock_text),
        "paths": not (recipe.paths or unresolved_lock(toolchain)),
        "build-system": others,
        "programs-folder": True,
        "keep": "keep" not in recipe.model_fields_set,
        "empty-folders": not (driver and driver[1].empty_folders),
        "arch-spelling": not (recipe.cmake and recipe.cmake.archs),
        "generator": not (recipe.cmake and "generator" in recipe.cmake.model_fields_set),
    }
    return [choice for choice, value in is_open.items() if value]


@contextmanager
def _naming_gaps(blobs: BlobStore, source: str) -> Iterator[None]:
    """If a refusal is about missing files, adds the likely cause, such as an empty submodule."""
    try:
        yield
    except RefusedError as error:
        for gap in gaps_in(blobs, source).causes_of(error.cause):
            raise RefusedError(gap.code, f"{error.cause} {gap.message}", gap.remedy) from error
        raise
