"""The base of the models: reads JSON into a frozen dataclass, ignoring fields it does not know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache
from types import UnionType
from typing import Any, Self, get_args, get_origin

from cukiln.core.problems import ServiceError

_Reader = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Document:
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The whole document, with any fields that a newer service has added."""

    @classmethod
    def parse(cls, raw: Any) -> Self:
        try:
            model: type = cls
            known = {name: read(raw[name]) for name, read in _readers(model).items() if name in raw}
            return cls(raw=raw, **known)
        except (TypeError, ValueError) as error:
            raise ServiceError(
                "bad-answer",
                f"The service's answer is not a {cls.__name__}: {error}.",
                "Check that the client and the service are of the same version.",
            ) from error


@cache
def _readers(model: type[Document]) -> dict[str, _Reader]:
    return {each.name: _reader(each.type) for each in fields(model) if each.name != "raw"}


def _reader(kind: Any) -> _Reader:
    if isinstance(kind, UnionType):
        present = _reader(get_args(kind)[0])
        return lambda value: None if value is None else present(value)
    if get_origin(kind) is tuple:
        item = _reader(get_args(kind)[0])
        return lambda values: tuple(map(item, values))
    if kind is datetime:
        return datetime.fromisoformat
    if isinstance(kind, type) and issubclass(kind, Document):
        return kind.parse
    return lambda value: value
