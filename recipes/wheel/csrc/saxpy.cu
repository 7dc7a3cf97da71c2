// It includes no header of Python's, so every Python shares its compile.
#include <cuda_runtime.h>

__global__ void saxpy_kernel(float a, const float* x, float* y, long count) {
  long i = blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

// Returns null, or what went wrong.
extern "C" const char* saxpy(float a, const float* x, float* y, long count) {
  if (count == 0) return nullptr;
  const size_t bytes = count * sizeof(float);
  float* both = nullptr;
  cudaError_t error = cudaMalloc(&both, 2 * bytes);
  if (!error) error = cudaMemcpy(both, x, bytes, cudaMemcpyHostToDevice);
  if (!error) error = cudaMemcpy(both + count, y, bytes, cudaMemcpyHostToDevice);
  if (!error) {
    saxpy_kernel<<<(count + 255) / 256, 256>>>(a, both, both + count, count);
    error = cudaGetLastError();
  }
  if (!error) error = cudaMemcpy(y, both + count, bytes, cudaMemcpyDeviceToHost);
  cudaFree(both);
  return error ? cudaGetErrorString(error) : nullptr;
}
