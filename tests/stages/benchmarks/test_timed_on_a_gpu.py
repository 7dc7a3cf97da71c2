"""On a real GPU, through the service and its sandbox, with the machine's own toolkit."""

import os

import pytest
from cli.commandline import Shell
from support.forge import Repository
from support.service import running_service
from support.tested import said
from support.timed import ending, runs, timings

from cukiln.folders import recipes_folder
from cukiln_worker.roots.gpus import list_gpus

GPUS = list_gpus()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="there is no GPU")]
ARCHS = [gpu.capability for gpu in GPUS[:1]]
OPTIONS = ("--toolchain", "host", "--arch", *ARCHS)
SPIN = """#include <cuda_runtime.h>
__global__ void spin(float* out) {
  float x = threadIdx.x;
  for (int i = 0; i < %d; ++i) x = x * 1.0001f + 0.5f;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}
extern "C" int run() {
  float* out;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaMalloc(&out, 1 << 24);
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int n = 0; n < 30; ++n) spin<<<%s, 0, stream>>>(out);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&ready, graph, 0);
  cudaGraphLaunch(ready, stream);
  return cudaDeviceSynchronize();
}"""
RECIPE = """
[kernels.k]
sources = ["k.cu"]
outputs = ["shared"]
[benchmarks.script]
run = ["python3", "-c", "import ctypes; exit(ctypes.CDLL('libk.so').run())"]
[gates]
slower = "2%"
"""


def spin(steps, shape="1056, 256"):
    return {"k.cu": SPIN % (steps, shape), "cukiln.toml": RECIPE}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    jobs = len(os.sched_getaffinity(0))
    with running_service(tmp_path_factory.mktemp("home"), jobs=jobs) as started:
        yield started


@pytest.fixture
def shell(service, tmp_path):
    return Shell(tmp_path, service.env)


def build(service, files, **request):
    return service.submit(files, wait=800, toolchain="host", archs=ARCHS, **request)


def sample():
    folder = recipes_folder() / "attention"
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_python_scripts_graph_is_timed_and_a_retuned_kernel_is_still_compared(service):
    base = build(service, spin(10_000))
    slow = build(service, spin(20_000, "2112, 128"), baseline=base["id"])
    assert ending(slow) == ("failed", "gate-slower")
    (timing,) = timings(service, slow)
    assert (timing["name"], timing["kernel"]) == ("spin(float*)", 1)
    assert timing["launches"] == 30 * timing["runs"]
    assert "launch <<<1056, 256>>> → <<<2112, 128>>>" in timing["causes"]
    (run,) = runs(service, slow)
    assert run["gpu"]["driver"] == GPUS[0].driver and run["conditions"]["uuid"] == GPUS[0].uuid
    assert run["conditions"]["sm_mhz"] and run["conditions"]["other_processes"] == 0


def test_a_benchmark_that_launches_nothing_fails(service):
    files = spin(1) | {"cukiln.toml": RECIPE.replace("exit(", "print(0 and ")}
    assert "No kernel launch was timed" in said(build(service, files))


def test_tune_ranks_the_sample_and_rejects_a_planted_wrong_variant(shell):
    files, right = sample(), "exp2f(earlier_peak - peak_)"
    assert right in files["src/softmax.cuh"]
    files["src/softmax.cuh"] = files["src/softmax.cuh"].replace(right, f"(DECAY ? {right} : 1.f)")
    files["cukiln.toml"] += '[flags.DECAY]\ndefault = "1"\n[flags.PTXAS]\nnvcc = "-Xptxas=-O{}"\n'
    shell.write(files)
    flags = ("DECAY=1,0", "HALF_ACCUMULATION=on,off", "PTXAS=1,3,none")
    tuned = shell.json("tune", *OPTIONS, *(f"--flag={each}" for each in flags))
    print(shell.run("timings", tuned["id"]).stdout)
    rejected = [run["variant"] for run in tuned["runs"] if run["outcome"] == "rejected"]
    assert len(rejected) == 4 and all("decay_0" in variant for variant in rejected)
    assert sum(each["code"] == "variant-dropped" for each in tuned["problems"]) == 4
    ranked = [each for each in tuned["timings"] if each["name"] == "attention_h64"]
    assert len(ranked) == 4 and (ranked[0]["flags"]["PTXAS"], ranked[0]["rank"]) == ("3", 1)


def test_one_build_says_what_store_p_costs(shell):
    built = shell.json("build", "--recipe", "attention", *OPTIONS, "--flag", "STORE_P=on,off")
    print(shell.run("timings", built["id"]).stdout)
    assert shell.json("timings", built["id"])["verdicts"] == {"slower": 3}


def test_bisect_finds_a_planted_slow_commit(shell, tmp_path):
    repository = Repository(tmp_path / "project", "")
    steps = (10_000, 10_001, 10_002, 10_003, 10_004, 10_500, 10_501, 10_502)
    commits = [repository.commit(spin(each)) for each in steps]
    found = shell.json("bisect", "project", "--good", commits[0], "--bad", "HEAD", *OPTIONS)
    assert found["first_bad"] == commits[5], found
