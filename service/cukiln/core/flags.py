"""Turns requested flag values into named variants, and a variant into defines and variables."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from cukiln.core.digest import key_of
from cukiln.core.limits import MAX_VARIANTS
from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe import Flag

FlagValue = bool | str
"""On, off (undefined), or a value."""
Variant = Mapping[str, FlagValue]
Scalar = bool | int | float | str
AskedFlags = Mapping[str, Scalar | Sequence[Scalar]] | Sequence[str]

MAX_NAME_LENGTH = 120
_WORDS = {"on": True, "off": False}
_SWITCH_WORDS = _WORDS | {"true": True, "false": False, "yes": True, "no": False}


def expand_variants(
    asked: AskedFlags, declared: Mapping[str, Flag]
) -> dict[str, dict[str, FlagValue]]:
    """Every combination of the asked values over the defaults, by name."""
    choices: dict[str, dict[FlagValue, None]] = {}
    for name, value in _pairs(asked):
        _check_name(name, declared)
        choices.setdefault(name, {})[_read_value(name, value, declared.get(name))] = None
    count = math.prod(len(values) for values in choices.values())
    if count > MAX_VARIANTS:
        raise RefusedError(
            "too-many-variants",
            f"These flags make {count:,} variants; the limit is {MAX_VARIANTS}.",
            "Split the matrix over several builds.",
        )
    defaults = {name: flag.default for name, flag in declared.items()}
    variants: dict[str, dict[str, FlagValue]] = {}
    for values in itertools.product(*choices.values()):
        variant = dict(sorted((defaults | dict(zip(choices, values, strict=True))).items()))
        name = variant_name(variant, declared)
        variants[name if name not in variants else f"{name}-{key_of(variant)[:8]}"] = variant
    return variants


def changed_flags(variant: Variant, declared: Mapping[str, Flag]) -> dict[str, FlagValue]:
    return {
        name: value
        for name, value in sorted(variant.items())
        if value != declared.get(name, Flag()).default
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
    flag = declared.get(name, Flag())
    return flag.define or (None if flag.env else name)


def defines(
    variant: Variant, declared: Mapping[str, Flag], without: Collection[str] = ()
) -> list[str]:
    return [
        f"-D{macro}" if value is True else f"-D{macro}={value}"
        for name, value in sorted(variant.items())
        if value is not False and name not in without and (macro := macro_of(name, declared))
    ]


def environment(variant: Variant, declared: Mapping[str, Flag]) -> dict[str, str]:
    return {
        flag.env: "1" if variant[name] is True else str(variant[name])
        for name, flag in declared.items()
        if flag.env and variant[name] is not False
    }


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
            f"{name[:200]!r} is not a flag's name.",
            "Use letters, digits and underscores, without -D; give one flag at a time.",
        )


def _read_value(name: str, value: bool | str, flag: Flag | None) -> FlagValue:
    if isinstance(value, bool):
        return value
    value = value.strip()
    # nvcc hands defines to a shell, which would act on these characters.
    if not value or len(value) > 4096 or re.search(r"[\x00-\x1f`$\\\ud800-\udfff]", value):
        raise RefusedError(
            "bad-flag",
            f"The value {value[:200]!a} of {name} is empty or too long, or holds a control "
            "character, `$`, a backquote or a backslash.",
            f"Write {name}=on, {name}=off or a plain value.",
        )
    is_switch = flag is not None and isinstance(flag.default, bool)
    return (_SWITCH_WORDS if is_switch else _WORDS).get(value.lower(), value)
