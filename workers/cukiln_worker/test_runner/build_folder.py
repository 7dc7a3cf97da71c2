"""Keeps all that a build system wrote, since `make test` and ctest need those files."""

import os

from cukiln.core.actions.action import Result
from cukiln.core.plan.bazel import HOME as BAZEL_HOME
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import MAX_PATH_BYTES, Entry
from cukiln.core.test_reports.cases import BUILT
from cukiln_worker.jobs.job import Handler, Job
from cukiln_worker.jobs.outputs import store_file


def keeping_tree(handler: Handler) -> Handler:
    def handle(job: Job) -> Result:
        result = handler(job)
        if not (job.action.keeps_tree and result.succeeded):
            return result
        return result.model_copy(update={"outputs": result.outputs | _written(job)})

    return handle


def _written(job: Job) -> dict[str, Entry]:
    sources, entries = job.workspace.root / "src", {}
    for changed in job.workspace.changes():
        path = changed.removeprefix(f"{SOURCES}/")
        file = sources / path
        if not _is_kept(path):
            continue
        if file.is_symlink():
            entries[f"{BUILT}/{path}"] = Entry("link", str(file.readlink()))
        elif file.is_file():
            entries[f"{BUILT}/{path}"] = store_file(file, job.blobs)
    # ctest will not start a test whose working folder is missing.
    for folder, inner, files in os.walk(sources):
        path = os.path.relpath(folder, sources)
        if path != "." and _is_kept(path) and not inner and not files:
            entries[f"{BUILT}/{path}"] = Entry("folder")
    return entries


def _is_kept(path: str) -> bool:
    is_storable = path.isprintable() and len(f"{BUILT}/{path}".encode()) <= MAX_PATH_BYTES
    return is_storable and not f"{path}/".startswith(f"{BAZEL_HOME}/")
