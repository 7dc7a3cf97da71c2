"""Names the package that holds a header or library which a build did not find."""

import re

_PACKAGES = {
    r"cublas\w*\.h": "libcublas-dev",
    r"cudnn\w*\.h": "libcudnn-dev",
    r"cufft\w*\.h": "libcufft-dev",
    r"curand\w*\.h": "libcurand-dev",
    r"cusolver\w*\.h": "libcusolver-dev",
    r"cusparse(_v2)?\.h": "libcusparse-dev",
    r"cufile\.h": "libcufile-dev",
    r"npp\w*\.h": "libnpp-dev",
    r"nvjpeg\.h": "libnvjpeg-dev",
    r"nvJitLink\.h": "libnvjitlink-dev",
    r"nvrtc\.h": "cuda-nvrtc-dev",
    r"nvml\.h": "cuda-nvml-dev",
    r"nvToolsExt\w*\.h|nvtx3/\S+": "cuda-nvtx-dev",
    r"cupti\w*\.h": "cuda-cupti-dev",
    r"cuda_?[pP]rofiler\w*\.h": "cuda-profiler-api",
    r"nccl\.h": "nccl",
    r"cutensor\.h": "cutensor",
    r"(cutlass|cute)/\S+": "cutlass",
    r"gtest/\S+": "gtest",
}
_MISSING_HEADER = re.compile(r"fatal error: (\S+): No such file")
_MISSING_LIBRARY = re.compile(r"cannot find -l(\w+)|\bCUDA::(\w+)\s+but the target was not found")


def missing_package(log: str) -> str:
    """The remedy for a header or library of a known CUDA package, or else nothing."""
    names = _MISSING_HEADER.findall(log)
    names += [f"{first or second}.h" for first, second in _MISSING_LIBRARY.findall(log)]
    for name in names:
        for pattern, package in _PACKAGES.items():
            if re.fullmatch(pattern, name):
                return f'It comes with {package}: add "{package}" to `packages` in cukiln.toml.'
    return ""
