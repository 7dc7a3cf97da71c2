"""Turns requested flag values into named variants, and a variant into defines and variables."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cukiln.core.digest import key_of
from cukiln.core.flags.rules import Rules, is_met, spelt
from cukiln.core.limits import MAX_TUNED_VARIANTS, MAX_VARIANTS
from cukiln.core.problems import Problem, RefusedError, suggest
from cukiln.core.recipe.fields import ARCH_OPTION
from cukiln.core.recipe.flags import Flag
from cukiln.core.toolchains.arch import Arch

FlagValue = bool | str
"""On, off (undefined), or a value."""
Variant = Mapping[str, FlagValue]
Scalar = bool | int | float | str
AskedFlags = Mapping[str, Scalar | Sequence[Scalar]] | Sequence[str]

MAX_NAME_LENGTH = 120
_PLAIN = Flag()
MAX_COMBINATIONS = 1024
"""Before the rules are applied. Fewer may remain after them."""


@dataclass(frozen=True)
class FlagChoice:
    variants: dict[str, dict[str, FlagValue]]
    packages: tuple[str, ...]
    """What the flags of any variant add to the toolchain, sorted."""
    warnings: tuple[Problem, ...]


def resolve_flags(
    asked: AskedFlags, declared: Mapping[str, Flag], archs: Sequence[Arch], most: int = MAX_VARIANTS
) -> FlagChoice:
    """Every possible combination of the asked values over the defaults, by name."""
    rules = Rules(declared, archs)
    variants: dict[str, dict[str, FlagValue]] = {}
    skipped: dict[tuple[str, str], list[Variant]] = {}
    warnings: list[Problem] = []
    combinations = asked_combinations(asked, declared)
    for given in combinations:
        try:
            variant = dict(sorted(rules.settle(given).items()))
        except RefusedError as error:
            skipped.setdefault((error.cause, error.remedy), []).append(given)
            continue
        name = variant_name(variant, declared)
        variants[name if name not in variants else f"{name}-{key_of(variant)[:8]}"] = variant
        warnings += rules.defaults_lost_to_archs(given)
    if not variants:
        cause, remedy = next(iter(skipped))
        lead = "No combination of these flags is possible. " if len(combinations) > 1 else ""
        raise RefusedError("impossible-flags", lead + cause, remedy)
    _check_count(len(variants), most)
    warnings += (_skipped(group, combinations, *why) for why, group in skipped.items())
    packages = {
        package
        for name, flag in declared.items()
        if any(variant[name] is not False for variant in variants.values())
        for package in flag.packages
    }
    return FlagChoice(variants, tuple(sorted(packages)), tuple(dict.fromkeys(warnings)))


def asked_combinations(asked: AskedFlags, declared: Mapping[str, Flag]) -> list[Variant]:
    """Just the flags that were asked for, before any default or rule."""
    choices: dict[str, dict[FlagValue, None]] = {}
    for name, value in _pairs(asked):
        _check_name(name, declared)
        choices.setdefault(name, {})[_read_value(name, value, declared.get(name))] = None
    _check_count(math.prod(len(values) for values in choices.values()), MAX_COMBINATIONS)
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def check_names(asked: AskedFlags) -> None:
    """All that can be checked before the recipe is known."""
    for name, _ in _pairs(asked):
        _check_name(name, {})


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise RefusedError(
            "too-many-variants",
            f"These flags make {count:,} variants; the limit is {MAX_VARIANTS}, "
            f"or {MAX_TUNED_VARIANTS} for `cukiln tune`.",
            "Split the matrix over several builds.",
        )


def _skipped(
    group: Sequence[Variant], matrix: Sequence[Variant], cause: str, remedy: str
) -> Problem:
    varied = [name for name in matrix[0] if any(row[name] != matrix[0][name] for row in matrix)]
    shown = [" ".join(spelt(name, given[name]) for name in varied) for given in group[:3]]
    listed = "; ".join([*shown, "…"] if len(group) > len(shown) else shown)
    message = f"Skipped {len(group)} of {len(matrix)} combinations ({listed}): {cause}"
    return Problem("warning", "variant-skipped", message, remedy)


def changed_flags(variant: Variant, declared: Mapping[str, Flag]) -> dict[str, FlagValue]:
    """A flag whose parent keeps it off has not changed, whatever its default."""
    return {
        name: value
        for name, value in sorted(variant.items())
        if value != (flag := declared.get(name, _PLAIN)).default
        and all(is_met(need, variant, declared) for need in flag.needs)
    }


def variant_name(variant: Variant, declared: Mapping[str, Flag]) -> str:
    parts = [
        name if value is True else f"no_{name}" if value is False else f"{name}_{value}"
        for name, value in changed_flags(variant, declared).items()
    ]
    wanted = "+".join(parts).lower() or "default"
    safe = re.sub(r"[^a-z0-9_.+-]", "_", wanted)[:MAX_NAME_LENGTH]
    return safe if safe == wanted else f"{safe}-{key_of(wanted)[:8]}"


def macro_of(name: str, declared: Mapping[str, Flag]) -> str | None:
    flag = declared.get(name, _PLAIN)
    return flag.define or (None if flag.env or flag.variable or flag.nvcc else name)


def acts_through_rules(name: str, declared: Mapping[str, Flag]) -> bool:
    """Whether the flag has a purpose even if no source tests a macro of its name."""
    flag = declared.get(name, _PLAIN)
    is_parent = any(
        need.partition("=")[0] == name for other in declared.values() for need in other.needs
    )
    return not flag.define and bool(flag.implies or flag.packages or is_parent)


def defines_of(
    variant: Variant, declared: Mapping[str, Flag], without: Collection[str] = ()
) -> list[str]:
    return [
        f"-D{macro}" if value is True else f"-D{macro}={value}"
        for name, value in sorted(variant.items())
        if value is not False and name not in without and (macro := macro_of(name, declared))
    ]


def options_of(
    variant: Variant, declared: Mapping[str, Flag], without: Collection[str] = ()
) -> list[str]:
    """What the flags that have `nvcc` stand for."""
    return [
        option
        for name, flag in declared.items()
        if variant[name] is not False and name not in without
        for option in _options(flag, variant[name])
    ]


def _options(flag: Flag, value: FlagValue) -> list[str]:
    return [option.replace("{}", "1" if value is True else str(value)) for option in flag.nvcc]


def environment_of(variant: Variant, declared: Mapping[str, Flag]) -> dict[str, str]:
    return {
        flag.env: "1" if variant[name] is True else str(variant[name])
        for name, flag in declared.items()
        if flag.env and variant[name] is not False
    }


def settings_of(variant: Variant, declared: Mapping[str, Flag]) -> dict[str, FlagValue]:
    """The make or CMake variables: each flag's own, off too, and those that set flags imply."""
    found: dict[str, FlagValue] = {}
    for name, flag in declared.items():
        if flag.variable:
            found[flag.variable] = variant[name]
        if variant[name] is not False:
            found |= {key: value for key, value in flag.implies.items() if key not in declared}
    return found


