"""Finds a request's recipe: given with it, bundled, or among its sources."""

import posixpath
import re
from dataclasses import dataclass, replace

from cukiln import catalog
from cukiln.core.problems import Problem, RefusedError, suggest
from cukiln.core.recipe.parsing import parse_recipe, recipe_from
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest
from cukiln.core.sources.file_names import LOCK_FILE, RECIPE_FILE
from cukiln.core.sources.tree import Tree
from cukiln.core.text import code_page_warnings, decode_text
from cukiln.core.toolchains.choice import unresolved_lock
from cukiln.core.toolchains.lock import PythonEnvironment
from cukiln.store.blobs import BlobStore


@dataclass(frozen=True)
class FoundRecipe:
    name: str | None
    recipe: Recipe
    lock_text: str | None = None
    warnings: tuple[Problem, ...] = ()
    pythons: tuple[PythonEnvironment, ...] = ()
    """Those that the lock file pins for a wheel."""


def given_recipe(asked: BuildRequest) -> FoundRecipe | None:
    """The recipe that the request holds or names, or None if it must be found in the sources."""
    if asked.recipe_text is not None:
        return FoundRecipe(None, parse_recipe(asked.recipe_text, "The recipe"), asked.lock_text)
    if isinstance(asked.recipe, dict):
        return FoundRecipe(None, recipe_from(asked.recipe), asked.lock_text)
    if not asked.recipe or not (
        asked.recipe in catalog.recipe_folders() or re.fullmatch(r"[\w-]+", asked.recipe)
    ):
        return None
    folder = catalog.recipe_folder(asked.recipe)
    lock_file = folder / LOCK_FILE
    lock_text = decode_text(lock_file.read_bytes()) if lock_file.exists() else None
    return FoundRecipe(asked.recipe, catalog.read_recipe(folder / RECIPE_FILE), lock_text)


def recipe_among(
    blobs: BlobStore,
    asked: BuildRequest,
    tree: Tree,
    untrusted: bool,
    reviewed: Recipe | None = None,
) -> FoundRecipe:
    def text_at(path: str) -> str | None:
        entry = tree.file_at(path)
        return decode_text(blobs.get(entry.content)) if entry else None

    path = asked.recipe if asked.recipe and isinstance(asked.recipe, str) else RECIPE_FILE
    if (entry := tree.file_at(path)) is None:
        if asked.recipe:
            raise RefusedError(
                "unknown-recipe",
                f"{path[:200]!r} is neither a bundled recipe nor a file in the sources.",
                suggest(path, [*catalog.recipe_folders(), *filter(_is_recipe, tree)]),
            )
        return FoundRecipe(None, Recipe())
    lock_path = posixpath.join(posixpath.dirname(path), LOCK_FILE)
    content = blobs.get(entry.content)
    recipe, warnings = parse_recipe(decode_text(content), path), code_page_warnings(path, content)
    found = FoundRecipe(path, recipe, text_at(lock_path), warnings)
    return _restrict_untrusted(found, asked, reviewed or Recipe()) if untrusted else found


def _is_recipe(path: str) -> bool:
    return posixpath.basename(path) == RECIPE_FILE


def _restrict_untrusted(found: FoundRecipe, asked: BuildRequest, reviewed: Recipe) -> FoundRecipe:
    """Refuses downloads and images that the reviewed recipe lacks, and ignores the lock file."""
    recipe = found.recipe
    known = {(each.url, each.sha256) for each in reviewed.downloads.values()}
    is_new = any((each.url, each.sha256) not in known for each in recipe.downloads.values())
    chosen = ["downloads"] if is_new else []
    is_kept = asked.toolchain or recipe.toolchain == reviewed.toolchain
    if not is_kept and unresolved_lock(recipe.toolchain):
        chosen.append(f"the toolchain {recipe.toolchain}")
    if chosen:
        raise RefusedError(
            "untrusted-recipe",
            f"This build is untrusted, so its {found.name} may not choose {' or '.join(chosen)}.",
            "Have someone with a token review the change and build it.",
        )
    if found.lock_text is None:
        return found
    message = f"This build is untrusted, so its {LOCK_FILE} was not used."
    ignored = Problem("warning", "untrusted-lock", message, "Its packages were solved instead.")
    return replace(found, lock_text=None, warnings=(*found.warnings, ignored))
