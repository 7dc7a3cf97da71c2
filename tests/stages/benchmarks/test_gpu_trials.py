"""What surrounds a trial on a GPU. These workers are announcements, and run nothing."""

import ctypes

import pytest
from support.announced import A100, H100, announced, claim
from support.service import eventually, running_service
from support.tested import said
from support.timed import ending, runs, time_again, timings

from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.service import Service
from cukiln.binaries.names import demangled
from cukiln.core.actions.action import Result
from cukiln.core.sources.tree import Entry
from cukiln.core.timing.results import RESULTS, Results
from cukiln.core.timing.samples import read_launches
from cukiln.core.timing.trial import Trial
from cukiln.settings import Settings

KERNEL = """__global__ void __launch_bounds__(256, %d) hungry(float* p) {
  float kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = ((volatile float*)p)[i];
  for (int i = 0; i < 64; ++i) ((volatile float*)p)[i] = kept[63 - i];
}
void launch() { hungry<<<8, 256>>>(nullptr); }"""
RECIPE = {
    "kernels": {"k": {"sources": ["k.cu"], "outputs": ["archive"], "nvcc": ["-Xptxas=-v"]}},
    "benchmarks": {"b": {"sources": ["b.cpp"]}},
    "gates": {"slower": "3%"},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its own worker sees no GPU, whatever the machine has."""
    with running_service(tmp_path_factory.mktemp("home"), env={"CUDA_VISIBLE_DEVICES": ""}) as it:
        yield it


@pytest.fixture(scope="module")
def inside(service):
    return Service.open(Settings(home=service.home))


def build_for(service, blocks, wait=800, recipe=RECIPE, **request):
    files = {"k.cu": KERNEL % blocks, "b.cpp": "void launch(); int main() { launch(); }"}
    return service.submit(files, wait=wait, recipe=recipe, **request)


@pytest.fixture(scope="module")
def base(service):
    return build_for(service, 1)


def hand_in(inside, *nanoseconds):
    """Does a GPU worker's part, with one time for each side. Returns the trial's action."""
    lease = eventually(lambda: claim(inside, A100))
    trial = Trial(lease.action.trial)
    while order := trial.next_round(0):
        for side in order:
            lines = ["K _Z6hungryPf\n", f"0 8x1x1 256x1x1 0 32 1 {nanoseconds[side]}\n"]
            trial.add(side, read_launches([lines], demangled))
    results = Results(rows=trial.results(), failures={}, rounds=4, seconds=1, conditions=None)
    outputs = {RESULTS: Entry("file", *inside.blobs.put(results.model_dump_json().encode()))}
    DatabaseCoordinator(inside).finish(lease, Result(exit_status=0, outputs=outputs))
    return lease.action


def test_with_no_gpu_the_benchmark_and_the_gate_are_not_run_in_plain_sight(service, base):
    build = build_for(service, 8, baseline=base["id"])
    assert ending(build) == ("succeeded", "benchmark-not-run", "gate-incomplete")
    assert (build["benchmarks"]["measured"], build["benchmarks"]["not_run"]) == (0, 1)
    assert "The gate slower was NOT RUN" in said(build) and "cukiln bench" in said(build)
    assert (
        service.http.get(f"/builds/{build['id']}/gates").json()["gates"][0]["status"] == "not-run"
    )
    assert "benchmark:timer" not in service.steps(build)


def test_a_required_benchmark_that_is_not_run_fails_the_build(service):
    recipe = RECIPE | {"benchmarks": {"b": {"sources": ["b.cpp"], "required": True}}, "gates": None}
    assert ending(build_for(service, 1, recipe=recipe)) == ("failed", "benchmark-not-run")


def test_a_gpu_that_joins_later_times_both_builds_and_the_cause_is_named(
    service, inside, base, tmp_path
):
    build = build_for(service, 8)
    with announced(inside, H100, A100):
        later = time_again(service, build, wait=0, against=base["id"])
        action = hand_in(inside, 100_032, 150_048)
        later = service.finish(later)
    assert ending(later) == ("failed", "gate-slower") and later["compiles"]["reused"] == 1
    (timing,) = timings(service, later)
    assert (timing["name"], timing["shape"], timing["kernel"]) == (
        "hungry(float*)",
        "<<<8, 256>>>",
        1,
    )
    assert [cause.split()[0] for cause in timing["causes"]] == [
        "spill",
        "occupancy",
        "instructions",
    ]
    assert "Likely cause: spill bytes 0 → " in said(later)
    assert runs(service, later)[0]["gpu"] == A100.model_dump()
    assert all(side.test.runtime for side in action.sides)
    for path, entry in inside.blobs.tree(action.tree).items():
        (tmp_path / path.rpartition("/")[2]).write_bytes(inside.blobs.get(entry.content))
    assert ctypes.CDLL(str(tmp_path / "timer.so")).InitializeInjection
    assert ctypes.CDLL(str(tmp_path / "libcupti.so")).cuptiActivityEnable
    assert (tmp_path / "libgcc_s.so.1").read_bytes().startswith(b"\x7fELF")


def test_a_change_within_the_timers_ticks_but_beyond_the_gate_is_no_pass(service, inside, base):
    with announced(inside, A100):
        build = build_for(service, 8, wait=0, baseline=base["id"])
        hand_in(inside, 10_240, 11_264)
        build = service.finish(build)
    assert ending(build) == ("succeeded", "gate-incomplete") and "too short" in said(build)


def test_a_trial_is_not_run_if_its_gpu_leaves(service, inside, base):
    with announced(inside, A100):
        later = time_again(service, base, wait=0)
        eventually(lambda: "default/benchmark:b" in service.steps(later))
    assert service.finish(later)["benchmarks"]["not_run"] == 1


def test_a_baseline_for_another_gpu_is_not_compared(service, inside):
    other = build_for(service, 1, archs=["90"])
    with announced(inside, A100):
        build = build_for(service, 1, wait=0, baseline=other["id"])
        assert len(hand_in(inside, 100_032).sides) == 1
        build = service.finish(build)
    assert "has no code for A100" in said(build)
