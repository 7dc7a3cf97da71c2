"""Under `tune`, starts a build again without the variants that failed to build.

What the others had compiled comes from the cache. The stored request then holds only variants that
build, so every later stage and every rebuild sees an ordinary build.
"""

import re
from collections.abc import Sequence

from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.app.engine.advance import MOST_FAILURES
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.engine.stage import Change
from cukiln.core.diagnosis.excerpts import lines_of
from cukiln.core.problems import Problem
from cukiln.core.states import OPEN_STEPS, StepRole
from cukiln.core.tuning import DROPPED

_LONGEST_CAUSE = 400
_ERROR = re.compile(r"\b(error|fatal|undefined reference)\b", re.IGNORECASE)


def without_failed_variants(build: Build, failed: Sequence[StepRecord]) -> Change | None:
    """None if the failures stand."""
    request, by_variant = build.request, dict[str, StepRecord]()
    # A child's log says more than its driver's.
    for each in sorted(failed, key=lambda each: each.parent is None):
        by_variant.setdefault(each.step.variant, each)
    kept = {name: flags for name, flags in request.variants.items() if name not in by_variant}
    # Dropping a variant does not help if a shared step failed, or the service did.
    is_general = "" in by_variant or any(each.result.blame == "service" for each in failed)
    if not request.tune or is_general or not kept:
        return None
    # A restart stops what is running, so failures are collected for as long as the build goes on.
    if len(failed) < MOST_FAILURES and any(s.state in OPEN_STEPS for s in build.steps.values()):
        return Change()
    warnings = [_dropped(build, variant, step) for variant, step in by_variant.items()]
    changes = {"variants": kept, "warnings": (*request.warnings, *warnings)}
    return Change(request=request.model_copy(update=changes), restart_keeping=[StepRole.SOURCE])


def _dropped(build: Build, variant: str, failed: StepRecord) -> Problem:
    if problem := failed.result.problem:
        said = problem.message
    else:
        lines = lines_of(read_for_diagnosis(build.service.blobs, failed.result.log))
        said = next(filter(_ERROR.search, lines), lines[-1] if lines else "It wrote no log.")
    cause = (
        f"The variant {variant} does not build, and was dropped: {said[:_LONGEST_CAUSE].strip()}"
    )
    return Problem("warning", DROPPED, cause, "`cukiln build` with its flags shows the whole log.")
