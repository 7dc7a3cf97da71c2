"""Applies the rules between a recipe's flags to one combination of values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.flags import Flag, parents_first
from cukiln.core.toolchains.arch import Arch, parse_archs
from cukiln.core.wording import flag_value

Values = Mapping[str, bool | str]


class Obstacle(NamedTuple):
    cause: str
    remedy: str


class Implied(NamedTuple):
    by: str
    value: bool | str


class FlagState(NamedTuple):
    """A flag's value, and why it is not free to be chosen, if it is not."""

    value: bool | str
    fixed_because: str | None = None


def spelt(name: str, value: bool | str) -> str:
    return f"{name}={flag_value(value)}"


class Rules:
    """With no archs, as when a project chooses its own, a flag's `archs` rule is not applied."""

    def __init__(self, declared: Mapping[str, Flag], archs: Sequence[Arch]) -> None:
        self._declared = declared
        self._order = parents_first(declared)
        self._by_archs = {
            name: obstacle
            for name, flag in declared.items()
            if (obstacle := _arch_obstacle(name, flag, archs))
        }
        self._implications: dict[str, list[Implied]] = {}
        for name, flag in declared.items():
            for target, value in flag.implies.items():
                self._implications.setdefault(target, []).append(Implied(name, value))

    def settle(self, given: Values) -> dict[str, bool | str]:
        """Every flag's value.

        A flag that is only on by default is switched off if a rule forbids it. A value that was
        asked for is never changed: the request is refused.
        """
        values = dict(given)
        for name in self._order:
            implied = self._implied(name, values)
            if implied and given.get(name, implied.value) != implied.value:
                raise _impossible(
                    f"{implied.by} implies {spelt(name, implied.value)}, "
                    f"but the request says {spelt(name, given[name])}.",
                    f"Leave {name} out, or set {implied.by}=off.",
                )
            default = implied.value if implied else self._declared[name].default
            values[name] = given.get(name, default)
            if values[name] is not False and (obstacle := self._obstacle(name, values)):
                if implied:
                    cause = f"{implied.by} implies {name}, but {obstacle.cause}"
                    raise _impossible(cause, f"Set {implied.by}=off.")
                if name in given:
                    raise _impossible(*obstacle)
                values[name] = False
        for variable in self._implications:
            self._implied(variable, values)
        return values

    def survey(self, given: Values) -> dict[str, FlagState]:
        """Like `settle`, for a half-filled form: nothing is refused. Parents come first."""
        states: dict[str, FlagState] = {}
        values: dict[str, bool | str] = {}
        for name in self._order:
            if obstacle := self._obstacle(name, values):
                states[name] = FlagState(False, obstacle.cause)
            elif found := self._in_force(name, values):
                by, value = found[0]
                states[name] = FlagState(value, f"{by} implies {spelt(name, value)}.")
            else:
                states[name] = FlagState(given.get(name, self._declared[name].default))
            values[name] = states[name].value
        return states

    def defaults_lost_to_archs(self, given: Values) -> Iterator[Problem]:
        for name, (cause, _) in self._by_archs.items():
            if name not in given and self._declared[name].default is not False:
                remedy = (
                    "To keep it on, build the other archs separately. To silence this warning, "
                    f"set {name}=off."
                )
                yield Problem(
                    "warning", "flag-turned-off", f"{cause} It is turned off in this build.", remedy
                )

    def _in_force(self, target: str, values: Values) -> list[Implied]:
        return [one for one in self._implications.get(target, ()) if values[one.by] is not False]

    def _implied(self, target: str, values: Values) -> Implied | None:
        """The value that the flags which are set imply for `target`. Refuses if they disagree."""
        found = self._in_force(target, values)
        for other in found:
            if other.value != found[0].value:
                raise _impossible(
                    f"{found[0].by} implies {spelt(target, found[0].value)}, "
                    f"but {other.by} implies {spelt(target, other.value)}.",
                    "Turn one of them off.",
                )
        return found[0] if found else None

    def _obstacle(self, name: str, values: Values) -> Obstacle | None:
        """Why the flag can only be off."""
        flag = self._declared[name]
        if flag.unavailable:
            reason = flag.unavailable.rstrip(". ")
            return Obstacle(f"{name} is unavailable: {reason}.", f"Leave {name} off.")
        for need in flag.needs:
            if not is_met(need, values, self._declared):
                return Obstacle(f"{name} needs {need}.", f"Set {need}, or leave {name} off.")
        return self._by_archs.get(name)


def is_met(need: str, values: Values, declared: Mapping[str, Flag]) -> bool:
    name, equals, word = need.partition("=")
    parent, value = declared[name], values[name]
    if not equals:
        return value is not False
    wanted = parent.read(word)
    if parent.kind == "list" and isinstance(value, str) and isinstance(wanted, str):
        return set(wanted.split(";")) <= set(value.split(";"))
    return value == wanted


def _arch_obstacle(name: str, flag: Flag, archs: Sequence[Arch]) -> Obstacle | None:
    allowed = sorted({arch.real for arch in parse_archs(flag.archs)})
    # Code for 90a may use all that 90 has, but not the other way round.
    others = [a for a in archs if a.real not in allowed and Arch(a.number) not in allowed]
    if not (allowed and others):
        return None
    return Obstacle(
        f"{name} works only with the archs {', '.join(arch.target for arch in allowed)}, and the "
        f"build has {', '.join(map(str, others))}.",
        f"Ask only for those archs, or leave {name} off.",
    )


def _impossible(cause: str, remedy: str) -> RefusedError:
    return RefusedError("impossible-flags", cause, remedy)
