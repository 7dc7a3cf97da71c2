"""The bundled recipes and toolchains, and the lock file that stands beside a recipe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from cukiln.conda.solve import extend_lock
from cukiln.core.problems import RefusedError, suggest
from cukiln.core.recipe.drivers import CURAND, driver_packages, uses_clang
from cukiln.core.recipe.parsing import parse_recipe
from cukiln.core.recipe.schema import Recipe
from cukiln.core.recipe.validation import reason_of
from cukiln.core.sources.file_names import LOCK_FILE, RECIPE_FILE
from cukiln.core.text import BadJsonError, decode_text, read_json
from cukiln.core.toolchains.arch import Arch, parse_archs
from cukiln.core.toolchains.choice import choose_toolchain, toolchains_in, unresolved_lock
from cukiln.core.toolchains.lock import Lock, PythonEnvironment
from cukiln.folders import recipes_folder
from cukiln.settings import Settings

_NOT_SOURCES = {RECIPE_FILE, LOCK_FILE, "README.md"}


class LockFile(BaseModel):
    format: Literal[1] = 1
    toolchains: list[Lock]
    pythons: list[PythonEnvironment] = []
    """For a [wheel]: one for each combination of its matrix."""


@cache
def toolchains() -> dict[str, Lock]:
    files = sorted((recipes_folder() / "locks").glob("*.json"))
    return {lock.name: lock for lock in (Lock.model_validate_json(f.read_bytes()) for f in files)}


@cache
def archs() -> tuple[Arch, ...]:
    """Those for which some bundled toolchain makes machine code."""
    return parse_archs(arch for lock in toolchains().values() for arch in lock.archs)


@dataclass(frozen=True)
class FoundToolchain:
    name: str
    lock: Lock
    unsolved: tuple[str, ...] = ()
    """The arguments of the `solve` step that gives the final lock; empty if this one is final."""

    def with_packages(self, packages: Iterable[str]) -> Self:
        """Solves them on top of the lock. A host or an image takes none."""
        lacking = {*self.unsolved, *packages} - set(self.lock.extras)
        return replace(self, unsolved=tuple(sorted(lacking))) if self.lock.kind == "conda" else self


def find_toolchain(
    name: str | None, archs: Sequence[Arch], packages: Sequence[str], lock_text: str | None
) -> FoundToolchain:
    """The toolchain of a request: a bundled lock, `host` or `image:REF`. Raises RefusedError.

    `packages` are the recipe's, and `lock_text` is its cukiln.lock. The answer fills a Request's
    `toolchain_name`, `toolchain` (once the lock is stored) and `unsolved_packages`.

    Only a worker can look at a host or an image, so there the `solve` step gets the name and the
    archs, and checks them. Such a toolchain is taken as it is: `packages` add nothing to it.
    """
    if lock := unresolved_lock(name):
        return FoundToolchain(lock.name, lock, (lock.name, *map(str, archs)))
    base = choose_toolchain(name, archs, toolchains())
    extras = tuple(sorted(set(packages)))
    for lock in read_lock_file(lock_text.encode()) if extras and lock_text else ():
        if lock.name == base.name and lock.kind == "conda":
            if not set(extras) <= set(lock.extras):
                raise RefusedError(
                    "stale-lock",
                    f"{LOCK_FILE} was made for the packages {list(lock.extras)}, "
                    f"but the recipe lists {list(extras)}.",
                    "Run `cukiln toolchain lock`.",
                )
            return FoundToolchain(base.name, lock)
    return FoundToolchain(base.name, base, extras)


def recipe_folders() -> dict[str, Path]:
    return {
        path.parent.name: path.parent for path in sorted(recipes_folder().glob(f"*/{RECIPE_FILE}"))
    }


def recipe_folder(name: str) -> Path:
    folders = recipe_folders()
    if name not in folders:
        raise RefusedError(
            "unknown-recipe",
            f"{name[:200]!r} is neither a bundled recipe nor a file in the sources.",
            suggest(name, folders),
        )
    return folders[name]


def read_recipe(file: Path) -> Recipe:
    return parse_recipe(decode_text(file.read_bytes()), file.name)


def has_sources(folder: Path) -> bool:
    return any(path.name not in _NOT_SOURCES for path in folder.iterdir())


def read_lock_file(content: bytes) -> list[Lock]:
    return parse_lock_file(content).toolchains


def parse_lock_file(content: bytes) -> LockFile:
    try:
        return LockFile.model_validate(read_json(content))
    except (BadJsonError, ValidationError) as error:
        reason = reason_of(error.errors()[0]) if isinstance(error, ValidationError) else error
        raise RefusedError(
            "bad-lock",
            f"{LOCK_FILE} cannot be read: {reason}.",
            "Delete it and run `cukiln toolchain lock`.",
        ) from error


def write_recipe_lock(
    recipe_file: Path, settings: Settings, pythons: Sequence[PythonEnvironment] = ()
) -> Path:
    """Solves all that the recipe may need, for its toolchain and any other already in the file."""
    recipe = read_recipe(recipe_file)
    of_flags = (package for flag in recipe.flags.values() for package in flag.packages)
    packages = [*recipe.packages, *of_flags, *driver_packages(recipe)]
    packages += [CURAND] if uses_clang(recipe) else []
    if not (packages or pythons):
        raise RefusedError(
            "nothing-to-lock",
            f"{recipe_file} lists no `packages`, so its toolchain is pinned as it is.",
            "No lock file is needed until the recipe lists `packages`.",
        )
    target = recipe_file.with_name(LOCK_FILE)
    archs = parse_archs(recipe.archs)
    named: Sequence[str | None] = toolchains_in(recipe.toolchain) or (None,)
    names = {choose_toolchain(name, archs, toolchains()).name for name in named if packages}
    if target.exists():
        names |= {lock.name for lock in read_lock_file(target.read_bytes())}
    locks = [
        extend_lock(toolchains()[name], packages, settings.cache, settings.conda_mirror)
        for name in sorted(names & toolchains().keys() if packages else ())
    ]
    environments = f',"pythons":{_listed(pythons)}' if pythons else ""
    target.write_text(f'{{"format":1,"toolchains":{_listed(locks)}{environments}}}\n')
    return target


def _listed(pins: Iterable[Lock | PythonEnvironment]) -> str:
    """One package to a line, for readable diffs."""
    entries = ",\n".join(each.encode().decode() for each in pins).replace('{"file"', '\n  {"file"')
    return f"[\n{entries}\n]"
