"""The worker's copy of one remote repository, which grows by the commits that builds ask for."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from cukiln.core.digest import key_of
from cukiln.core.problems import CukilnError, RefusedError, ServiceError, suggest
from cukiln.core.sources.urls import Url
from cukiln.git_history import GitError
from cukiln_worker.fetch.git import Git, Remote
from cukiln_worker.fetch.git_failures import BrokeOffError, fetch_failure
from cukiln_worker.fetch.network import CREDENTIALS_REMEDY, Network, proxy_of
from cukiln_worker.fetch.own_repository import blaming_the_repository

_DISCOVERY = "/info/refs?service=git-upload-pack"
_ALL_TAGS = "+refs/tags/*:refs/tags/*"
_REFS_SUGGESTED = 12


@contextmanager
def open_mirror(url: Url, network: Network, parent: Path) -> Iterator["Mirror"]:
    with blaming_the_repository():
        network.allowed.check(url)
    folder = parent / f"{key_of(url.text)}.git"
    lock = FileLock(folder.with_suffix(".lock"))
    while not lock.is_locked:
        network.check_time()
        with suppress(Timeout):
            lock.acquire(timeout=0.5)
    try:
        folder.mkdir(exist_ok=True)
        # Pruning goes by this time.
        folder.touch()
        _remove_leftovers(folder)
        git = Git(folder, network)
        if not (folder / "objects").exists():
            git.text("init", "--bare", "--quiet", "--template=")
        yield Mirror(url, git, network)
    except GitError as error:
        shutil.rmtree(folder)
        cause = f"The worker's copy of {url} could not be read, and was removed: {error}."
        raise ServiceError("git-failed", cause, "Build again.") from error
    except CukilnError:
        # Half a pack may be what has filled the disk.
        _remove_leftovers(folder)
        raise
    finally:
        lock.release()


def _remove_leftovers(folder: Path) -> None:
    """Those of a git that failed or was killed."""
    for file in (*folder.rglob("*.lock"), *folder.glob("objects/*/tmp_*")):
        file.unlink()


class Mirror:
    def __init__(self, url: Url, git: Git, network: Network) -> None:
        self.url = url
        self.git = git
        self._network = network

    @blaming_the_repository()
    def fetch(self, ref: str | None, commit: str | None) -> str:
        """Returns the commit. A name is looked up each time; a known commit needs no server."""
        if commit is None and re.fullmatch(r"[0-9a-fA-F]{40}", ref or ""):
            ref, commit = None, (ref or "").lower()
        if commit:
            return self._kept(commit) or self._fetch_commit(commit, ref, "--depth=1")
        if full := self._full_name(ref or "HEAD"):
            return self._kept(self._refs[full]) or self._fetch_ref(full)
        if ref and re.fullmatch(r"[0-9a-fA-F]{4,39}", ref):
            self._fetch_all()
            if found := self.git.commit_at(ref):
                return self._keep(found)
        short = [re.sub(r"^refs/(heads|tags)/", "", name) for name in self._refs]
        remedy = suggest(ref or "HEAD", short) if short else "Push a commit first."
        if remedy.count(",") > _REFS_SUGGESTED:
            remedy = "`git ls-remote URL` lists the branches and tags."
        raise RefusedError(
            "unknown-ref", f"{self.url} has no branch, tag or commit {ref or 'HEAD'!r}.", remedy
        )

    @blaming_the_repository()
    def fetch_history(self, commit: str) -> None:
        """The commit with all its ancestors, and the tags as they now stand."""
        self._fetch_all()
        if not self._kept(commit) or (self.git.folder / "shallow").exists():
            self._fetch_commit(commit, None, *self._unshallow())

    def _fetch_commit(self, commit: str, ref: str | None, *depth: str) -> str:
        full = self._full_name(ref or "HEAD")
        try:
            self._pull(*depth, commit)
        except (RefusedError, BrokeOffError):
            # Not every server gives out a commit by its name, or part of a history.
            self._fetch_all(*([full] if full else []))
        if found := self.git.commit_at(commit):
            return self._keep(found)
        raise RefusedError(
            "unknown-ref", f"{self.url} has no commit {commit}.", "Push it, or name another."
        )

    def _fetch_ref(self, full: str) -> str:
        try:
            self._pull("--depth=1", full)
        except (RefusedError, BrokeOffError):
            self._pull(full)
        if found := self.git.commit_at("FETCH_HEAD"):
            return self._keep(found)
        raise RefusedError("unknown-ref", f"{full} is not a commit.", "Name another ref.")

    def _fetch_all(self, *more: str) -> None:
        self._pull(
            *self._unshallow(), "--prune", "+refs/heads/*:refs/remotes/origin/*", _ALL_TAGS, *more
        )

    def _unshallow(self) -> list[str]:
        return ["--unshallow"] if (self.git.folder / "shallow").exists() else []

    def _kept(self, commit: str) -> str | None:
        """The commit, if its fetch completed. An interrupted one leaves it without files or ref."""
        return self.git.commit_at(f"refs/kept/{commit}")

    def _keep(self, commit: str) -> str:
        self.git.text("update-ref", f"refs/kept/{commit}", commit)
        return commit

    def _full_name(self, ref: str) -> str | None:
        names = (ref, f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}")
        return next((name for name in names if name in self._refs), None)

    @cached_property
    def _refs(self) -> dict[str, str]:
        listing = self._ask("ls-remote", "--", self._remote.address)
        found = re.findall(r"^([0-9a-f]{40})\t(HEAD|refs/[^\s:*^]+)(?:\^\{\})?$", listing, re.M)
        # A tag's commit is listed after the tag itself, and so replaces it.
        return {name: target for target, name in found}

    def _pull(self, *words: str) -> None:
        options = [word for word in words if word.startswith("--")]
        refs = [word for word in words if word not in options]
        fixed = ("--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
        self._ask("fetch", *fixed, *options, "--", self._remote.address, *refs)

    def _ask(self, *argv: str) -> str:
        try:
            return self.git.text(*argv, remote=self._remote)
        except GitError as error:
            raise fetch_failure(self.url, str(error)) from None

    @cached_property
    @blaming_the_repository()
    def home(self) -> Url:
        """The repository's URL after redirects, which git itself would follow unchecked."""
        if not self.url.is_http:
            return self.url
        discovery = Url.parse(str(self.url).rstrip("/") + _DISCOVERY)
        with self._network.open(discovery, {"Git-Protocol": "version=2"}) as (last, response):
            if not response.is_success:
                cause = f"{self.url} answered HTTP {response.status_code}."
                raise RefusedError("git-failed", cause, CREDENTIALS_REMEDY)
            return Url.parse(str(last).removesuffix("/info/refs"))

    @cached_property
    def _remote(self) -> Remote:
        url, config = self.home, {}
        if addresses := self._network.check(url):
            listed = ",".join(f"[{each}]" if ":" in each else each for each in addresses)
            config["http.curloptResolve"] = f"{url.host}:{url.port}:{listed}"
        if authorization := self._network.credentials.authorization(url):
            config["http.extraHeader"] = f"Authorization: {authorization}"
        environment = {"GIT_ALLOW_PROTOCOL": url.scheme}
        if url.is_http:
            # Git would read the variables in its own way, and could take another route than ours.
            proxy = proxy_of(url)
            config["http.proxy"] = proxy.geturl() if proxy else ""
            environment |= {"no_proxy": "", "NO_PROXY": ""}
        return Remote(url.text, environment, config)
