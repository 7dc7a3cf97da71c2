"""Warns of identical headers that planning did not tell apart, such as generated ones."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import observe_all
from cukiln.core.digest import is_digest
from cukiln.core.problems import Problem
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.twins import Twins, directives_in
from cukiln_worker.jobs.job import Handler, Job

_MOST_WARNINGS = 5


def warning_of_twin_headers(handler: Handler) -> Handler:
    def handle(job: Job) -> Result:
        result, blobs = handler(job), job.blobs
        if (reads := result.reads) is None:
            return result
        repeated = _repeated(json.loads(blobs.get(reads.common)) | reads.own)
        if not repeated:
            return result
        tree = blobs.tree(job.action.tree)
        twins = Twins(tree, repeated, cache(lambda digest: directives_in(blobs.get(digest))))
        warnings = tuple(_warnings(twins, job.action.parted))[:_MOST_WARNINGS]
        # gcc never looked beside the twin that it skipped, but the warnings depend on those files.
        own = dict(reads.own)
        for path in sorted(twins.looked_at):
            own |= observe_all(tree, [f"{SOURCES}/{path}"]) or {}
        reads = reads.model_copy(update={"own": own})
        return result.model_copy(update={"reads": reads, "warnings": result.warnings + warnings})

    return handle


def _repeated(observed: Mapping[str, str]) -> list[str]:
    """The real paths of the files whose content was seen at another real path too."""
    files = {}
    for path, seen in observed.items():
        content, _, resolved = seen.partition("@")
        if is_digest(content):
            files[resolved or path] = content
    counts = Counter(files.values())
    return [path for path, content in files.items() if counts[content] > 1]


def _warnings(twins: Twins, parted: Mapping[str, int]) -> Iterator[Problem]:
    for kinds in twins.unlike(or_unknown=True):
        first_by_mtime: dict[int, str] = {}
        for path, kind in kinds.items():
            first = first_by_mtime.setdefault(parted.get(path, 0), path)
            if kinds[first] != kind:
                yield Problem(
                    "warning",
                    "twin-headers",
                    f"A compile included both {first} and {path}. They have the same content and "
                    "mtime, so `#pragma once` treats them as one file and skips the second, "
                    "although each may include different files from its own folder.",
                    "Make them differ, for example with a comment that names the folder.",
                )
                break
