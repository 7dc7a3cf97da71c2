"""NVIDIA's rules for which GPU loads which code, and from which driver on."""

import re
from typing import NamedTuple

from cukiln.binaries.images import Image
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.arch import GPU_NAMES, Arch, parse_archs

_TEGRA = {53, 62, 72, 87, 101, 110}
_DRIVER_BY_CUDA = {9: 384, 10: 410, 11: 450, 12: 525, 13: 580}
_DRIVER_BY_GPU = {
    **{70: 384, 75: 410, 80: 450, 86: 455, 89: 520, 90: 520},
    **{100: 570, 101: 570, 120: 570, 103: 575, 121: 575, 110: 580, 107: 615},
}
_DRIVER_BY_ISA = {
    **{(6, 0): 384, (6, 3): 410, (6, 4): 418, (6, 5): 440, (7, 0): 450, (7, 1): 455},
    **{(7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495, (7, 6): 510, (7, 7): 515},
    **{(7, 8): 520, (8, 0): 525, (8, 1): 530, (8, 2): 535, (8, 3): 545, (8, 4): 550},
    **{(8, 5): 555, (8, 6): 565, (8, 7): 570, (8, 8): 575, (9, 0): 580, (9, 1): 590},
    **{(9, 2): 595, (9, 3): 610, (9, 4): 615},
}
_DRIVER_FOR_ZSTD = 550
NEWEST_ISA = max(_DRIVER_BY_ISA)


def loads(image: Image, gpu: int) -> bool:
    arch = image.arch
    if arch.number == gpu:
        return True
    if arch.suffix == "a" or gpu < arch.number:
        return False
    if image.kind == "ptx" and not arch.suffix:
        return True
    return gpu // 10 == arch.number // 10 and _TEGRA.isdisjoint({gpu, arch.number})


class DriverNeeds(NamedTuple):
    """The oldest driver that the GPU, the code and its compression each need, or 0 for any."""

    gpu: int = 0
    code: int = 0
    compression: int = 0


def driver_needs(image: Image, gpu: int) -> DriverNeeds:
    """Machine code runs on its major release's first driver; PTX needs one that knows its ISA."""
    module = image.outline
    floors = [0]
    if module.isa:
        floors += [driver for isa, driver in _DRIVER_BY_ISA.items() if isa <= module.isa]
    if module.toolkit:
        floors += [driver for cuda, driver in _DRIVER_BY_CUDA.items() if cuda <= module.toolkit[0]]
    compression = _DRIVER_FOR_ZSTD if image.entry.compression == "zstd" else 0
    return DriverNeeds(_DRIVER_BY_GPU.get(gpu, 0), max(floors), compression)


def why_not(arch: Arch, gpu: int) -> str:
    if arch.suffix == "a":
        return f"{arch} runs only on {capability(arch.number)}"
    if arch.virtual and not arch.suffix:
        return f"{arch} needs {capability(arch.number)} or later"
    if gpu // 10 == arch.number // 10 and gpu > arch.number:
        return (
            f"{arch} does not run on {capability(gpu)}, because a Jetson shares no machine code "
            "with other GPUs"
        )
    return f"{arch} runs only on {arch.number // 10}.x from {capability(arch.number)} on"


def capability(gpu: int) -> str:
    return f"{gpu // 10}.{gpu % 10}"


def parse_gpu(spelling: str) -> int:
    """9.0, 90, sm_90 or H100."""
    for number, names in GPU_NAMES.items():
        if spelling.strip().casefold() in names.casefold().split(", "):
            return number
    try:
        numbers = {arch.number for arch in parse_archs([spelling])}
    except RefusedError:
        numbers = set()
    if len(numbers) != 1:
        raise RefusedError(
            "unknown-gpu",
            f"{spelling[:80]!r} is not one GPU's compute capability.",
            "Write it as 9.0; `nvidia-smi --query-gpu=compute_cap --format=csv` prints it.",
        )
    return numbers.pop()


def parse_version(spelling: str, of: str, example: str) -> tuple[int, ...]:
    found = re.fullmatch(r"[A-Za-z_]{0,8}([0-9]{1,4}(?:\.[0-9]{1,4}){0,3})", spelling.strip())
    if not found:
        cause = f"{spelling[:80]!r} is not a version of {of}."
        raise RefusedError("bad-version", cause, f"Write it as {example}.")
    return tuple(map(int, found[1].split(".")))
