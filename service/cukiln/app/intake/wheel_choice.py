"""Settles whether a request is for a wheel, before its sources are completed."""

from dataclasses import replace

from cukiln import catalog
from cukiln.app.intake.gathering import project_files
from cukiln.app.intake.recipe_choice import FoundRecipe
from cukiln.app.intake.toolchain_changes import with_environment
from cukiln.core.plan.wheels.resolving import build_query
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import AskedWheel, BuildRequest, Request
from cukiln.core.sources.file_names import LOCK_FILE
from cukiln.core.sources.tree import Tree
from cukiln.core.wheels.completion import for_request
from cukiln.core.wheels.git_version import takes_version_from_git
from cukiln.core.wheels.pinning import cuda_of, suiting, torchs_cuda
from cukiln.core.wheels.project import PythonProject
from cukiln.store.blobs import BlobStore


def applied(
    blobs: BlobStore, asked: BuildRequest, found: FoundRecipe, tree: Tree | None
) -> FoundRecipe:
    """The recipe has a [wheel] afterwards only if a wheel is to be built."""
    recipe, warnings = for_request(found.recipe, asked)
    if asked.publish and not recipe.wheel:
        cause = "Only wheels are published, and this request builds none."
        raise RefusedError("bad-request", cause, 'Use `cukiln wheel`, or add "wheel": {}.')
    if recipe.wheel and tree is not None and asked.source and asked.source.git:
        project = PythonProject(project_files(blobs, tree, asked.folder or folder_of(recipe)))
        if "describe" not in recipe.git.model_fields_set and takes_version_from_git(project.text):
            git = recipe.git.model_copy(update={"describe": True})
            recipe = recipe.model_copy(update={"git": git})
    if found.lock_text and found.recipe.wheel:
        locked = catalog.parse_lock_file(found.lock_text.encode())
        # With no toolchain in it, it leaves the toolchain and its packages open.
        text = found.lock_text if locked.toolchains else None
        found = replace(found, lock_text=text, pythons=tuple(locked.pythons))
    return replace(found, recipe=recipe, warnings=(*found.warnings, *warnings))


def with_locked_python(asked: BuildRequest, found: FoundRecipe) -> BuildRequest:
    """Where no Python is named, the lock file's is meant."""
    if not (found.pythons and found.recipe.wheel):
        return asked
    usual = {"usual_python": found.pythons[0].version}
    return asked.model_copy(
        update={"wheel": (asked.wheel or AskedWheel()).model_copy(update=usual)}
    )


def with_locked_environment(blobs: BlobStore, request: Request, found: FoundRecipe) -> Request:
    if not (found.pythons and request.recipe.wheel):
        return request
    query = build_query(request)
    fitting = list(filter(query.is_met_by, found.pythons))
    # An index may have one torch for each CUDA.
    fitting.sort(key=lambda each: torchs_cuda(each) != query.cuda)
    if fitting:
        return with_environment(blobs, request, fitting[0])
    message = f"{LOCK_FILE} pins no environment that meets this wheel's Python and requirements."
    remedy = "They are resolved for this build. `cukiln toolchain lock` pins those of the recipe."
    warnings = (*request.warnings, Problem("warning", "not-locked", message, remedy))
    return request.model_copy(update={"warnings": warnings})


def folder_of(recipe: Recipe) -> str:
    return recipe.wheel.folder if recipe.wheel else "."


def suited_toolchain(asked: BuildRequest) -> str | None:
    if not (asked.wheel and asked.wheel.cuda):
        return None
    return suiting(cuda_of(asked.wheel.cuda), catalog.toolchains(), "The environment")
