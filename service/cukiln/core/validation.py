"""Finds the keys that a model would have taken where an unknown one stood."""

from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel


def keys_beside(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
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
