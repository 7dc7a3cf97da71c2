"""Warns of a variable that was set in vain."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from cukiln.core.problems import Problem
from cukiln.core.recipe.build_systems import Driver
from cukiln.core.recipe.flags import Flag
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.switches import switches

_LEAST_SIMILARITY = 0.85


def misspelt_variables(table: Driver, files: ProjectFiles) -> Iterator[Problem]:
    """Build systems ignore unknown variables, so this warns of those that resemble an option."""
    for name in (variable.partition(":")[0] for variable in table.variables):
        if any(name in text for text in files.build_files.values()):
            continue
        by_folded = {option.casefold(): option for option in switches(files)}
        for near in get_close_matches(name.casefold(), by_folded, n=1, cutoff=_LEAST_SIMILARITY):
            cause = f"No build file mentions the variable {name}."
            yield Problem("warning", "unknown-variable", cause, f"Did you mean {by_folded[near]}?")


def variables_of_flags(table: Driver, flags: Mapping[str, Flag]) -> Iterator[Problem]:
    """A flag sets its variable in every variant, also where it is off."""
    for name, flag in flags.items():
        if flag.variable in table.variables:
            cause = f"Your value of {flag.variable} was not used, because the flag {name} sets it."
            yield Problem("warning", "variable-of-a-flag", cause, f"Use --flag {name} instead.")
