// The softmax of a row whose scores arrive a tile at a time. Scores are in base 2.
#pragma once

#include "attention.h"

namespace attention {

// Four neighbouring lanes share a row, and call every method together.
class OnlineSoftmax {
 public:
  // Replaces scores with weights relative to the largest score so far, which cannot overflow.
  // Returns the factor that brings earlier weights to that same footing.
  template <int Pairs>
  __device__ float absorb(float2 (&scores)[Pairs]) {
    const float earlier_peak = peak_;
#pragma unroll
    for (const float2& pair : scores) peak_ = fmaxf(peak_, fmaxf(pair.x, pair.y));
    peak_ = fmaxf(peak_, neighbours(peak_, 1));
    peak_ = fmaxf(peak_, neighbours(peak_, 2));

    // Every query sees key 0, so the peak is finite from the first tile on.
    const float decay = exp2f(earlier_peak - peak_);
    lane_sum_ *= decay;
#pragma unroll
    for (float2& pair : scores) {
      pair = {weight(pair.x), weight(pair.y)};
      lane_sum_ += pair.x + pair.y;
    }
    return decay;
  }

  __device__ float weight(float score) const { return exp2f(score - peak_); }

  // After the last tile, the factor that turns weights into probabilities.
  __device__ float normaliser() const {
    const float half_sum = lane_sum_ + neighbours(lane_sum_, 1);
    return 1.0f / (half_sum + neighbours(half_sum, 2));
  }

 private:
  __device__ static float neighbours(float value, int distance) {
    return __shfl_xor_sync(0xffffffff, value, distance);
  }

  float peak_ = -INFINITY;
  float lane_sum_ = 0.0f;
};

}  // namespace attention
