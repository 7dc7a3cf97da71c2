#include "ops/registry.h"

__global__ void softplus(float* values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] = log1pf(expf(values[i]));
}

static const Op op("softplus", [](float* values, int count) {
    softplus<<<(count + 255) / 256, 256>>>(values, count);
});
