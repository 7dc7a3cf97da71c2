"""Fills in a request's defaults from its sources and its recipe, or refuses it."""

import posixpath
from dataclasses import dataclass

from cukiln.app import catalog, sources
from cukiln.core.arch import parse_archs
from cukiln.core.flags import expand_variants
from cukiln.core.problems import RefusedError
from cukiln.core.recipe import LOOSE_KERNELS, Recipe
from cukiln.core.recipe_text import FILE_NAME, parse_recipe, recipe_from
from cukiln.core.request import BuildRequest, Request
from cukiln.core.text import decode_text
from cukiln.core.toolchain import Lock
from cukiln.core.toolchain_choice import choose_toolchain
from cukiln.core.tree import Tree
from cukiln.store.blobs import BlobStore


@dataclass(frozen=True)
class FoundRecipe:
    name: str | None
    recipe: Recipe
    lock_text: str | None = None


def resolve(blobs: BlobStore, asked: BuildRequest) -> Request:
    source_name, tree = _source(blobs, asked)
    found = _recipe(blobs, asked, tree)
    recipe = _with_default_kernels(found.recipe, tree)
    archs = parse_archs(asked.archs or recipe.archs)
    if not archs:
        raise RefusedError(
            "no-arch",
            "Neither the request nor a recipe names a GPU arch.",
            'Add --arch 80,90a (in JSON, "archs"), or set `archs` in cukiln.toml.',
        )
    variants = expand_variants(asked.flags, recipe.flags)
    base = choose_toolchain(asked.toolchain or recipe.toolchain, archs, catalog.toolchains())
    packages = tuple(sorted(set(recipe.packages)))
    lock = _locked(base, packages, found.lock_text)
    return Request(
        source_name=source_name,
        source=tree.digest,
        recipe_name=found.name,
        recipe=recipe,
        archs=tuple(map(str, archs)),
        toolchain_name=base.name,
        toolchain=blobs.put((lock or base).encode()).digest,
        unsolved_packages=() if lock else packages,
        variants=variants,
        only=asked.only,
        baseline=asked.baseline,
        no_cache=asked.no_cache,
    )


def _source(blobs: BlobStore, asked: BuildRequest) -> tuple[str, Tree]:
    source = asked.source
    if source is None:
        folder = catalog.recipe_folder(asked.recipe) if isinstance(asked.recipe, str) else None
        if folder is None or not catalog.has_sources(folder):
            raise RefusedError(
                "no-source",
                "The request names no source, and its recipe has no sample of its own.",
                'Add "source", with "files" or the "digest" of an upload.',
            )
        return folder.name, sources.store_folder(blobs, folder)
    if source.files is not None:
        tree = sources.store_files(blobs, source.files)
        return source.name or next(iter(tree), "files"), tree
    if source.digest is not None:
        return source.name or "upload", sources.stored_tree(blobs, source.digest)
    raise RefusedError(
        "git-unsupported",
        "This service does not clone git repositories.",
        "Clone it yourself, and build the folder.",
    )


def _recipe(blobs: BlobStore, asked: BuildRequest, tree: Tree) -> FoundRecipe:
    def text_at(path: str) -> str | None:
        entry = tree.file_at(path)
        return decode_text(blobs.get(entry.content)) if entry else None

    if asked.recipe_text is not None:
        return FoundRecipe(None, parse_recipe(asked.recipe_text, "The recipe"), asked.lock_text)
    if isinstance(asked.recipe, dict):
        return FoundRecipe(None, recipe_from(asked.recipe), asked.lock_text)
    path = asked.recipe or FILE_NAME
    if path not in catalog.recipe_folders() and (text := text_at(path)) is not None:
        lock_path = posixpath.join(posixpath.dirname(path), catalog.LOCK_FILE_NAME)
        return FoundRecipe(path, parse_recipe(text, path), text_at(lock_path))
    if not asked.recipe:
        return FoundRecipe(None, Recipe())
    folder = catalog.recipe_folder(asked.recipe)
    lock_file = folder / catalog.LOCK_FILE_NAME
    lock_text = lock_file.read_text() if lock_file.exists() else None
    return FoundRecipe(asked.recipe, catalog.read_recipe(folder / FILE_NAME), lock_text)


def _with_default_kernels(recipe: Recipe, tree: Tree) -> Recipe:
    if recipe.kernels:
        return recipe
    if not recipe.generate and not any(path.endswith(".cu") for path in tree):
        raise RefusedError(
            "nothing-to-build",
            f"The sources hold no .cu file, and no {FILE_NAME} says what to build.",
            "Build the folder that holds the kernels, or run `cukiln init` there.",
        )
    return recipe.model_copy(update={"kernels": LOOSE_KERNELS.kernels})


def _locked(base: Lock, packages: tuple[str, ...], lock_text: str | None) -> Lock | None:
    """The lock with the recipe's packages, or None if the build has to solve them."""
    if not packages:
        return base
    for lock in catalog.read_lock_file(lock_text) if lock_text else ():
        if lock.name == base.name:
            if lock.extras != packages:
                raise RefusedError(
                    "stale-lock",
                    f"{catalog.LOCK_FILE_NAME} was made for the packages {list(lock.extras)}, "
                    f"but the recipe lists {list(packages)}.",
                    "Run `cukiln toolchain lock`.",
                )
            return lock
    return None
