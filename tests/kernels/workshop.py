"""Sources for these tests, and plain nvcc in the sandbox to make files from them."""

from worker.sandbox.bench import Bench, installed

from cukiln.settings import Settings
from cukiln_worker.executors.choose import choose_executor

VARIED = """
__constant__ float table[10];
template <int N> __global__ void __launch_bounds__(128) tiled(float* out) {
  __shared__ float tile[N];
  tile[threadIdx.x] = out[1] * table[threadIdx.x];
  __syncthreads();
  out[0] = tile[3];
}
template __global__ void tiled<64>(float*);
namespace { __global__ void hidden(double* out) { out[0] = sin(out[1]); } }
extern "C" __global__ void plain(float* out) { out[0] = 1; }
void launch() { hidden<<<1, 1>>>(nullptr); }
"""

# Two blocks of 1,024 threads leave 32 registers, too few for 40 live values.
SPILLING = """
template <int N> __device__ void juggle(volatile float* data) {
  float held[N];
#pragma unroll
  for (int i = 0; i < N; ++i) held[i] = data[i];
#pragma unroll
  for (int i = 0; i < N; ++i) data[i] = held[N - 1 - i];
}
__global__ void __launch_bounds__(1024, 2) always(float* data) { juggle<40>(data); }
__global__ void __launch_bounds__(1024, 2) sometimes(float* data) {
#if defined(HEAVY) && __CUDA_ARCH__ == 900
  juggle<48>(data);
#else
  juggle<4>(data);
#endif
}
#ifdef HEAVY
__global__ void extra(float* data) { *data = 2; }
#endif
"""


def bench_in(folder, toolchain="cuda-13.0"):
    return Bench(choose_executor(Settings()), installed(toolchain), folder)


def recipe(gates=None, **table):
    kernels = {"sources": ["*.cu"], "nvcc": ["-Xptxas=-v"]} | table
    return {"flags": {"HEAVY": {}}, "kernels": {"k": kernels}} | ({"gates": gates} if gates else {})


def kernels_of(service, build, **params):
    return list(service.items(f"/builds/{build['id']}/kernels", **params))
