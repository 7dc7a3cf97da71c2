// Head size 32. The kernel has C linkage, so that it is found by name in the cubin.
#include "forward.cuh"

extern "C" __global__ void __launch_bounds__(attention::kThreads, 2)
    attention_h32(attention::Params params) {
  attention::Forward<32>(params).run();
}

cudaError_t attention::launch_h32(const Params& params, cudaStream_t stream) {
  return launch_kernel(attention_h32, params, stream);
}
