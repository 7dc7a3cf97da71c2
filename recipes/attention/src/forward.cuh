// The kernel. A block takes 64 queries of one head, 16 to a warp, and streams the keys and values
// past them. Scores stay in registers, so memory use is linear in the length unless P is stored.
#pragma once

#include "attention.h"
#include "mma.cuh"
#include "softmax.cuh"
#include "tile.cuh"

namespace attention {

template <int HeadSize>
class Forward {
 public:
  __device__ explicit Forward(const Params& params) : params_(params) {
    const int tiles = tiles_in(params.length);
    head_row_ = static_cast<size_t>(blockIdx.x / tiles) * params.length;
    // Under a causal mask the last queries have the most work, so they start first.
    first_query_ = (tiles - 1 - blockIdx.x % tiles) * kTileRows;
    key_end_ = params.causal ? first_query_ + 1 : params.length;
  }

  __device__ void run() {
    __shared__ Tile<HeadSize> keys, values;

    fetch(values, params_.q, first_query_);  // Q only passes through, so it borrows V's tile.
    fetch(keys, params_.k, 0);
    await_tiles();
#pragma unroll
    for (int step = 0; step < HeadSize / 16; ++step) {
      queries_[step] = values.load_a(warp_row(), 16 * step);
    }

    // Each tile is refilled while the other is being multiplied.
    for (int first_key = 0; first_key < key_end_; first_key += kTileRows) {
      await_tiles();
      fetch(values, params_.v, first_key);
      Scores scores = score(keys, first_key);
      await_tiles();
      if (first_key + kTileRows < key_end_) fetch(keys, params_.k, first_key + kTileRows);
      accumulate(scores, values);
    }

    const float normalisers[2] = {softmax_[0].normaliser(), softmax_[1].normaliser()};
    store_output(normalisers);
    if constexpr (kStoresP) store_probabilities(keys, normalisers);
  }

 private:
  using Scores = Strip<kTileRows>;

  __device__ static int warp_row() { return threadIdx.x / 32 * 16; }
  __device__ int query(int r) const { return first_query_ + warp_row() + held_row(r); }

  __device__ void fetch(Tile<HeadSize>& tile, const __half* array, int first_row) const {
    tile.fetch(array + head_row_ * HeadSize, first_row, params_.length);
  }

  // scale * Q K^T in base 2, with minus infinity for the keys that a query may not see.
  __device__ Scores score(const Tile<HeadSize>& keys, int first_key) const {
    constexpr float kLog2E = 1.44269504f;
    const float scale = params_.scale * kLog2E;
    Scores scores;
#pragma unroll
    for (int n = 0; n < Scores::kPairs; ++n) {
      Accumulator product;
#pragma unroll
      for (int step = 0; step < HeadSize / 16; ++step) {
        product.add_product(queries_[step], keys.load_b_transposed(8 * n, 16 * step));
      }
      const int key = first_key + 8 * n + held_column();
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const int last_seen = params_.causal ? query(r) : params_.length - 1;
        scores.pairs[r][n] = {key <= last_seen ? scale * product.row(r).x : -INFINITY,
                              key + 1 <= last_seen ? scale * product.row(r).y : -INFINITY};
      }
    }
    return scores;
  }

  // Adds one tile's weighted values. The total across tiles is always fp32: in fp16 it would
  // overflow, or stop growing, on a long sequence.
  __device__ void accumulate(Scores& scores, const Tile<HeadSize>& values) {
    const float decays[2] = {softmax_[0].absorb(scores.pairs[0]),
                             softmax_[1].absorb(scores.pairs[1])};
    FragmentA weights[kTileRows / 16];
#pragma unroll
    for (int step = 0; step < kTileRows / 16; ++step) weights[step] = scores.as_operand(step);
#pragma unroll
    for (int n = 0; n < HeadSize / 8; ++n) {
      Accumulator product;
#pragma unroll
      for (int step = 0; step < kTileRows / 16; ++step) {
        product.add_product(weights[step], values.load_b(16 * step, 8 * n));
      }
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        float2& total = output_.pairs[r][n];
        total = {total.x * decays[r] + product.row(r).x, total.y * decays[r] + product.row(r).y};
      }
    }
  }

  __device__ void store_output(const float (&normalisers)[2]) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (query(r) >= params_.length) continue;
      __half* row = params_.o + (head_row_ + query(r)) * HeadSize;
#pragma unroll
      for (int n = 0; n < HeadSize / 8; ++n) {
        const float2 total = output_.pairs[r][n];
        *reinterpret_cast<__half2*>(row + 8 * n + held_column()) =
            __floats2half2_rn(total.x * normalisers[r], total.y * normalisers[r]);
      }
    }
  }

  // A row's peak and sum are known only after its last key, so P takes a second pass. That
  // rounds each probability once, where rescaling stored weights would round it twice.
  __device__ void store_probabilities(Tile<HeadSize>& keys, const float (&normalisers)[2]) const {
    for (int first_key = 0; first_key < params_.length; first_key += kTileRows) {
      __syncthreads();
      fetch(keys, params_.k, first_key);
      await_tiles();
      const Scores scores = score(keys, first_key);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        if (query(r) >= params_.length) continue;
        __half* row = params_.p + (head_row_ + query(r)) * params_.length;
        // One at a time, since an odd length leaves every other row's pairs unaligned.
        const auto store = [&](int key, float value) {
          if (key < params_.length) {
            row[key] = __float2half(softmax_[r].weight(value) * normalisers[r]);
          }
        };
#pragma unroll
        for (int n = 0; n < Scores::kPairs; ++n) {
          const int key = first_key + 8 * n + held_column();
          store(key, scores.pairs[r][n].x);
          store(key + 1, scores.pairs[r][n].y);
        }
      }
    }
  }

  const Params params_;
  size_t head_row_;  // where this head starts, counting the rows of all heads
  int first_query_;
  int key_end_;  // no tile that starts here or later has a key that this block sees
  FragmentA queries_[HeadSize / 16];
  OnlineSoftmax softmax_[2];
  Strip<HeadSize> output_ = {};
};

inline cudaError_t launch_kernel(void (*kernel)(Params), Params params, cudaStream_t stream) {
  if (refusal(params)) return cudaErrorInvalidValue;
  void* arguments[] = {&params};
  const int blocks = params.heads * tiles_in(params.length);
  return cudaLaunchKernel(reinterpret_cast<void*>(kernel), blocks, kThreads, arguments, 0, stream);
}

}  // namespace attention
