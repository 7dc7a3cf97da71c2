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
    r"(nvml|nvidia-ml)\.h": "cuda-nvml-dev",
    r"nvToolsExt\w*\.h|nvtx3/\S+": "cuda-nvtx-dev",
    r"cupti\w*\.h": "cuda-cupti-dev",
    r"cuda_?[pP]rofiler\w*\.h": "cuda-profiler-api",
    r"nccl\.h": "nccl",
    r"cutensor\.h": "cutensor",
    r"(cutlass|cute)/\S+": "cutlass",
    r"gtest/\S+|GTest\.h": "gtest",
    r"boost/\S+|Boost\.h": "libboost-devel",
    r"pybind11/\S+|pybind11\.h": "pybind11",
    r"(mpi|MPI)\.h": "openmpi",
}
_MISSING_HEADER = re.compile(r"fatal error: (\S+): No such file")
_MISSING_LIBRARY = re.compile(
    r"cannot find -l([\w-]+)|\bCUDA::(\w+)\s+but the target was not found"
)
_MISSING_FOR_CMAKE = re.compile(
    r"CMake Error at .*\n\s+(?:Could NOT find (\w+)|"
    r'(?:.+\n|\n){0,4}?\s*Could not find a package configuration file provided by "(\w+)")'
)
_MISSING_MODULE = re.compile(r"No module named '?(\w+)|Cannot import '(\w+)")
_MODULES = {"torch": "pytorch=*=cuda*", "Cython": "cython", "skbuild": "scikit-build"}


def missing_package(log: str) -> str:
    """The remedy for a header or library of a known package, or else nothing."""
    names = _MISSING_HEADER.findall(log)
    names += [f"{first or second}.h" for first, second in _MISSING_LIBRARY.findall(log)]
    for_cmake = [first or second for first, second in _MISSING_FOR_CMAKE.findall(log)]
    for name in [*names, *(f"{name}.h" for name in for_cmake)]:
        for pattern, package in _PACKAGES.items():
            if re.fullmatch(pattern, name):
                return f'It comes with {package}: add "{package}" to `packages` in cukiln.toml.'
    if any(name.startswith(("torch/", "ATen/", "c10/")) for name in names):
        return (
            "It comes with PyTorch: build with `pip wheel` under [command], as the bundled recipe "
            "torch-extension does."
        )
    if for_cmake:
        return (
            f"Add the conda-forge package that holds {for_cmake[0]} to `packages` in cukiln.toml."
        )
    return ""


def missing_module(log: str) -> str:
    """The remedy for a Python module that the toolchain lacks, or else nothing."""
    if not (found := _MISSING_MODULE.search(log)):
        return ""
    module = found[1] or found[2]
    package = _MODULES.get(module, module.replace("_", "-"))
    return (
        f"Unless {module} is the project's own, add its conda-forge package to `packages` in "
        f'cukiln.toml: probably "{package}".'
    )
