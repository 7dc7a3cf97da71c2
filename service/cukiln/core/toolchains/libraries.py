"""The libraries and tools that cukiln knows the conda-forge package of, and how they are named."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["header", "library", "program", "module"]


class Need(NamedTuple):
    """Something that a build asks for. A library is named as the linker, CMake or Meson does."""

    kind: Kind
    name: str


class Library(NamedTuple):
    """The fields that are named after a kind hold a pattern for the names of that kind."""

    package: str
    header: str = ""
    library: str = ""
    program: str = ""
    module: str = ""
    is_small: bool = False
    """It costs so little that any mention in the sources is reason enough to add it."""
    is_often_vendored: bool = False
    """Projects often keep it in a submodule, and then mean that version."""
    companions: tuple[str, ...] = ()
    """Packages that its own headers include."""


TORCH = Library(
    "pytorch=*=cuda*",
    module="torch",
    companions=("libcublas-dev", "libcusolver-dev", "libcusparse-dev"),
)
NVTX = Library("cuda-nvtx-dev", r"nvToolsExt\w*\.h|nvtx3/\S+", r"nvtx\w*|nvToolsExt", is_small=True)
BOOST = Library("libboost-devel", r"boost/\S+", r"boost(_\w+)?")
_KNOWN = (
    Library("libcublas-dev", r"cublas\w*\.h", r"cublas(Lt)?"),
    Library("libcublas-static", library=r"cublas(Lt)?_static", companions=("libcublas-dev",)),
    Library("libcudnn-dev", r"cudnn(_v\d+|_version)?\.h", "cudnn"),
    Library("libcufft-dev", r"cufft\w*\.h", r"cufftw?"),
    Library("libcufft-static", library=r"cufftw?_static\w*", companions=("libcufft-dev",)),
    Library("libcurand-dev", r"curand\w*\.h", "curand"),
    Library("libcurand-static", library="curand_static", companions=("libcurand-dev",)),
    Library(
        "libcusolver-dev",
        r"cusolver\w*\.h",
        r"cusolver(Mg)?",
        companions=("libcublas-dev", "libcusparse-dev"),
    ),
    Library("libcusparse-dev", r"cusparse(_v2)?\.h", "cusparse"),
    Library("libcusparse-static", library="cusparse_static", companions=("libcusparse-dev",)),
    Library("libcufile-dev", r"cufile\.h", "cufile"),
    Library("libnpp-dev", r"npp\w*\.h", r"npp[a-z]*"),
    Library("libnvjpeg-dev", r"nvjpeg\.h", "nvjpeg"),
    Library("libnvjitlink-dev", r"nvJitLink\.h", "nvJitLink"),
    Library("cuda-nvrtc-dev", r"nvrtc\.h", "nvrtc"),
    Library(
        "cuda-nvrtc-static", library=r"nvrtc(-builtins)?_static", companions=("cuda-nvrtc-dev",)
    ),
    Library("cuda-nvml-dev", r"nvml\.h", r"nvml|nvidia-ml", is_small=True),
    NVTX,
    Library("cuda-cupti-dev", r"cupti\w*\.h", "cupti"),
    Library("cuda-profiler-api", r"cuda_?[pP]rofiler\w*\.h", is_small=True),
    Library("nccl", r"nccl\.h", "nccl"),
    Library("cutensor", r"cutensor\.h", "cutensor"),
    Library("openmpi", r"mpi\.h", r"mpi|ompi", r"mpi(cc|cxx|c\+\+|CC|run|exec)"),
    BOOST,
    Library("cutlass", r"(cutlass|cute)/\S+", "NvidiaCutlass", is_often_vendored=True),
    Library("gtest", r"gtest/\S+", r"gtest(_main)?", is_often_vendored=True),
    Library("gmock", r"gmock/\S+", r"gmock(_main)?", is_often_vendored=True),
    Library("benchmark", r"benchmark/benchmark\.h", "benchmark", is_often_vendored=True),
    Library("pybind11", r"pybind11/\S+", "pybind11", module="pybind11", is_often_vendored=True),
    Library("fmt", r"fmt/\S+", "fmt", is_often_vendored=True),
    Library("gflags", r"gflags/\S+", "gflags", is_often_vendored=True),
    Library("glog", r"glog/\S+", "glog", is_often_vendored=True),
    Library("spdlog", r"spdlog/\S+", "spdlog", is_often_vendored=True),
    Library("nlohmann_json", r"nlohmann/\S+", "nlohmann_json", is_often_vendored=True),
    Library("eigen", library="Eigen3", is_often_vendored=True),
    Library("zlib", r"zlib\.h", r"z|zlib"),
    Library("libpng", r"png\.h", r"(lib)?png"),
    Library("libjpeg-turbo", r"jpeglib\.h", "jpeg"),
    Library("libnuma", r"numa(if)?\.h", "numa"),
    Library("openblas", r"cblas\.h", r"(open)?blas|lapack"),
    Library("fftw", r"fftw3\.h", r"fftw3?f?"),
    Library("libopencv", r"opencv2/\S+", r"opencv(4|_\w+)?"),
    Library("hdf5", r"hdf5\.h", "hdf5"),
    Library("tbb-devel", r"(oneapi/)?tbb/\S+", "tbb"),
    Library("pkg-config", library="PkgConfig", program="pkg-config"),
    *(Library(name, program=name) for name in ("bc", "bison", "flex", "m4", "rsync", "unzip")),
    *(Library(name, program=name) for name in ("autoconf", "automake", "libtool")),
    TORCH,
    *(Library(name, module=name) for name in ("pip", "setuptools", "wheel", "packaging")),
    *(Library(name, module=name) for name in ("numpy", "psutil", "jinja2", "nanobind")),
    Library("cython", module="Cython"),
    Library("setuptools-scm", module="setuptools_scm"),
    Library("scikit-build", module="skbuild"),
    Library("scikit-build-core", module="scikit_build_core"),
)

_DIRECTIVE = re.compile(
    r"^[ \t]*#[ \t]*(?:"
    r"(?P<guard>ifndef[ \t]+(?P<macro>\w+)\s+#[ \t]*define[ \t]+(?P=macro)\b)|"
    r'(?P<opens>if)|(?P<closes>endif)|include[ \t]*[<"](?P<header>[^>"\n]+))',
    re.MULTILINE,
)
_BLOCK_COMMENT = re.compile(r"^[ \t]*/\*.*?(\*/|\Z)", re.MULTILINE | re.DOTALL)
_NAMED_LIBRARY = re.compile(r"(?:(?<![\w-])-l|\bCUDA::|\bfind_package\s*\(\s*)([\w+-]+)")
_IMPORT = re.compile(r"^(?P<indent>[ \t]*)(?:import|from)[ \t]+(?P<module>\w+)", re.MULTILINE)
_C_SOURCE = re.compile(r"\.(cuh?|h(h|pp|xx)?|c(c|pp|xx)?|inl)$")


def library_for(need: Need) -> Library | None:
    if not need.name:
        return None
    # Build systems spell a library in any case: NCCL, Boost, cuDNN.
    flags = re.IGNORECASE if need.kind == "library" else 0
    return next((k for k in _KNOWN if re.fullmatch(getattr(k, need.kind), need.name, flags)), None)


def is_c_source(path: str) -> bool:
    return _C_SOURCE.search(path) is not None


def needs_in(path: str, text: str) -> Iterator[tuple[Need, bool]]:
    """What a source or a build file names, each with whether it is needed in every case."""
    if is_c_source(path):
        conditions: list[bool] = []
        for found in _DIRECTIVE.finditer(_BLOCK_COMMENT.sub("", text)):
            if found["header"]:
                yield Need("header", found["header"]), not any(conditions)
            elif found["closes"]:
                del conditions[-1:]
            else:
                conditions.append(not found["guard"])
    elif path.endswith(".py"):
        for found in _IMPORT.finditer(text):
            yield Need("module", found["module"]), not found["indent"]
    else:
        yield from ((Need("library", name), False) for name in _NAMED_LIBRARY.findall(text))
