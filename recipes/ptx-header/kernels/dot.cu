#include "block_sum.cuh"

// out[row] = matrix[row] . vector, with a block for each row.
extern "C" __global__ void row_dot(const float* matrix, const float* vector, float* out,
                                   unsigned columns) {
  const float* row = matrix + size_t{blockIdx.x} * columns;
  float sum = 0.0f;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < columns; i += kThreads) sum += row[i] * vector[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
