"""Turns a form's fields into the model that the API takes."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.validation import cause_of, key_of_fault, main_fault, reason_of

_Model = TypeVar("_Model", bound=BaseModel)


def validated(
    model: type[_Model], fields: Mapping[str, object], labels: Mapping[str, str] | None = None
) -> _Model:
    """An error names the field by its label in the form, if `labels` has one for its key."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        fault = main_fault(error)
        label = (labels or {}).get(key_of_fault(fault).partition(".")[0])
        cause = f'"{label}" is not valid: {reason_of(fault)}.' if label else cause_of(fault)
        raise RefusedError("bad-request", cause, "Correct it in the form.") from error