def _pairs(asked: AskedFlags) -> Iterator[tuple[str, bool | str]]:
    items: list[tuple[str, Scalar | Sequence[Scalar]]] = []
    if isinstance(asked, Mapping):
        items += asked.items()
    else:
        for text in asked:
            name, equals, value = text.partition("=")
            items.append((name, value if equals else True))
    for name, given in items:
        values = [given] if isinstance(given, Scalar) else given or [""]
        for one in values:
            if re.search(r",\s*[A-Za-z_]\w*=", str(one)):
                raise RefusedError(
                    "bad-flag",
                    f"The values of {name[:200]!r} look like more flags.",
                    "Commas separate one flag's values; repeat --flag for each flag.",
                )
            for word in [one] if isinstance(one, bool) else str(one).split(","):
                yield name.strip(), word


def _check_name(name: str, declared: Mapping[str, Flag]) -> None:
    if declared and name not in declared:
        by_macro = {flag.define: known for known, flag in declared.items()}
        raise RefusedError(
            "unknown-flag",
            f"The recipe has no flag {name[:200]!r}.",
            suggest(by_macro.get(name, name), declared),
        )
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
        raise RefusedError(
            "bad-flag",
            f"{name[:200]!r} is not a valid flag name.",
            "Use letters, digits and underscores, without -D; give one flag at a time.",
        )


def _read_value(name: str, given: bool | str, flag: Flag | None) -> FlagValue:
    value = given if isinstance(given, bool) else _read_word(name, given.strip(), flag)
    if flag and not flag.accepts(value):
        wrong = [item for item in str(value).split(";") if item not in flag.choices]
        raise RefusedError(
            "bad-flag",
            f"{spelt(name, value)[:300]} is not valid: {name} must be {flag.expected}.",
            suggest(wrong[0], flag.choices)
            if flag.choices and wrong
            else "Give it such a value, or `off`.",
        )
    if flag and value and any(map(ARCH_OPTION.match, " ".join(_options(flag, value)).split())):
        cause = (
            f"{spelt(name, value)[:300]} gives nvcc an arch, which would override the request's "
            "archs."
        )
        raise RefusedError("bad-flag", cause, "Name archs with --arch.")
    return value


def _read_word(name: str, word: str, flag: Flag | None) -> FlagValue:
    # nvcc hands defines to a shell, which would act on these characters.
    if not word or len(word) > 4096 or re.search(r"[\x00-\x1f`$\\\ud800-\udfff]", word):
        raise RefusedError(
            "bad-flag",
            f"The value {word[:200]!a} of {name} is empty or too long, or contains a control "
            "character, `$`, a backquote or a backslash.",
            f"Write {name}=on, {name}=off or a plain value.",
        )
    return flag.read(word) if flag else {"on": True, "off": False}.get(word.lower(), word)
