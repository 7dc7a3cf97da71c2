// Fused attention, forward pass: P = softmax(scale * Q K^T) and O = P V, in one kernel.
// Include this header with the same defines that the kernels were built with.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <climits>
#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace attention {

#ifdef STORE_P
inline constexpr bool kStoresP = true;
#else
inline constexpr bool kStoresP = false;
#endif

#ifdef HALF_ACCUMULATION_FOR_FLASH_ATTENTION
inline constexpr bool kHalfAccumulation = true;
#else
inline constexpr bool kHalfAccumulation = false;
#endif

// A block of kThreads threads takes kTileRows queries, and meets the keys as many at a time.
inline constexpr int kTileRows = 64;
inline constexpr int kThreads = 128;
inline constexpr int kMaxLength = INT_MAX - kTileRows;

// Every array is dense, row-major and in device memory.
struct Params {
  const __half* q = nullptr;  // [heads][length][head size], aligned to 16 bytes
  const __half* k = nullptr;  // likewise
  const __half* v = nullptr;  // likewise
  __half* o = nullptr;        // likewise
  __half* p = nullptr;        // [heads][length][length] with STORE_P, and null without
  int heads = 0;              // batch size times heads per sequence
  int length = 0;
  float scale = 1.0f;   // usually 1 / sqrt(head size)
  bool causal = false;  // query i sees only keys 0 to i
};

__host__ __device__ constexpr int tiles_in(int length) {
  return (length + kTileRows - 1) / kTileRows;
}

// Why the launchers would refuse these arguments, or null if they would not.
inline const char* refusal(const Params& params) {
  if (params.heads < 1 || params.length < 1) return "heads and length must be at least 1";
  if (params.length > kMaxLength || params.heads > INT_MAX / tiles_in(params.length)) {
    return "heads and length are too large for one launch";
  }
  for (const __half* array : {params.q, params.k, params.v, static_cast<const __half*>(params.o)}) {
    if (!array) return "q, k, v and o must not be null";
    if (reinterpret_cast<std::uintptr_t>(array) % 16) return "q, k, v and o need 16-byte alignment";
  }
  if (!std::isfinite(params.scale)) return "scale must be finite";
  if (kStoresP && !params.p) return "p must not be null in a build with STORE_P";
  if (!kStoresP && params.p) return "p is only written by a build with STORE_P";
  return nullptr;
}

// Each queues its kernel on the stream. Arguments that have a refusal() give
// cudaErrorInvalidValue, without touching the GPU.
cudaError_t launch_h32(const Params& params, cudaStream_t stream = nullptr);
cudaError_t launch_h64(const Params& params, cudaStream_t stream = nullptr);
cudaError_t launch_h128(const Params& params, cudaStream_t stream = nullptr);

inline cudaError_t launch(int head_size, const Params& params, cudaStream_t stream = nullptr) {
  switch (head_size) {
    case 32: return launch_h32(params, stream);
    case 64: return launch_h64(params, stream);
    case 128: return launch_h128(params, stream);
    default: return cudaErrorInvalidValue;
  }
}

}  // namespace attention
