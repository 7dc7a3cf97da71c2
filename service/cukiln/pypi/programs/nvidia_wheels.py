"""Which of NVIDIA's wheels holds a CUDA library, and where."""

from __future__ import annotations

import re
from typing import NamedTuple

DRIVER = re.compile(r"libcuda\.so\.1|libnvidia-[\w-]+\.so\.1|libnvcuvid\.so\.1")

_OF_THE_TOOLKIT = {
    "cudart": "cuda-runtime",
    "cublas(Lt)?": "cublas",
    "cufftw?": "cufft",
    "curand": "curand",
    "cusolver(Mg)?": "cusolver",
    "cusparse": "cusparse",
    "nvrtc(-builtins)?": "cuda-nvrtc",
    "nvJitLink": "nvjitlink",
    "nvfatbin": "nvfatbin",
    "cupti": "cuda-cupti",
    "nvjpeg": "nvjpeg",
    "npp[a-z]+": "npp",
    "cufile": "cufile",
    "nvToolsExt": "nvtx",
}
_RELEASED_APART = {
    "nccl": ("nvidia-nccl", "nvidia/nccl/lib"),
    r"cudnn\w*": ("nvidia-cudnn", "nvidia/cudnn/lib"),
    "cusparseLt": ("nvidia-cusparselt", "nvidia/cusparselt/lib"),
    "nvshmem_host": ("nvidia-nvshmem", "nvidia/nvshmem/lib"),
    "cutensor(Mg)?": ("cutensor", "cutensor/lib"),
}


class Provider(NamedTuple):
    package: str
    folder: str
    """Below site-packages."""
    specifier: str = ""


def provider_of(soname: str, cuda_major: int) -> Provider | None:
    stem, _, version = soname.removeprefix("lib").partition(".so.")
    for pattern, (package, folder) in _RELEASED_APART.items():
        if re.fullmatch(pattern, stem):
            return Provider(f"{package}-cu{cuda_major}", folder)
    for pattern, name in _OF_THE_TOOLKIT.items():
        if not re.fullmatch(pattern, stem):
            continue
        if cuda_major < 13:
            return Provider(f"nvidia-{name}-cu{cuda_major}", f"nvidia/{name.replace('-', '_')}/lib")
        # From CUDA 13 on the name has no version, and most sonames have the package's major one.
        major = version.partition(".")[0]
        specifier = f"=={major}.*" if major.isdigit() and int(major) > 1 else ""
        return Provider(f"nvidia-{name}", f"nvidia/cu{cuda_major}/lib", specifier)
    return None
