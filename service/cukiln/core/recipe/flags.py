"""A recipe's [flags.NAME] table: what a flag may be, how it reaches the build, and its rules."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictBool,
    StringConstraints,
    model_validator,
)

from cukiln.core.problems import suggest
from cukiln.core.recipe.fields import (
    OR_ONE,
    Archs,
    Identifier,
    NvccOptions,
    Table,
    Text,
    Value,
    Words,
    listed,
    number_as_text,
)

MAX_FLAGS = 500
Kind = Literal["switch", "choice", "number", "text", "list"]
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def _as_setting(value: object) -> object:
    if isinstance(value, list) and all(isinstance(item, str | int | float) for item in value):
        items = map(number_as_text, value)
        return ";".join(str(item).lower() if type(item) is bool else str(item) for item in items)
    if isinstance(value, str):
        return {"on": True, "off": False}.get(value.lower(), value)
    return number_as_text(value)


Setting = Annotated[
    StrictBool | Value,
    BeforeValidator(
        _as_setting, json_schema_input_type=bool | str | float | list[bool | str | float]
    ),
]
Need = Annotated[Text, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(=.+)?$")]


class Flag(Table):
    help: Text = ""
    """One line for people."""
    kind: Kind | None = None
    """What its values must be. Left out, it is a choice if it has `choices`, else anything."""
    choices: tuple[Value, ...] = ()
    """The values of a choice, or those that a list may hold."""
    min: FiniteFloat | None = None
    """The least that a number may be."""
    max: FiniteFloat | None = None
    """The most that a number may be."""
    default: Setting = False
    """Its value if the request gives none. False is off."""
    define: Identifier | None = None
    """The macro. With no `define`, `env`, `variable` or `nvcc`, it is the flag's own name."""
    env: Identifier | None = None
    """An environment variable: 1 for on, unset for off, or else the value."""
    variable: Identifier | None = None
    """A make or CMake variable."""
    nvcc: NvccOptions = ()
    """Options that nvcc gets unless the flag is off. `{}` stands for its value."""
    needs: Annotated[tuple[Need, ...], BeforeValidator(listed), OR_ONE] = ()
    """Flags that must be set for this one to be: NAME, NAME=VALUE or NAME=off."""
    implies: dict[Identifier, Setting] = {}
    """What it sets in turn: other flags, and under any other name a make or CMake variable."""
    archs: Archs = ()
    """It can be set only when every arch of the build is among these."""
    packages: Words = ()
    """conda-forge packages that it adds to the toolchain."""
    unavailable: Text = ""
    """The reason why it cannot be set."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.kind == "choice" and not self.choices:
            raise ValueError("a choice needs `choices`")
        if self.choices and self.kind not in (None, "choice", "list"):
            raise ValueError(f"a {self.kind} has no `choices`")
        if (self.min is not None or self.max is not None) and self.kind != "number":
            raise ValueError('`min` and `max` need `kind = "number"`')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        if not self.accepts(self.default):
            raise ValueError(f"its default must be {self.expected}")
        if self.unavailable and self.default is not False:
            raise ValueError("an unavailable flag must be off by default")
        return self

    @property
    def shown_kind(self) -> Kind:
        if self.kind:
            return self.kind
        return "choice" if self.choices else "switch" if isinstance(self.default, bool) else "text"

    @property
    def expected(self) -> str:
        """The values that it takes, in words."""
        choices = ", ".join(self.choices)
        bounds = [("at least", self.min), ("at most", self.max)]
        limits = "".join(f", {words} {bound:.15g}" for words, bound in bounds if bound is not None)
        return {
            "switch": "on or off",
            "choice": f"one of {choices}",
            "number": f"a number{limits}",
            "text": "a text",
            "list": f"a list with semicolons{f', from {choices}' if choices else ''}",
        }[self.shown_kind]

    def accepts(self, value: bool | str) -> bool:
        """Any flag can be off."""
        if value is False or not (self.kind or self.choices):
            return True
        if value is True:
            return self.kind == "switch" or "on" in map(str.lower, self.choices)
        if self.kind == "switch":
            return False
        if self.kind == "number":
            return (
                _NUMBER.fullmatch(value) is not None
                and (self.min is None or float(value) >= self.min)
                and (self.max is None or float(value) <= self.max)
            )
        items = value.split(";") if self.kind == "list" else [value]
        return not self.choices or all(item in self.choices for item in items)

    def read(self, word: str) -> bool | str:
        """The value that a person means by a word."""
        words = {"off": False} if self.kind == "text" else {"on": True, "off": False}
        if self.shown_kind == "switch":
            words |= {"true": True, "false": False, "yes": True, "no": False}
        if self.kind == "switch":
            words |= {"1": True, "0": False}
        if self.kind == "list":
            word = ";".join(filter(None, map(str.strip, word.split(";")))) or "off"
        return words.get(word.lower(), word)


def parents_first(flags: Mapping[str, Flag]) -> list[str]:
    """The recipe's order, but with each flag after those that it needs or is implied by."""
    position = {name: index for index, name in enumerate(flags)}
    graph = TopologicalSorter[str]()
    for name, flag in flags.items():
        graph.add(name, *(need.partition("=")[0] for need in flag.needs))
        for target in flag.implies.keys() & flags.keys():
            graph.add(target, name)
    try:
        graph.prepare()
    except CycleError as error:
        circle = ", ".join(dict.fromkeys(error.args[1]))
        raise ValueError(
            f"the rules of {circle} form a cycle; state each rule on only one of the flags"
        ) from error
    order, ready = list[str](), list[str]()
    while ready := sorted([*ready, *graph.get_ready()], key=position.__getitem__):
        order.append(ready.pop(0))
        graph.done(order[-1])
    return order


def _check_references(flags: Mapping[str, Flag]) -> Mapping[str, Flag]:
    by_variable = {flag.variable: name for name, flag in flags.items()}
    for name, flag in flags.items():
        for need in flag.needs:
            parent, equals, word = need.partition("=")
            if parent not in flags:
                advice = suggest(parent, flags).rstrip(".")
                raise ValueError(f"{name} needs {parent}, which is not a flag. {advice}")
            if equals and not flags[parent].accepts(flags[parent].read(word)):
                raise ValueError(f"{name} needs {need}, but {parent} is {flags[parent].expected}")
        for target, value in flag.implies.items():
            if target in flags and not flags[target].accepts(value):
                raise ValueError(f"{name} must imply {flags[target].expected} for {target}")
            if target not in flags and target in by_variable:
                raise ValueError(
                    f"{name} implies {target}, which is the variable of a flag; name that flag "
                    f"instead, {by_variable[target]}"
                )
    parents_first(flags)
    return flags


Flags = Annotated[
    dict[Identifier, Flag], Field(max_length=MAX_FLAGS), AfterValidator(_check_references)
]
