"""The canonical sandbox: the paths, user and environment of every action, under any executor.

A change that could alter an output's bytes needs a new row in sandbox_versions.py.
"""

SOURCES = "/src"
OUTPUTS = "/out"
TOOLCHAIN = "/opt/toolchain"
CUDA = "/usr/local/cuda"
PYTHON = "/opt/python-env"
"""A lock's Python environment, if it has one."""
PYTHON_SITE = f"{PYTHON}/site"
"""Its path names no Python version, as headers' paths reach the preprocessed text of a compile."""
PYTHON_PROGRAMS = f"{PYTHON}/cukiln"
TORCHS_CUDA = f"{PYTHON}/cuda"
"""Has `include` and `lib` for the CUDA libraries that came as wheels, such as torch's cuBLAS."""
LINKER_VIEW = "/usr/local/lib/cukiln-linker-view"
"""conda's linker looks for the libraries that a shared library needs below its sysroot. A link
there leads here, and in an action with `linker_sees_toolchain` this one leads on to TOOLCHAIN."""

LOADER = "/lib64/ld-linux-x86-64.so.2"
"""glibc's dynamic loader."""

HOSTNAME = "cukiln"
UID = 1000
UMASK = 0o022
PID = 4242
"""What `getpid()` answers inside nvcc, which puts it into temp names and module ids."""
EPOCH = 1_704_067_200
"""2024-01-01 UTC: SOURCE_DATE_EPOCH, and the mtime of every input."""
NO_PROXY = "no-network.invalid"
"""The proxy that a driver is given. CMake retries a download for two minutes when it cannot
resolve the host, but gives up at once when it cannot resolve the proxy."""

ENVIRONMENT = {
    "PATH": f"{CUDA}/bin:/usr/local/bin:{TOOLCHAIN}/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "TMPDIR": "/tmp",
    "USER": "cukiln",
    "LC_ALL": "C",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(EPOCH),
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "CUDA_HOME": CUDA,
    "CUDA_PATH": CUDA,
    # Where a recipe's extra packages are.
    "C_INCLUDE_PATH": f"{TOOLCHAIN}/include",
    "CPLUS_INCLUDE_PATH": f"{TOOLCHAIN}/include",
    # The stubs answer -lcuda and -lnvidia-ml, which a developer's machine has from its driver.
    "LIBRARY_PATH": f"{TOOLCHAIN}/lib:{CUDA}/lib64/stubs",
}
