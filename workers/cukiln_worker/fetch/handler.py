"""Runs a fetch step."""

import math
import tempfile
import time
from contextlib import ExitStack
from functools import partial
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
from cukiln_worker.jobs.job import Job


def fetch_sources(job: Job) -> Result:
    started, blobs = time.monotonic(), job.blobs
    try:
        fetched = _fetch_with_fallback(job, fetch_of(job.action))
    except RefusedError as error:
        return Result(problem=error.problem(), blame="request", log=job.log.store())
    except NetworkError as error:
        return Result(problem=error.problem(), blame="service", log=job.log.store())
    return Result(
        exit_status=0,
        outputs={FETCHED: Entry("file", *blobs.put(fetched.model_dump_json().encode()))},
        log=job.log.store(),
        seconds=round(time.monotonic() - started, 3),
    )


def _fetch_with_fallback(job: Job, fetch: Fetch) -> Fetched:
    """Tries without the project's token first, so an expired one cannot fail a public fetch."""
    with ExitStack() as stack:
        try:
            return _fetch_with_retries(job, fetch, _downloads(job, fetch, stack))
        except RefusedError:
            token = job.coordinator.forge_token(job.lease, fetch.url, job.cancelled)
            if token is None:
                raise
        granted = f"{Url.parse(fetch.url)}=x-access-token:{token},"
        return _fetch_with_retries(job, fetch, _downloads(job, fetch, stack, granted))


def _fetch_with_retries(job: Job, fetch: Fetch, downloads: Downloads) -> Fetched:
    """The whole fetch is repeated, so that no mirror stays locked during a pause.

    That costs little, since the commits and files that have arrived are kept.
    """

    def wait(error: HostDownError, pause: float) -> None:
        downloads.say(f"{error.cause} Trying again in {pause:.1f} s")
        if time.monotonic() + pause > downloads.network.deadline or job.cancelled.wait(pause):
            raise error

    attempt = partial(_fetch, fetch, downloads)
    return retry_while_down(attempt, job.settings.fetch_retry_seconds, wait)


def _downloads(job: Job, fetch: Fetch, stack: ExitStack, granted: str = "") -> Downloads:
    def say(text: str) -> None:
        text = text.encode(errors="replace").decode()
        job.meter.show(text)
        job.log.write(f"{text}\n".encode())

    settings = job.settings
    network = Network(
        AllowList(settings.git_allow),
        Credentials(granted + settings.git_credentials.get_secret_value()),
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
