"""Settles whether a request is for a wheel, before its sources are completed."""

from dataclasses import replace

from cukiln import catalog
from cukiln.app.intake.gathering import project_files
from cukiln.app.intake.recipe_choice import FoundRecipe
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Tree
from cukiln.core.wheels.completion import for_request
from cukiln.core.wheels.git_version import takes_version_from_git
from cukiln.core.wheels.pinning import cuda_of, suiting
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
    return replace(found, recipe=recipe, warnings=(*found.warnings, *warnings))


def folder_of(recipe: Recipe) -> str:
    return recipe.wheel.folder if recipe.wheel else "."


def suited_toolchain(asked: BuildRequest) -> str | None:
    if not (asked.wheel and asked.wheel.cuda):
        return None
    return suiting(cuda_of(asked.wheel.cuda), catalog.toolchains(), "The environment")
