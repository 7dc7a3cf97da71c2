#include "block_sum.cuh"

// Subtracts from each row its mean, in place, with a block for each row.
extern "C" __global__ void row_center(float* matrix, unsigned columns) {
  float* row = matrix + size_t{blockIdx.x} * columns;
  float sum = 0.0f;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < columns; i += kThreads) sum += row[i];
  const float mean = block_sum(sum) / columns;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < columns; i += kThreads) row[i] -= mean;
}
