#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

// out[i] = cap * tanh(in[i] / cap)
cudaError_t launch_softcap(const float* in, float* out, int64_t count, float cap,
                           cudaStream_t stream);
