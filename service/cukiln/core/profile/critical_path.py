"""The longest chain of units that each needed the one before. No number of slots can shorten it.

A project's own build does not show its rules, so its chain follows from what was seen. A link
needs the objects that it names, and all that comes after a barrier needs that barrier.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cukiln.core.profile.units import TOOL, Unit

_BARRIERS = ("fetch", "solve", "resolve", "generate", "configure", TOOL)
_COMPILES = ("compile", "host-compile")
_CHECKS = ("test", "benchmark", "inspect", "import")
"""They start when the build's products are there, and no product needs them."""


class _Chain(NamedTuple):
    seconds: float = 0
    last: Unit | None = None
    before: "_Chain | None" = None

    def units(self) -> list[Unit]:
        found, chain = list[Unit](), self
        while chain.last and chain.before is not None:
            found.append(chain.last)
            chain = chain.before
        return found[::-1]


def critical_path(units: Sequence[Unit]) -> list[Unit]:
    """A driver appears as the chain of its own parts."""
    by_driver = defaultdict[str | None, list[Unit]](list)
    for unit in units:
        by_driver[unit.driver].append(unit)
    outer = by_driver.pop(None, [])
    inner = {name: _longest(parts, lambda unit: unit.seconds) for name, parts in by_driver.items()}

    def seconds(unit: Unit) -> float:
        return inner[unit.name].seconds if unit.name in inner else unit.seconds

    return [
        part
        for unit in _longest(outer, seconds).units()
        for part in (inner[unit.name].units() if unit.name in inner else [unit])
    ]


class _Ended:
    """The longest chain that had ended by a given time. Chains are added as they end."""

    def __init__(self) -> None:
        self._ends, self._best = list[float](), [_Chain()]

    def add(self, end: float, chain: _Chain) -> None:
        self._ends.append(end)
        self._best.append(_longer(self._best[-1], chain))

    def by(self, moment: float) -> _Chain:
        return self._best[bisect_right(self._ends, moment)]


def _longest(units: Sequence[Unit], seconds: Callable[[Unit], float]) -> _Chain:
    chains, compiles, products = dict[str, _Chain](), _Ended(), _Ended()
    barriers = defaultdict[str, _Ended](_Ended)
    for unit in sorted(units, key=lambda unit: (unit.end, unit.start)):
        before = [chains[name] for name in unit.needs if name in chains]
        before += (barriers[variant].by(unit.asked) for variant in ("", unit.variant))
        before += [compiles.by(unit.asked)] if unit.follows_compiles else []
        before += [products.by(unit.asked)] if unit.kind in (TOOL, *_CHECKS) else []
        longest = _longer(*before)
        chain = chains[unit.name] = _Chain(longest.seconds + seconds(unit), unit, longest)
        if unit.kind in _BARRIERS:
            barriers[unit.variant].add(unit.end, chain)
        if unit.kind in _COMPILES:
            compiles.add(unit.end, chain)
        if unit.kind not in _CHECKS:
            products.add(unit.end, chain)
    return _longer(_Chain(), *chains.values())


def _longer(*chains: _Chain) -> _Chain:
    return max(chains, key=lambda chain: chain.seconds)
