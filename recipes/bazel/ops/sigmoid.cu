#include "ops/registry.h"

__global__ void sigmoid(float* values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] = 1 / (1 + expf(-values[i]));
}

static const Op op("sigmoid", [](float* values, int count) {
    sigmoid<<<(count + 255) / 256, 256>>>(values, count);
});
