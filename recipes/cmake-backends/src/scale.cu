#include "backends.h"

__global__ void __launch_bounds__(BLOCK_SIZE) scale_kernel(float* values, int count, float factor) {
    int i = blockIdx.x * BLOCK_SIZE + threadIdx.x;
    if (i < count) values[i] *= factor;
}

extern "C" void scale(float* values, int count, float factor) {
    scale_kernel<<<(count + BLOCK_SIZE - 1) / BLOCK_SIZE, BLOCK_SIZE>>>(values, count, factor);
}

static const Backend cuda_backend("cuda-block", BLOCK_SIZE);

#ifdef USE_THRUST
#include <thrust/version.h>
static const Backend thrust_backend("thrust", THRUST_MAJOR_VERSION);
#endif
