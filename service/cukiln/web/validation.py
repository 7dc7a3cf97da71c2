"""Turns a form's fields into the model that the API takes."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from cukiln.core.problems import RefusedError

_Model = TypeVar("_Model", bound=BaseModel)


def validated(model: type[_Model], fields: Mapping[str, object]) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"`{'.'.join(map(str, fault['loc']))}` is not valid: {fault['msg']}."
        raise RefusedError("bad-request", cause, "Correct it in the form.") from error
