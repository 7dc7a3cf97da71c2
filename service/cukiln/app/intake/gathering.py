"""Puts a request's source tree together from what is stored and what workers have fetched."""

import posixpath
from functools import lru_cache

from cukiln import catalog
from cukiln.app.intake import sources
from cukiln.core.plan.fetching import FETCHED, Fetched
from cukiln.core.plan.steps import Finished
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import AskedSource, BuildRequest, Fetch, GitSource, Request
from cukiln.core.sources.gaps import Gaps, find_gaps
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.sources.urls import Url
from cukiln.store.blobs import BlobStore

SOURCE_STEP = "source"
HISTORY_STEP = "source:history"


class Gathering:
    """Each part that is not there yet is noted in `fetches`."""

    def __init__(self, blobs: BlobStore, asked: BuildRequest, finished: Finished) -> None:
        self.asked = asked
        """With inline files replaced by their digest."""
        self.name = ""
        self.git: GitSource | None = None
        self.fetches: dict[str, Fetch] = {}
        self.warnings: list[Problem] = []
        self._blobs = blobs
        self._finished = finished

    def own_tree(self, recipe: Recipe | None) -> Tree | None:
        """The sources without the downloads. `recipe` is the one that came with the request."""
        source = self.asked.source
        if source is None:
            return self._of_recipe(recipe)
        if source.git:
            self.name, self.git = source.name or source.git.url, source.git
            return self._take(SOURCE_STEP, Fetch(what="git", **source.git.model_dump()))
        if source.digest:
            self.name = source.name or "upload"
            return sources.stored_tree(self._blobs, source.digest)
        tree = sources.store_files(self._blobs, source.files or {})
        self.name = source.name or next(iter(tree), "files")
        stored = AskedSource(digest=tree.digest, name=self.name[:200])
        self.asked = self.asked.model_copy(update={"source": stored})
        return tree

    def completed(self, tree: Tree | None, recipe: Recipe) -> Tree | None:
        """With the recipe's downloads, and the history if it asks for that."""
        parts: dict[str, Tree | Entry | None] = {}
        for name, download in recipe.downloads.items():
            fetch = Fetch(
                what="archive" if download.unpack else "file",
                url=download.url,
                sha256=download.sha256,
            )
            place, part = download.place(name), self._take(f"download:{name}", fetch)
            if place in parts:
                raise RefusedError(
                    "bad-recipe",
                    f"downloads.{name} and another download both go to {place}.",
                    "Give each its own `path`.",
                )
            parts[place] = part
            if part is not None and not download.unpack:
                (file,) = part.values()
                parts[place] = file._replace(kind="executable") if download.executable else file
        if recipe.git.describe and tree is not None:
            parts |= self._history(tree)
        if tree is None or self.fetches:
            return None
        if parts:
            # Outer places first, so that one download may lie inside another.
            for place in sorted(parts):
                tree = _placed(tree, place, parts[place] or Tree())
            tree.check()
            self._blobs.put_tree(tree)
        return tree

    def at_its_commit(self) -> BuildRequest:
        """`asked`, with the commit that its git source was found at."""
        if not (self.git and self.asked.source):
            return self.asked
        source = self.asked.source.model_copy(update={"git": self.git})
        return self.asked.model_copy(update={"source": source})

    def _history(self, tree: Tree) -> dict[str, Tree | None]:
        if self.git:
            fetch = Fetch(what="history", url=self.git.url, commit=self.git.commit)
            return {".git": self._take(HISTORY_STEP, fetch)}
        if ".git/HEAD" in tree:
            return {}
        message = "The recipe asks for `git describe`, but these sources came without a history."
        remedy = "Build from the repository's URL instead."
        self.warnings.append(Problem("warning", "no-history", message, remedy))
        return {}

    def _of_recipe(self, recipe: Recipe | None) -> Tree | None:
        name = self.asked.recipe
        folder = catalog.recipe_folder(name) if isinstance(name, str) else None
        if recipe and recipe.source:
            self.name = folder.name if folder else str(Url.parse(recipe.source.url))
            return self._take(SOURCE_STEP, Fetch(what="archive", **recipe.source.model_dump()))
        if folder is None or not catalog.has_sources(folder):
            raise RefusedError(
                "no-source",
                "The request names no source, and its recipe has no sample of its own.",
                'Add "source", with "files", "git" or the "digest" of an upload.',
            )
        self.name = folder.name
        return sources.store_folder(self._blobs, folder)

    def _take(self, step: str, fetch: Fetch) -> Tree | None:
        if step not in self._finished:
            self.fetches[step] = fetch
            return None
        fetched = read_fetched(self._blobs, self._finished, step)
        self.warnings += fetched.warnings
        if self.git and fetched.commit:
            self.git = self.git.model_copy(update={"commit": fetched.commit})
        return self._blobs.tree(fetched.tree)


def read_fetched(blobs: BlobStore, finished: Finished, step: str) -> Fetched:
    return Fetched.model_validate_json(blobs.get(finished[step][FETCHED].content))


@lru_cache(maxsize=64)
def gaps_in(blobs: BlobStore, source: str) -> Gaps:
    return find_gaps(blobs.tree(source), blobs.get)


def project_files(blobs: BlobStore, tree: Tree, folder: str) -> ProjectFiles:
    return ProjectFiles(
        tree, lambda path: blobs.get(tree[path].content), posixpath.normpath(folder)
    )


def files_of(blobs: BlobStore, request: Request) -> ProjectFiles:
    driver = driver_of(request.recipe)
    return project_files(blobs, blobs.tree(request.source), driver[1].folder if driver else ".")


def _placed(tree: Tree, place: str, part: Tree | Entry) -> Tree:
    """What was at the place goes, so that a stale copy never mixes with the download."""
    kept = tree.where(lambda path: not f"{path}/".startswith(f"{place}/"))
    if isinstance(part, Entry):
        return kept.overlaid({place: part})
    return kept.overlaid({f"{place}/{path}": entry for path, entry in part.items()})
