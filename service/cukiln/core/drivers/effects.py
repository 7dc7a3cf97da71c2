"""Whether a request's flags took effect in a build system that is free to ignore them."""

import re
from collections.abc import Callable, Iterator

from cukiln.core.drivers.record import DriverRecord
from cukiln.core.flags.variants import changed_flags, macro_of
from cukiln.core.problems import Problem
from cukiln.core.request import Request

_READ_BY_TOOLS = re.compile(r"(CMAKE|CUDA|NVCC|TORCH|BUILD)_|\w*FLAGS$|MAX_JOBS$")


def undefined_macros(request: Request, variant: str, record: DriverRecord) -> Iterator[Problem]:
    declared = request.recipe.flags
    for name, value in changed_flags(request.variants[variant], declared).items():
        macro = macro_of(name, declared)
        if macro and value is not False and macro not in record.macros:
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} reached no compile: no nvcc call had -D{macro}.",
                "Set `defines` in the recipe to a variable that the project passes to nvcc.",
            )
        elif macro and value is False and macro in record.macros:
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} is off, but the project itself passes -D{macro} to nvcc.",
                "Set `defines` in the recipe to the variable that contains that option.",
            )


def unread_variables(
    request: Request, build_files: Callable[[], Iterator[bytes]]
) -> Iterator[Problem]:
    declared = request.recipe.flags
    changed = {
        name: declared[name]
        for variant in request.variants.values()
        for name in changed_flags(variant, declared)
        if name in declared and not macro_of(name, declared)
    }
    for name, flag in changed.items():
        words = list(filter(None, (flag.variable, flag.env)))
        if not words or flag.implies or any(map(_READ_BY_TOOLS.match, words)):
            continue
        # A build file may put the name together, as in USE_${backend}.
        stems = [word[: at.end()] for word in words for at in re.finditer("_", word)]
        forms = [*(rf"{word}\b" for word in words), *(rf"{stem}[$%{{]" for stem in stems)]
        mention = re.compile(rf"\b({'|'.join(forms)})".encode())
        if not any(map(mention.search, build_files())):
            yield Problem(
                "warning",
                "flag-reached-no-compile",
                f"The flag {name} reached no compile: no build file mentions {words[0]}.",
                "Check the spelling of that variable in the recipe.",
            )
