"""Where GPU tests go. These GPU workers are announcements; test_on_a_gpu.py has real ones."""

import pytest
from support.announced import A100, H100, announced, claim
from support.service import eventually, running_service
from support.tested import KERNEL, LIBRARY, build_with, counts, run_later, said, shell, summary

from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.actions.action import Result
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.cases import CASES, Case, Cases
from cukiln.settings import Settings

PROGRAM = {"t": {"sources": ["t.cpp"], "gpu": True}}
FILES = {"t.cpp": "int run_fill(int); int main() { return run_fill(0) != 42; }"}
STEP = "default/test:t"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its own worker sees no GPU, whatever the machine has."""
    with running_service(tmp_path_factory.mktemp("home"), env={"CUDA_VISIBLE_DEVICES": ""}) as it:
        yield it


@pytest.fixture(scope="module")
def inside(service):
    return Service.open(Settings(home=service.home))


def hand_in_a_pass(inside, gpu):
    lease = eventually(lambda: claim(inside, gpu))
    cases = Cases(cases=[Case(name="t", outcome="passed")]).model_dump_json().encode()
    outputs = {CASES: Entry("file", *inside.blobs.put(cases))}
    DatabaseCoordinator(inside).finish(lease, Result(exit_status=0, outputs=outputs))


def test_with_no_gpu_a_test_is_not_run_and_never_passed(service):
    build = build_with(service, PROGRAM, FILES)
    assert (build["status"], counts(build["tests"])) == ("succeeded", (0, 0, 0, 1))
    assert [(p["severity"], p["code"]) for p in build["problems"]] == [("warning", "test-not-run")]
    assert service.steps(build)[STEP]["state"] == "skipped"
    assert b'<skipped type="not-run"' in service.read(build, "test-reports/junit.xml")


def test_a_required_test_that_is_not_run_fails_the_build(service):
    build = build_with(service, {"t": shell("true", gpu=True, required=True)})
    assert (build["status"], counts(build["tests"])) == ("failed", (0, 0, 0, 1))


@pytest.mark.parametrize(
    ("gpu", "reason"),
    [(H100, "no code for a 9.0 GPU"), (A100.model_copy(update={"driver": "535.1"}), "driver 580")],
)
def test_a_gpu_that_cannot_run_the_code_is_not_used(service, inside, gpu, reason):
    with announced(inside, gpu):
        build = build_with(service, PROGRAM, FILES)
    assert counts(build["tests"]) == (0, 0, 0, 1)
    assert reason in said(build)


def test_a_test_goes_to_the_gpu_that_fits_and_is_not_run_if_that_leaves(service, inside):
    with announced(inside, H100, A100):
        build = build_with(service, {"t": shell("true", gpu=True)}, wait=0)
        eventually(lambda: STEP in service.steps(build))
        assert claim(inside, H100) is None
        assert any(len(worker["gpus"]) == 2 for worker in service.items("/workers"))
    build = service.finish(build)
    assert (build["status"], counts(build["tests"])) == ("succeeded", (0, 0, 0, 1))
    assert "A100 (8.0, driver 580.1) has left" in said(build)


def test_tests_run_later_compile_nothing_and_are_keyed_on_gpu_and_driver(service, inside):
    build = build_with(service, PROGRAM, FILES, no_cache=True)
    for gpu in (A100, A100.model_copy(update={"driver": "590.2"})):
        with announced(inside, gpu):
            later = service.http.post(f"/builds/{build['id']}/tests").json()
            hand_in_a_pass(inside, gpu)
            later, again = service.finish(later), run_later(service, build)
        assert [name for name, step in service.steps(later).items() if step["worker"]] == [STEP]
        assert later["compiles"] == {"total": 1, "done": 1, "reused": 1}
        assert summary(service, later)["t"]["gpu"] == gpu.model_dump()
        assert (later["tests"]["cached"], again["tests"]["cached"]) == (0, 1)


def test_an_untrusted_build_gets_no_gpu(service, inside):
    recipe = {"kernels": LIBRARY, "tests": {"t": shell("true", gpu=True)}}
    source = {"files": {"k.cu": KERNEL}}
    asked = BuildRequest(source=source, recipe=recipe, archs=["80"], toolchain="cuda-13.0")
    with announced(inside, A100):
        request = submit.resolved(inside, asked, untrusted=True)
        build = service.finish({"id": submit.submit_resolved(inside, request, None)})
    assert counts(build["tests"]) == (0, 0, 0, 1)
    assert "untrusted" in said(build)
