"""Reads a recipe as people save it, and refuses a bad one with its line and a remedy."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from cukiln.core.file_names import RECIPE_FILE
from cukiln.core.limits import MAX_RECIPE_BYTES
from cukiln.core.problems import RefusedError, TooLargeError, suggest
from cukiln.core.recipe.schema import Recipe
from cukiln.core.validation import keys_beside


def parse_recipe(text: str, origin: str = RECIPE_FILE) -> Recipe:
    if len(text) > MAX_RECIPE_BYTES:
        raise TooLargeError(
            "recipe-too-large", f"{origin} is larger than 1 MiB.", "Name sources by pattern."
        )
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).rstrip("\x1a")
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RefusedError(
            "bad-recipe", f"{origin} is not valid TOML: {error}.", "Correct that line."
        ) from error
    return recipe_from(document, origin, text)


def recipe_from(document: Mapping[str, Any], origin: str = "The recipe", text: str = "") -> Recipe:
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the spelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        location = fault["loc"]
        key = ".".join(str(part) for part in location if re.fullmatch(r"[^\[\]]+", str(part)))
        place = origin + _line_of(location, text)
        if fault["type"] == "extra_forbidden":
            raise RefusedError(
                "unknown-key",
                f"{place}: the key `{key}` is unknown.",
                suggest(str(location[-1]), keys_beside(Recipe, location)),
            ) from error
        reason = fault["msg"].replace("tuple", "list").replace("Tuple", "List")
        raise RefusedError(
            "bad-recipe",
            f"{place}: `{key}` is not valid: {reason}.",
            "Correct it; `cukiln recipe schema` describes every key.",
        ) from error


def _line_of(location: Sequence[str | int], text: str) -> str:
    """Finds each part of a key in turn, since tomllib keeps no positions."""
    position = None
    for part in location:
        if isinstance(part, str):
            pattern = re.compile(
                rf"""(?:^[ \t]*|[.\[{{,] ?)["']?({re.escape(part)})["']?\s*[=.\]]""", re.M
            )
            if found := pattern.search(text, position or 0):
                position = found.start(1)
    return "" if position is None else f", line {text.count(chr(10), 0, position) + 1}"
