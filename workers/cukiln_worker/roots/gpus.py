"""This machine's GPUs, and the driver's files that a sandbox needs to use one."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

from cukiln.core.problems import ServiceError

NVML = "libnvidia-ml.so.1"
_LIBRARIES = (
    *("libcuda", "libcudadebugger", "libnvidia-ml", "libnvidia-ptxjitcompiler"),
    *("libnvidia-nvvm*", "libnvidia-gpucomp", "libnvidia-tileiras", "libdxcore"),
)
_SHARED_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
_NOT_SUPPORTED = 3
WSL = Path("/usr/lib/wsl")
"""Where WSL2 shows Windows' drivers. The libraries in its `lib` load the rest by absolute paths."""


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    minor: int | None
    """The N of /dev/nvidiaN, which need not be the index. WSL2 has only /dev/dxg."""
    name: str
    capability: str
    """Such as 9.0."""
    driver: str
    libraries: tuple[Path, ...] = ()
    """The driver's, under each of their names."""
    wsl_folder: Path | None = None
    """To be shown at `WSL`."""

    @property
    def devices(self) -> list[Path]:
        if self.minor is None:
            return [*filter(Path.exists, [Path("/dev/dxg")])]
        shared = (Path("/dev", name) for name in _SHARED_DEVICES)
        return [Path(f"/dev/nvidia{self.minor}"), *filter(Path.exists, shared)]


def list_gpus() -> list[Gpu]:
    """Empty where there is no driver. GPUs that this process may not open are left out."""
    try:
        nvml = ctypes.CDLL(NVML)
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    try:
        count = ctypes.c_uint()
        _call(nvml, "nvmlDeviceGetCount_v2", ctypes.byref(count))
        return [gpu for index in range(count.value) if (gpu := _describe(nvml, index))]
    finally:
        nvml.nvmlShutdown()


def _describe(nvml: ctypes.CDLL, index: int) -> Gpu | None:
    def text(function: str, *arguments: object) -> str:
        buffer = ctypes.create_string_buffer(256)
        _call(nvml, function, *arguments, buffer, len(buffer))
        return buffer.value.decode()

    device = ctypes.c_void_p()
    if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
        return None
    minor, capability = ctypes.c_uint(), (ctypes.c_int(), ctypes.c_int())
    status = nvml.nvmlDeviceGetMinorNumber(device, ctypes.byref(minor))
    is_wsl = status == _NOT_SUPPORTED and WSL.is_dir()
    if not is_wsl:
        _require(status, "nvmlDeviceGetMinorNumber")
    _call(nvml, "nvmlDeviceGetCudaComputeCapability", device, *map(ctypes.byref, capability))
    return Gpu(
        index=index,
        uuid=text("nvmlDeviceGetUUID", device),
        minor=None if is_wsl else minor.value,
        name=text("nvmlDeviceGetName", device),
        capability=".".join(str(part.value) for part in capability),
        driver=text("nvmlSystemGetDriverVersion"),
        libraries=_driver_libraries(WSL / "lib" if is_wsl else _folder_of_nvml()),
        wsl_folder=WSL if is_wsl else None,
    )


def _call(nvml: ctypes.CDLL, function: str, *arguments: object) -> None:
    _require(nvml[function](*arguments), function)


def _require(status: int, function: str) -> None:
    if status:
        cause = f"NVIDIA's driver answered {function} with error {status}."
        raise ServiceError("gpu-unreadable", cause, "Check the GPUs with `nvidia-smi`.")


def _folder_of_nvml() -> Path:
    mapped = Path("/proc/self/maps").read_text().splitlines()
    return next(
        Path(line[line.index("/") :]).parent for line in mapped if "/libnvidia-ml.so" in line
    )


def _driver_libraries(folder: Path) -> tuple[Path, ...]:
    found = (path for name in _LIBRARIES for path in folder.glob(f"{name}.so*"))
    return tuple(sorted(filter(Path.exists, found)))
