"""Reads what a build's tests came to, from the summary among its artifacts."""

import json
from functools import lru_cache

from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.core.problems import NotFoundError
from cukiln.core.test_reports.cases import REPORTS, Case
from cukiln.core.test_reports.reports import Tested
from cukiln.store.blobs import BlobStore

_ORDER = ("failed", "not_run", "skipped", "passed")


def tests_of(service: Service, seq: int) -> list[Tested]:
    try:
        summary = views.find_artifact(service, seq, f"{REPORTS}/summary.json")
    except NotFoundError:
        return []
    return _read(service.blobs, summary.sha256)


def cases_of(tests: list[Tested], words: str, outcome: str) -> list[tuple[Tested, Case]]:
    """The failed ones first."""
    found = (
        (test, case)
        for test in tests
        for case in test.cases
        if outcome in ("", case.outcome)
        and words.lower() in f"{test.variant} {test.name} {case.suite} {case.name}".lower()
    )
    return sorted(found, key=lambda pair: _ORDER.index(pair[1].outcome))


@lru_cache(maxsize=8)
def _read(blobs: BlobStore, digest: str) -> list[Tested]:
    return [Tested.model_validate(test) for test in json.loads(blobs.get(digest))["tests"]]
