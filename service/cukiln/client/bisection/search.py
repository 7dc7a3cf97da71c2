"""Builds commits until one is left that can be the first bad one."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cukiln.client.bisection.judging import Checks, Verdict, checks_of, refused
from cukiln.client.calls import Client
from cukiln.client.models import Build
from cukiln.core.problems import RefusedError
from cukiln.core.wording import count, some

if TYPE_CHECKING:
    from cukiln.client.bisection.repository import Repository


@dataclass(frozen=True)
class Tried:
    commit: str
    subject: str
    verdict: Verdict
    build: str | None
    """None if the request was refused."""
    reason: str


@dataclass
class Bisection:
    first_bad: str | None = None
    """None if commits that could not be judged leave several `candidates`."""
    candidates: list[str] = field(default_factory=list)
    sought: str = ""
    """What the bad commit fails, in words."""
    tried: list[Tried] = field(default_factory=list)


def bisect(
    client: Client,
    source: str | os.PathLike[str],
    good: str,
    bad: str,
    *,
    notify: Callable[[str], None] = lambda message: None,
    wait: Callable[[Build], Build] | None = None,
    **asked: Any,
) -> Bisection:
    """`source` is a folder in a git repository, or a URL. `asked` are as for `Client.submit`."""
    # Every command imports this module, and only this one needs these.
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from cukiln.client.bisection.repository import Repository

    with TemporaryDirectory(prefix="cukiln-bisect-") as scratch:
        repository = Repository(os.fspath(source), Path(scratch))
        waiting = wait or (lambda build: client.wait(build.id))
        return _Search(client, repository, asked, notify, waiting).run(good, bad)


@dataclass
class _Search:
    client: Client
    repository: "Repository"
    asked: dict[str, Any]
    notify: Callable[[str], None]
    wait: Callable[[Build], Build]
    found: Bisection = field(default_factory=Bisection)
    baseline: str | None = None

    def run(self, good_ref: str, bad_ref: str) -> Bisection:
        good, bad = map(self.repository.commit_of, (good_ref, bad_ref))
        if good == bad or not self.repository.leads_to(good, bad):
            raise RefusedError(
                "not-an-ancestor",
                f"{good_ref} is not an ancestor of {bad_ref}.",
                "Swap them, or give the result of `git merge-base` as --good.",
            )
        sought = self._check_ends(good, bad)
        goods, skipped, misses = [good], set[str](), 0
        while True:
            suspects = self.repository.suspects(bad, goods)
            if not (untried := [each for each in suspects if each != bad and each not in skipped]):
                break
            self.notify(f"{count(len(suspects), 'commit')} left.")
            # Commits that do not build come in runs, so each skip looks further from the middle.
            commit = untried[min(2**misses - 1, len(untried) // 2)]
            checks = self._build(commit)
            verdict = self._record(commit, checks, checks.verdict(sought))
            misses = misses + 1 if verdict == "skipped" else 0
            if verdict == "good":
                goods.append(commit)
            elif verdict == "bad":
                bad = commit
            else:
                skipped.add(commit)
        self.found.candidates = suspects
        self.found.first_bad = bad if len(suspects) == 1 else None
        return self.found

    def _check_ends(self, good: str, bad: str) -> list[str]:
        """Returns the checks that the bad commit fails and the good one does not."""
        first = self._build(good)
        self.baseline = first.build
        last = self._build(bad)
        sought = [name for name in last.failed() if name not in first.failed()]
        if first.failed() and (not sought or first.verdict(sought) != "good"):
            cause = f"The good commit fails {some(first.failed(), 3)} itself. {first.reason}"
            raise RefusedError("good-fails", cause.strip(), "Name an earlier one that passes.")
        if not sought:
            cause = f"The bad commit passes every check, in build {last.build}. {last.reason}"
            remedy = "Give the recipe a gate or a test that shows the fault; see --recipe."
            raise RefusedError("bad-passes", cause.strip(), remedy)
        self.found.sought = some(sought, 3)
        self._record(good, first, "good")
        self._record(bad, last, "bad")
        return sought

    def _build(self, commit: str) -> Checks:
        try:
            source = self.repository.source_at(self.client, commit)
            build = self.client.submit(**self.asked, source=source, baseline=self.baseline)
        except RefusedError as error:
            # The request itself may be at fault, and then its own remedy is the one to give.
            if self.baseline is None:
                cause = f"The good commit cannot be built. {error.cause}"
                raise RefusedError(error.code, cause, error.remedy) from error
            return refused(error.cause)
        build = self.wait(build)
        if build.status == "cancelled":
            raise RefusedError("cancelled", f"The build {build.id} was cancelled.", "Start again.")
        if build.combinations:
            cause = "The request is a matrix, and bisecting needs one build of each commit."
            raise RefusedError("is-a-matrix", cause, "Name one toolchain, Python and torch.")
        return checks_of(self.client, build)

    def _record(self, commit: str, checks: Checks, verdict: Verdict) -> Verdict:
        subject, reason = (
            self.repository.subject_of(commit),
            "" if verdict == "good" else checks.reason,
        )
        self.found.tried.append(Tried(commit, subject, verdict, checks.build, reason))
        why = f": {reason.splitlines()[0]}" if reason and verdict == "skipped" else ""
        self.notify(f"{commit[:12]} is {verdict} ({subject}){why}")
        return verdict
