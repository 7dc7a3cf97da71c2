"""Runs a fetch step."""

import math
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cukiln.core.actions.action import Result
from cukiln.core.plan.fetching import FETCHED, Fetched, fetch_of
from cukiln.core.problems import RefusedError
from cukiln.core.request import Fetch
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.sources.urls import AllowList, Credentials, Url
from cukiln.git_history import history_files
from cukiln.network.retries import HostDownError, NetworkError, retry_while_down
from cukiln.store.fetched import prune_fetched
from cukiln_worker.fetch.checkout import Checkout
from cukiln_worker.fetch.downloads import Downloads
from cukiln_worker.fetch.mirror import open_mirror
from cukiln_worker.fetch.network import Network
from cukiln_worker.fetch.own_repository import RepositoryError
from cukiln_worker.jobs.job import Job


def fetch_sources(job: Job) -> Result:
    started, blobs, fetch = time.monotonic(), job.blobs, fetch_of(job.action)
    try:
        with ExitStack() as stack:
            fetched = _fetch_with_retries(job, fetch, _downloads(job, fetch, stack))
    except RefusedError as error:
        return Result(
            problem=error.problem(),
            blame="request",
            repository_refused=isinstance(error, RepositoryError),
            log=job.log.store(),
        )
    except NetworkError as error:
        return Result(problem=error.problem(), blame="service", log=job.log.store())
    return Result(
        exit_status=0,
        outputs={FETCHED: Entry("file", *blobs.put(fetched.model_dump_json().encode()))},
        log=job.log.store(),
        seconds=round(time.monotonic() - started, 3),
    )


def _fetch_with_retries(job: Job, fetch: Fetch, downloads: Downloads) -> Fetched:
    """The whole fetch is repeated, so that no mirror stays locked during a pause.

    That costs little, since the commits and files that have arrived are kept.
    """

    def wait(error: HostDownError, pause: float) -> None:
        downloads.say(f"{error.cause} Trying again in {pause:.1f} s")
        if time.monotonic() + pause > downloads.network.deadline or job.cancelled.wait(pause):
            raise error

    attempt = _Attempts(job, fetch, downloads)
    return retry_while_down(attempt, job.settings.fetch_retry_seconds, wait)


@dataclass
class _Attempts:
    """Tries without the project's token first, so an expired one cannot fail a public fetch.

    The token is tried before any pause, since forges limit anonymous clients much sooner.
    """

    job: Job
    fetch: Fetch
    downloads: Downloads
    _failure_without_token: RefusedError | HostDownError | None = None

    def __call__(self) -> Fetched:
        if self._failure_without_token is None:
            try:
                return _fetch(self.fetch, self.downloads)
            except (RefusedError, HostDownError) as error:
                if self._with_token is None:
                    raise
                self._failure_without_token = error
        assert self._with_token is not None
        try:
            return _fetch(self.fetch, self._with_token)
        except RepositoryError:
            if not isinstance(outage := self._failure_without_token, HostDownError):
                raise
            # The token is no good, but the repository may be public.
            self._failure_without_token = None
            raise outage from None

    @cached_property
    def _with_token(self) -> Downloads | None:
        job, url = self.job, self.fetch.url
        if (token := job.coordinator.forge_token(job.lease, url, job.cancelled)) is None:
            return None
        others = job.settings.git_credentials.get_secret_value()
        credentials = Credentials(f"{Url.parse(url)}=x-access-token:{token},{others}")
        return self.downloads.with_credentials(credentials)


def _downloads(job: Job, fetch: Fetch, stack: ExitStack) -> Downloads:
    def say(text: str) -> None:
        text = text.encode(errors="replace").decode()
        job.meter.show(text)
        job.log.write(f"{text}\n".encode())

    settings = job.settings
    network = Network(
        AllowList(settings.git_allow),
        Credentials(settings.git_credentials.get_secret_value()),
        job.cancelled,
        time.monotonic() + job.limits.seconds,
    )
    folder = settings.home / "fetched"
    folder.mkdir(exist_ok=True)
    prune_fetched(settings.home, time.time() - (settings.keep_days or math.inf) * 86400)
    if fetch.untrusted:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
    return Downloads(network, job.blobs, folder, say, reuses=not fetch.untrusted)


def _fetch(fetch: Fetch, downloads: Downloads) -> Fetched:
    url, blobs = Url.parse(fetch.url), downloads.blobs
    if fetch.what == "git":
        checkout = Checkout(fetch, downloads)
        commit, tree = checkout.run()
        downloads.say(f"Fetched commit {commit}")
        return Fetched(tree=blobs.put_tree(tree), commit=commit, warnings=checkout.warnings)
    if fetch.what == "history":
        assert fetch.commit is not None
        downloads.say(f"Fetching the history of {url}")
        with open_mirror(url, downloads.network, downloads.folder) as mirror:
            mirror.fetch_history(fetch.commit)
            files = history_files(mirror.git, fetch.commit)
        entries = {path: Entry("file", *blobs.put(content)) for path, content in files.items()}
        tree = Tree(entries | {"refs": Entry("folder")})
    elif fetch.what == "archive":
        tree = downloads.unpacked(url, fetch.sha256)
    else:
        tree = Tree({"file": downloads.file(url, fetch.sha256)})
    return Fetched(tree=blobs.put_tree(tree))
