"""A recipe's flags with their rules, and how each stands under the choices made so far."""

from pydantic import BaseModel, Field

from cukiln.app.intake import sources
from cukiln.app.intake.recipe_choice import given_recipe, recipe_among
from cukiln.core.flags.rules import Rules
from cukiln.core.flags.variants import FlagValue, asked_combinations, resolve_flags
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.flags import Kind
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln.store.blobs import BlobStore


class FlagField(BaseModel):
    name: str = Field(description="Its key in a request's `flags`.")
    help: str = Field(description="What the recipe says of it.")
    kind: Kind = Field(description="The kind of value that it takes.")
    expected: str = Field(description="The values that it takes, in words.")
    default: FlagValue = Field(description="Its value if none is given. False is off.")
    choices: list[str] = Field(description="The values of a choice, or those that a list may hold.")
    min: float | None = Field(description="The least that a number may be.")
    max: float | None = Field(description="The most that a number may be.")
    needs: list[str] = Field(
        description="Flags that must be set for this one to be: NAME, NAME=VALUE or NAME=off."
    )
    implies: dict[str, FlagValue] = Field(
        description="The flags and build variables that it sets in turn."
    )
    archs: list[str] = Field(
        description="It can be set only if every arch of the build is among these. Empty for any."
    )
    packages: list[str] = Field(description="conda-forge packages that it adds to the toolchain.")
    unavailable: str = Field(description="Why it can never be set; empty if it can.")
    values: list[FlagValue] = Field(description="What it is under the choices so far.")
    fixed_because: str | None = Field(description="Why it cannot be chosen; null if it can.")


class FlagForm(BaseModel):
    archs: list[str] = Field(description="The request's archs, or else the recipe's.")
    flags: list[FlagField] = Field(
        description="The recipe's flags, each after those that it depends on."
    )
    problems: list[Problem] = Field(description="What a build would say of these choices.")


def flag_form(blobs: BlobStore, asked: BuildRequest) -> FlagForm:
    recipe = _recipe(blobs, asked)
    archs = parse_archs(asked.archs or recipe.archs)
    rules = Rules(recipe.flags, archs)
    surveys = [rules.survey(given) for given in asked_combinations(asked.flags, recipe.flags)]
    fields = []
    for name in surveys[0]:
        flag = recipe.flags[name]
        reasons = [survey[name].fixed_because for survey in surveys]
        fields.append(
            FlagField(
                **flag.model_dump(exclude={"kind", "define", "env", "variable"}),
                name=name,
                kind=flag.shown_kind,
                expected=flag.expected,
                values=list(dict.fromkeys(survey[name].value for survey in surveys)),
                fixed_because=reasons[0] if all(reasons) else None,
            )
        )
    try:
        problems = list(resolve_flags(asked.flags, recipe.flags, archs).warnings)
    except RefusedError as error:
        problems = [error.problem()]
    return FlagForm(archs=list(map(str, archs)), flags=fields, problems=problems)


def _recipe(blobs: BlobStore, asked: BuildRequest) -> Recipe:
    """Unlike a build, a form needs the sources only where they hold the recipe."""
    if found := given_recipe(asked):
        return found.recipe
    if asked.source is None:
        tree = Tree()
    elif asked.source.files is not None:
        tree = sources.store_files(blobs, asked.source.files)
    elif asked.source.digest is not None:
        tree = sources.stored_tree(blobs, asked.source.digest)
    else:
        raise RefusedError(
            "recipe-not-fetched",
            "A git source's recipe, and so its flags, are known only once a build has fetched it.",
            "Clone it and name the folder, or give a bundled or local recipe with --recipe.",
        )
    return recipe_among(blobs, asked, tree, untrusted=False).recipe
