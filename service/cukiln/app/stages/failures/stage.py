"""Diagnoses failed steps. The service does it, since a remedy depends on the request."""

from collections.abc import Sequence

from cukiln import catalog
from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.gathering import files_of, gaps_in
from cukiln.app.stages.failures.amending import amended
from cukiln.app.stages.failures.dropping import without_failed_variants
from cukiln.core.diagnosis.evidence import Project
from cukiln.core.diagnosis.failures import FailedStep, diagnose
from cukiln.core.toolchains.lock import Lock


class Failures(Stage):
    def explain(self, build: Build, failed: Sequence[StepRecord]) -> Change:
        blobs, request = build.service.blobs, build.request
        # While the sources are being fetched, there may be no toolchain yet.
        encoded = blobs.get(request.toolchain) if request.toolchain else None
        gaps = gaps_in(blobs, request.source)
        project = Project(
            request,
            files_of(blobs, request),
            Lock.model_validate_json(encoded) if encoded else Lock(name=""),
            catalog.toolchains(),
            has_empty_submodule=bool(gaps.submodules),
        )
        failures = [
            FailedStep(
                each.step, each.result, read_for_diagnosis(blobs, each.result.log, len(failed))
            )
            for each in sorted(failed, key=lambda each: each.name)
        ]
        problems, amendments = diagnose(project, failures)
        if restart := amended(build, amendments, {each.role for each in failed}):
            return restart
        if dropping := without_failed_variants(build, failed):
            return dropping
        # An empty submodule or an LFS pointer was a warning, until something failed for it.
        causes = list(gaps.causes_of("\n".join(problem.message for problem in problems)))
        return Change(problems=[*problems, *causes], withdrawn={cause.code for cause in causes})
