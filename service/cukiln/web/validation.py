"""Turns a form's fields into the model that the API takes."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.validation import cause_of, main_fault

_Model = TypeVar("_Model", bound=BaseModel)


def validated(model: type[_Model], fields: Mapping[str, object]) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        cause = cause_of(main_fault(error))
        raise RefusedError("bad-request", cause, "Correct it in the form.") from error
