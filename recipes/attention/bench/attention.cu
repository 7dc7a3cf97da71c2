// Launches each kernel on one realistic size. It holds no clock, since cukiln times each launch.
#include <cstdio>
#include <random>
#include <vector>

#include "attention.h"

namespace {

constexpr int kHeads = 32, kLength = 1024, kLargestHead = 128, kLaunches = 50;
constexpr size_t kRows = static_cast<size_t>(kHeads) * kLength;

__half* allocated(size_t count) {
  __half* array = nullptr;
  cudaMalloc(&array, count * sizeof(__half));
  return array;
}

// Not zeros: tensor cores draw less power on those, and so may run at a higher clock.
__half* filled(size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<__half_raw> values(count);
  // A random sign and mantissa, with the exponent of the numbers from 0.5 to 1.
  for (__half_raw& value : values) value.x = (random() & 0x83ff) | 0x3800;
  __half* array = allocated(count);
  cudaMemcpy(array, values.data(), count * sizeof(__half), cudaMemcpyHostToDevice);
  return array;
}

}  // namespace

int main() {
  const size_t count = kRows * kLargestHead;
  attention::Params params{filled(count, 1), filled(count, 2), filled(count, 3), allocated(count)};
  params.p = attention::kStoresP ? allocated(kRows * kLength) : nullptr;
  params.heads = kHeads;
  params.length = kLength;
  cudaError_t status = cudaGetLastError();
  for (const int head_size : {32, 64, kLargestHead}) {
    params.scale = 1 / std::sqrt(static_cast<float>(head_size));
    for (int n = 0; n < kLaunches && !status; ++n) status = attention::launch(head_size, params);
  }
  if (!status) status = cudaDeviceSynchronize();
  if (status) std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
