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
    name: str
    help: str
    kind: Kind
    expected: str = Field(description="The values that it takes, in words.")
    default: FlagValue
    choices: list[str]
    min: float | None
    max: float | None
    needs: list[str]
    implies: dict[str, FlagValue]
    archs: list[str]
    packages: list[str]
    unavailable: str
    values: list[FlagValue] = Field(description="What it is under the choices so far.")
    fixed_because: str | None = Field(description="Why it cannot be chosen; null if it can.")


class FlagForm(BaseModel):
    archs: list[str] = Field(description="The request's, or else the recipe's.")
    flags: list[FlagField] = Field(description="Each comes after those that it depends on.")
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
