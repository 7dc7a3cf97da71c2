// Head size 128. The kernel has C linkage, so that it is found by name in the cubin.
#include "forward.cuh"

extern "C" __global__ void __launch_bounds__(attention::kThreads, 2)
    attention_h128(attention::Params params) {
  attention::Forward<128>(params).run();
}

cudaError_t attention::launch_h128(const Params& params, cudaStream_t stream) {
  return launch_kernel(attention_h128, params, stream);
}
