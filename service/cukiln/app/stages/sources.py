"""Resolves a request again once workers have fetched the git source or downloads that it lacked."""

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.gathering import SOURCE_STEP, read_fetched
from cukiln.app.intake.resolve import resolve
from cukiln.app.intake.toolchain_changes import with_known_packages


class Sources(Stage):
    def next_steps(self, build: Build) -> Change | None:
        request, blobs = build.request, build.service.blobs
        if not (pending := request.pending) or pending.fetches.keys() - build.finished.keys():
            return None
        # First, so that a build that is then refused still shows its commit.
        if request.git and SOURCE_STEP in build.finished:
            commit = read_fetched(blobs, build.finished, SOURCE_STEP).commit
            if commit != request.git.commit:
                git = request.git.model_copy(update={"commit": commit})
                return Change(request=request.model_copy(update={"git": git}))
        # A build that was queued before an upgrade keeps the sandbox version that it was given.
        request = resolve(
            blobs,
            pending.asked,
            build.finished,
            request.untrusted,
            pending.reviewed,
            default_sandbox=request.sandbox,
        )
        return Change(request=with_known_packages(build.service, request))
