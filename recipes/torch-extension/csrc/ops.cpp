#include <Python.h>

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "softcap.h"

static at::Tensor softcap(const at::Tensor& logits, double cap) {
  TORCH_CHECK(logits.scalar_type() == at::kFloat, "softcap takes float32");
  TORCH_CHECK(cap > 0, "cap must be positive");
  const c10::cuda::CUDAGuard on_its_device(logits.device());
  const at::Tensor in = logits.contiguous();
  at::Tensor out = at::empty_like(in);
  C10_CUDA_CHECK(launch_softcap(in.const_data_ptr<float>(), out.mutable_data_ptr<float>(),
                                in.numel(), cap, c10::cuda::getCurrentCUDAStream()));
  return out;
}

TORCH_LIBRARY(softcap, library) {
  library.def("softcap(Tensor logits, float cap) -> Tensor");
}

TORCH_LIBRARY_IMPL(softcap, CUDA, library) {
  library.impl("softcap", &softcap);
}

// An empty module, so that `import` loads this library.
PyMODINIT_FUNC PyInit__ops() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ops", nullptr, -1};
  return PyModule_Create(&module);
}
