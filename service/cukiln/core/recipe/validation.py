"""Puts pydantic's errors in the words of a recipe, a request body or a form."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

_PLAIN_TYPES = ("bool", "str", "int", "float", "constrained-str")
PATTERN_MEANINGS = {
    r"^[^\x00]*$": "text with no NUL in it",
    r"^\w[\w.-]*$": "letters, digits, `_`, `.` and `-`, and not start with `.` or `-`",
    r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$": (
        "up to 64 letters, digits, `_`, `.` and `-`, and start with a letter or a digit"
    ),
    r"^[A-Za-z_][A-Za-z0-9_]*$": "letters, digits and `_`, and not start with a digit",
    r"^[A-Za-z_][A-Za-z0-9_]*(=.+)?$": "a flag's NAME, or NAME=VALUE",
    r"^\w[\w.+-]*(:[A-Z]+)?$": "a variable's name, such as `USE_CUDA` or `USE_CUDA:BOOL`",
    r"^[0-9a-f]{40}$": "a whole commit id, 40 hex digits in lower case",
    r"^[0-9a-f]{64}$": "a SHA-256, 64 hex digits in lower case",
    r"^[0-9a-fA-F]{64}$": "a SHA-256, 64 hex digits",
    r"^\s*([0-9]+(?:\.[0-9]+)?)\s*%\s*$": "a percentage, such as `3%`",
    r"^\s*[!-+\--~]*\s*$": "one word of ASCII with no comma, as the forge gave it",
    r"^\d{2}\.\d$": "a CUDA version, such as `12.8`",
    r"^3\.\d{1,2}$": "a Python version, such as `3.12`",
    r"^[\w][\w.+!-]*\.(conda|tar\.bz2)$": "a file name that ends in `.conda` or `.tar.bz2`",
    r"^\w[\w.+!-]*\.whl$": "a file name that ends in `.whl`",
}
"""What follows "it must be". A test demands a row for each pattern of the published schemas."""


def main_fault(error: ValidationError) -> Mapping[str, Any]:
    """A misspelt key also leaves the right one missing; the spelling is the cause."""
    return min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")


def key_of_fault(fault: Mapping[str, Any]) -> str:
    """The dotted key, without the names that pydantic adds for the members of a union."""
    parts = [str(part) for part in fault["loc"] if not {"[", "]"}.intersection(str(part))]
    if fault["type"] != "extra_forbidden" and len(parts) > 1 and parts[-1] in _PLAIN_TYPES:
        parts.pop()
    return ".".join(parts)[:200]


def reason_of(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "string_pattern_mismatch":
        meaning = PATTERN_MEANINGS.get(fault["ctx"]["pattern"])
        return f"it must be {meaning}" if meaning else "it is not of the expected form"
    reason = str(fault["msg"]).removeprefix("Value error, ")
    return reason.replace("tuple", "list").replace("Tuple", "List")


def cause_of(fault: Mapping[str, Any]) -> str:
    subject = f"`{key}`" if (key := key_of_fault(fault)) else "The body"
    return f"{subject} is not valid: {reason_of(fault)}."


def keys_beside(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    """The keys that a model would have taken where an unknown one stood."""
    parts = iter(location[:-1])
    for part in parts:
        field = model.model_fields.get(str(part))
        if field is not None:
            model = next(_models_in(field.annotation), model)
            if getattr(field.annotation, "__origin__", None) in (dict, tuple, list):
                next(parts, None)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
