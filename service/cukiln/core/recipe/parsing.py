"""Reads a recipe as people save it, and refuses a bad one with its line and a remedy."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from cukiln.core.limits import MAX_RECIPE_BYTES
from cukiln.core.problems import RefusedError, TooLargeError, suggest
from cukiln.core.recipe.schema import Kernels, Recipe
from cukiln.core.recipe.validation import key_of_fault, keys_beside, main_fault, reason_of
from cukiln.core.sources.file_names import RECIPE_FILE


def parse_recipe(text: str, origin: str = RECIPE_FILE) -> Recipe:
    if len(text) > MAX_RECIPE_BYTES:
        raise TooLargeError(
            "recipe-too-large",
            f"{origin} is larger than 1 MiB.",
            "Use patterns instead of listing every source.",
        )
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).rstrip("\x1a")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"{origin} is not valid TOML: {error}."
        raise RefusedError("bad-recipe", cause, _syntax_remedy(str(error), text)) from error
    return recipe_from(document, origin, text)


def recipe_from(document: Mapping[str, Any], origin: str = "The recipe", text: str = "") -> Recipe:
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        fault = main_fault(error)
        location = fault["loc"]
        key = key_of_fault(fault)
        place = origin + _line_of(location, text)
        if fault["type"] == "extra_forbidden":
            raise RefusedError(
                "unknown-key",
                f"{place}: the key `{key}` is unknown.",
                _key_remedy(location),
            ) from error
        reason, remedy = reason_of(fault), "Correct it; `cukiln recipe schema` describes every key."
        if fault["type"] == "model_type" and len(location) == 2:
            reason = "it must be a table"
            name = "NAME" if location[1] in keys_beside(Recipe, (*location, "")) else location[1]
            remedy = f"Write [{location[0]}.{name}] on a line, with its keys below."
        cause = f"{place}: `{key}` is not valid: {reason}."
        raise RefusedError("bad-recipe", cause, remedy) from error


def _syntax_remedy(error: str, text: str) -> str:
    place = re.search(r"at line (\d+), column (\d+)", error)
    if place is None:
        return "Correct it."
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    culprit = line[column : column + 1]
    if not (culprit.isascii() or culprit.isalpha()):
        return (
            "Retype that line: it contains a "
            f"{unicodedata.name(culprit, 'foreign character').lower()}."
        )
    if culprit == "%" and (number := re.search(r"[0-9.]{1,20} ?$", line[:column])):
        return f'Put it in quotes: "{number[0].strip()}%".'
    for word in re.finditer(r"\w+", line[: column + 100]):
        is_text = re.fullmatch(r"\d+[af]|sm_\w+", word[0]) or not word[0].isascii()
        if is_text and word.start() <= column < word.end():
            return f'Put it in quotes: "{word[0][:100]}".'
    return "Correct that line."


def _key_remedy(location: Sequence[str | int]) -> str:
    key = str(location[-1])
    if location[0] == "kernels" and key in ("flags", "options"):
        return "nvcc's options go in `nvcc`, and a switchable define in [flags.NAME]."
    if len(location) > 1 and key in ("toolchain", "packages", "archs", "description"):
        return "Move it above the first [table]; below one, it belongs to that table."
    if len(location) == 1 and key in Kernels.model_fields:
        return "It belongs under a [kernels.NAME] line."
    return suggest(key, keys_beside(Recipe, location))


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
