// No PyTorch header here: nvcc would parse it again for every arch.
#include "softcap.h"

__global__ void softcap_kernel(const float* in, float* out, int64_t count, float cap) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) out[i] = cap * tanhf(in[i] / cap);
}

cudaError_t launch_softcap(const float* in, float* out, int64_t count, float cap,
                           cudaStream_t stream) {
  constexpr int threads = 256;
  if (count == 0) return cudaSuccess;
  softcap_kernel<<<(count + threads - 1) / threads, threads, 0, stream>>>(in, out, count, cap);
  return cudaGetLastError();
}
