#pragma once

constexpr int kThreads = 256;
constexpr int kWarpSize = 32;

// Every thread of a block of kThreads calls this once, and each gets the total.
__device__ inline float block_sum(float value) {
#ifdef SHUFFLE_REDUCTION
  __shared__ float of_warp[kThreads / kWarpSize];
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xffffffffu, value, distance);
  }
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  float total = 0.0f;
  for (float part : of_warp) total += part;
  return total;
#else
  __shared__ float parts[kThreads];
  parts[threadIdx.x] = value;
  __syncthreads();
#pragma unroll 1
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
    __syncthreads();
  }
  return parts[0];
#endif
}
