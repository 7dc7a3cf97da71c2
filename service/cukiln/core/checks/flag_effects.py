"""Warnings about flags that did nothing, or probably not what was meant."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from cukiln.core.flags.variants import FlagValue, acts_through_rules, changed_flags, macro_of
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.sources.file_names import RECIPE_FILE

# Read by the toolkit's or the C library's headers, which are not among the sources.
_TOOLKIT_MACRO = re.compile(r"NDEBUG$|_|(CUDA|CUB|THRUST|CCCL|LIBCUDACXX|NVTX)_")


def changed_macros(request: Request) -> dict[str, str]:
    """The macro of each flag that some variant moves from its default."""
    declared = request.recipe.flags
    return {
        name: macro
        for variant in request.variants.values()
        for name in changed_flags(variant, declared)
        if (macro := macro_of(name, declared)) and not _TOOLKIT_MACRO.match(macro)
        if not acts_through_rules(name, declared) and name not in request.recipe.conditions
    }


def unmentioned(name: str, macro: str, known_macros: Collection[str]) -> Problem:
    longer = sorted(known for known in known_macros if macro in known)
    nearest = longer or get_close_matches(macro, known_macros, n=1, cutoff=0.8)
    return Problem(
        "warning",
        "flag-had-no-effect",
        f"The flag {name} changes nothing: no source file mentions the macro {macro}.",
        f"Did you mean {nearest[0]}?" if nearest else "Check its spelling.",
    )


def meant_as_variable(name: str, macro: str, build_file: str) -> Problem:
    return Problem(
        "warning",
        "flag-had-no-effect",
        f"The flag {name} changes nothing: it defines a macro, and only {build_file} "
        f"mentions {macro}.",
        f'To set that variable, add [flags.{name}] with variable = "{macro}" to {RECIPE_FILE}.',
    )


def without_effect(request: Request, artifacts: Mapping[str, str]) -> dict[str, Problem]:
    """Flags whose values, all else equal, gave the same artifacts (digests by path)."""
    made: dict[str, set[tuple[str, str]]] = {name: set() for name in request.variants}
    for path, digest in artifacts.items():
        folder, _, rest = path.partition("/")
        made.setdefault(folder, set()).add((rest, digest))
    found = {}
    for flag in next(iter(request.variants.values())):
        if flag in request.recipe.conditions:
            continue
        groups: dict[tuple[FlagValue, ...], list[str]] = {}
        for name, variant in request.variants.items():
            others = tuple(value for key, value in variant.items() if key != flag)
            groups.setdefault(others, []).append(name)
        compared = [names for names in groups.values() if len(names) > 1]
        if compared and all(made[name] == made[names[0]] for names in compared for name in names):
            found[flag] = Problem(
                "warning",
                "flag-had-no-effect",
                f"The flag {flag} changed no artifact: each of its values gave the same bytes.",
                "Check that the sources test the macro that it defines.",
            )
    return found


def meant_as_off(request: Request) -> Iterator[Problem]:
    declared = request.recipe.flags
    for variant in request.variants.values():
        for name, value in changed_flags(variant, declared).items():
            if name in declared and (declared[name].kind or declared[name].choices):
                continue
            is_switch = name in declared and isinstance(declared[name].default, bool)
            if str(value).lower() in ("false", "no", "of", "0" if is_switch else "") and value:
                yield Problem(
                    "warning",
                    "value-is-not-off",
                    f"{name}={value} gives the flag a value, so `#ifdef` treats it as on.",
                    f"Write {name}=off to leave it undefined.",
                )
