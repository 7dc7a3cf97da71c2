"""Puts pydantic's complaints in the words of a recipe or a request body."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

_PLAIN_TYPES = ("bool", "str", "int", "float", "constrained-str")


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
    reason = str(fault["msg"]).removeprefix("Value error, ")
    return reason.replace("tuple", "list").replace("Tuple", "List")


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
