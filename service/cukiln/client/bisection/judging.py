"""Says whether a commit fails in the way in which the bad one does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from cukiln.client.calls import Client, build_path
from cukiln.client.models import Build

Verdict = Literal["good", "bad", "skipped"]
_PLANNING, _BUILD = "to be planned", "the build"
_HAS_PASSED_BY_STATE = {"succeeded": True, "measured": True, "same-bytes": True, "failed": False}


class Checks(NamedTuple):
    passed: Mapping[str, bool | None]
    """By each check's name in a sentence. One that gave no answer is absent, or None."""
    reason: str
    build: str | None = None

    def failed(self) -> list[str]:
        return [name for name, passed in self.passed.items() if passed is False]

    def verdict(self, sought: Sequence[str]) -> Verdict:
        answers = {self.passed.get(name) for name in sought}
        return "bad" if False in answers else "skipped" if None in answers else "good"


def refused(cause: str) -> Checks:
    return Checks({_PLANNING: False}, cause)


def checks_of(client: Client, build: Build) -> Checks:
    errors = [each for each in build.problems if each.severity == "error"]
    reason = "\n".join(each.message for each in errors or build.problems)
    if build.refused or build.status not in ("succeeded", "failed"):
        return Checks({_PLANNING: False} if build.refused else {}, reason, build.id)
    passed = dict(_of_recipe(client, build))
    # Whatever fails a build, and is none of those checks, counts as the build itself.
    # The good commit has no baseline, which `missing_baseline` may make an error.
    codes = {each.code for each in errors}
    has_built = codes <= {"no-baseline", "gate-incomplete"} or False in passed.values()
    return Checks({_PLANNING: True, _BUILD: has_built, **passed}, reason, build.id)


def _of_recipe(client: Client, build: Build) -> Iterator[tuple[str, bool | None]]:
    path = build_path(build.id)
    for step in client.steps(build.id):
        if step.kind == "test":
            name = step.name.rpartition(":")[2]
            yield f"the test {name} ({step.variant})", _HAS_PASSED_BY_STATE.get(step.state)
    for run in client.request("GET", f"{path}/benchmarks")["runs"]:
        yield (
            f"the benchmark {run['benchmark']} ({run['variant']})",
            _HAS_PASSED_BY_STATE.get(run["outcome"]),
        )
    for gate in client.request("GET", f"{path}/gates")["gates"]:
        # A timing too noisy to judge gives no verdict. Other gates skip only the kernels that the
        # baseline lacks, which cannot have grown, so those gates pass.
        is_open = gate["status"] == "not-run" or (gate["gate"] == "slower" and gate["not_checked"])
        passed = False if gate["status"] == "failed" else None if is_open else True
        yield f"the gate {gate['gate']}", passed
