"""Fills in a request's defaults from its sources and its recipe, or refuses it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cukiln import catalog
from cukiln.app.intake import wheel_choice
from cukiln.app.intake.gathering import Gathering, gaps_in, project_files
from cukiln.app.intake.recipe_choice import FoundRecipe, given_recipe, recipe_among
from cukiln.app.intake.twin_headers import part_twins
from cukiln.core import matrix
from cukiln.core.flags.variants import resolve_flags
from cukiln.core.limits import MAX_TUNED_VARIANTS, MAX_VARIANTS
from cukiln.core.plan.fetching import plan_fetches
from cukiln.core.plan.next_steps import plan_next_steps
from cukiln.core.plan.recipe_completion import complete
from cukiln.core.plan.steps import Finished, Plan
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.conditions import for_variants
from cukiln.core.recipe.drivers import CURAND, driver_of, driver_packages, uses_clang
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest, Choice, Combination, Matrix, Pending, Request
from cukiln.core.sandbox_versions import NEWEST, VERSIONS
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln.core.toolchains.choice import toolchains_in, unresolved_lock
from cukiln.core.tuning import for_tuning
from cukiln.core.wheels.project import PythonProject
from cukiln.store.blobs import BlobStore


def resolve(
    blobs: BlobStore,
    asked: BuildRequest,
    finished: Finished | None = None,
    untrusted: bool = False,
    reviewed: Recipe | None = None,
    default_sandbox: int = NEWEST,
) -> Request:
    """As far as the finished fetches allow; the request is `pending` if it needs more of them."""
    gathering = Gathering(blobs, asked, finished or {})
    found = given_recipe(asked)
    tree = gathering.own_tree(found.recipe if found else None)
    if found is None and tree is not None:
        found = recipe_among(blobs, asked, tree, untrusted, reviewed)
    found = wheel_choice.applied(blobs, asked, found, tree) if found else None
    tree = gathering.completed(tree, found.recipe) if found else None
    recipe, others, backend = found.recipe if found else Recipe(), tuple[str, ...](), ""
    if tree is not None:
        files = project_files(blobs, tree, asked.folder or wheel_choice.folder_of(recipe))
        if len(combinations := matrix.combinations(asked, recipe, files)) > 1:
            whole = Matrix(
                asked=gathering.at_its_commit(), combinations=combinations, reviewed=reviewed
            )
            return _of_matrix(blobs, whole, finished or {}, untrusted)
        assert found
        asked = wheel_choice.with_locked_python(matrix.narrowed(asked, combinations[0]), found)
        with _naming_gaps(blobs, tree.digest):
            recipe, others, warnings = complete(recipe, asked, files)
        gathering.warnings += (*gaps_in(blobs, tree.digest).warnings(), *warnings)
        backend = PythonProject(files).backend if recipe.wheel else ""
    is_one = len(toolchains_in(asked.toolchain or recipe.toolchain)) < 2
    choices = (
        _choices(blobs, asked, found, recipe) if found and is_one else _choices_so_far(blobs, asked)
    )
    choices["warnings"] = (*gathering.warnings, *choices.get("warnings", ()))
    if tree is not None:
        recipe = for_variants(recipe, choices["variants"].values())
        if asked.tune:
            recipe, warnings = for_tuning(recipe, asked, choices["variants"])
            choices["warnings"] += warnings
    pending = Pending(asked=gathering.asked, fetches=gathering.fetches, reviewed=reviewed)
    request = Request(
        **choices,
        source_name=gathering.name,
        source=blobs.put_tree(Tree()) if tree is None else tree.digest,
        git=gathering.git,
        recipe_name=found.name if found else None,
        recipe=recipe,
        sandbox=recipe.sandbox or default_sandbox,
        only=asked.only,
        baseline=asked.baseline,
        no_cache=asked.no_cache,
        draft=asked.draft and not (asked.no_cache or untrusted),
        untrusted=untrusted,
        linker_sees_toolchain=True,
        other_build_systems=others,
        open_choices=tuple(_open_choices(asked, found, others)) if found and is_one else (),
        backend=backend,
        tune=asked.tune,
        publish=None if untrusted else asked.publish,
        pending=pending if tree is None else None,
    )
    if found is None or tree is None:
        return request
    return wheel_choice.with_locked_environment(blobs, request, found)


def members_of(
    blobs: BlobStore, whole: Matrix, finished: Finished, untrusted: bool
) -> tuple[dict[Combination, Request], list[Problem]]:
    """The requests of a matrix's builds, and a warning for each that cannot exist."""
    requests, skips = {}, []
    for combination in whole.combinations:
        asked = matrix.narrowed(whole.asked, combination)
        try:
            requests[combination] = resolve(blobs, asked, finished, untrusted, whole.reviewed)
        except RefusedError as error:
            skips.append(matrix.skipped(combination, error))
    if not requests:
        raise matrix.nothing_left(skips)
    return requests, skips


def _of_matrix(blobs: BlobStore, whole: Matrix, finished: Finished, untrusted: bool) -> Request:
    """It has the sources of its builds, and nothing of its own to build."""
    requests, skips = members_of(blobs, whole, finished, untrusted)
    first = next(iter(requests.values()))
    # A fork's recipe is compared with this one.
    reviewable = Recipe(downloads=first.recipe.downloads, toolchain=first.recipe.toolchain)
    blank = dict.fromkeys(("toolchain", "toolchain_name", "python", "backend"), "")
    blank_lists = dict.fromkeys(("unsolved_packages", "open_choices", "other_build_systems"), ())
    own = {"matrix": whole, "recipe": reviewable, "variants": {}, "warnings": tuple(skips)}
    return first.model_copy(update={"torch": None, **blank, **blank_lists, **own})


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
    most = MAX_TUNED_VARIANTS if asked.tune else MAX_VARIANTS
    flags = resolve_flags(asked.flags, recipe.flags, archs, most)
    listed = (*found.recipe.packages, *flags.packages, *driver_packages(recipe))
    name = asked.toolchain or recipe.toolchain or wheel_choice.suited_toolchain(asked)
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
    named = toolchains_in(asked.toolchain)
    for each in named:
        # A matrix skips a toolchain that lacks an arch.
        toolchain = catalog.find_toolchain(each, archs if len(named) == 1 else (), (), None)
    if len(named) == 1:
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
        "requirements": recipe.wheel,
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
