"""GPU architectures: every spelling that people use, and the one that cukiln uses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cukiln.core.problems import RefusedError

GPU_NAMES = {
    35: "K20, K40",
    37: "K80",
    50: "GTX 750",
    52: "GTX 980, M40",
    53: "Jetson Nano",
    60: "P100",
    61: "GTX 1080, P40",
    62: "Jetson TX2",
    70: "V100",
    72: "Jetson Xavier",
    75: "T4, RTX 20",
    80: "A100",
    86: "A10, RTX 30",
    87: "Jetson Orin",
    88: "Ampere SoC",
    89: "L4, L40, RTX 40",
    90: "H100, H200",
    100: "B200",
    101: "Jetson Thor, before CUDA 13",
    103: "B300",
    107: "Rubin",
    110: "Jetson Thor",
    120: "RTX 50",
    121: "DGX Spark",
}
INSTRUCTION_BYTES = 16
"""The size of one machine instruction, from sm_70 on."""
FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}
_SPELLING = re.compile(
    r"((?P<prefix>sm|compute)[_-]?)?(?P<major>[0-9]{1,3})(\.(?P<minor>[0-9]))?(?P<suffix>[af]?)"
    r"(?P<kind>-real|-virtual|\+ptx)?"
)


@dataclass(frozen=True, order=True)
class Arch:
    number: int
    suffix: str = ""
    virtual: bool = False
    """PTX rather than machine code."""

    def __str__(self) -> str:
        return f"{'compute' if self.virtual else 'sm'}_{self.target}"

    @property
    def target(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def real(self) -> "Arch":
        return Arch(self.number, self.suffix) if self.virtual else self

    @property
    def ptx(self) -> "Arch":
        return Arch(self.number, self.suffix, virtual=True)

    @property
    def gencode(self) -> str:
        # Spelled out because -arch=sm_90a also makes compute_90 PTX, which rejects wgmma.
        return f"-gencode=arch=compute_{self.target},code={self}"


def parse_archs(spellings: Iterable[str | float]) -> tuple[Arch, ...]:
    """The canonical list: no repeats, in numeric order."""
    found: set[Arch] = set()
    for spelling in spellings:
        for word in re.findall(r"[^\s,;\"'\[\]]+", str(spelling)):
            found.update(_parse_word(word))
    return tuple(sorted(found))


def arch_named(canonical: str) -> Arch:
    """Also for an arch that is too new for a request to name."""
    prefix, _, target = canonical.partition("_")
    number = target.rstrip("af")
    return Arch(int(number), target.removeprefix(number), virtual=prefix == "compute")


def briefly(names: Iterable[str]) -> list[str]:
    """Canonical names in order, without the PTX of an arch whose machine code is named too."""
    archs = set(map(arch_named, names))
    return [str(arch) for arch in sorted(archs) if not (arch.virtual and arch.real in archs)]


def _parse_word(word: str) -> list[Arch]:
    if word.lower() == "native":
        raise RefusedError(
            "native-arch",
            "The arch `native` depends on the machine, and the service does not see your GPU.",
            "Name the arch; `nvidia-smi --query-gpu=compute_cap --format=csv` prints it.",
        )
    match = _SPELLING.fullmatch(word.lower())
    if match:
        number, minor = int(match["major"]), int(match["minor"] or 0)
        # 8 and 12 are major versions; 90 and the JSON number 90.0 are whole archs.
        if number < 20 or minor:
            number = number * 10 + minor
        if number in GPU_NAMES and number >= FIRST_WITH_SUFFIX[match["suffix"]]:
            arch = Arch(number, match["suffix"])
            if match["kind"] == "+ptx":
                return [arch, arch.ptx]
            virtual = match["prefix"] == "compute" or match["kind"] == "-virtual"
            return [arch.ptx if virtual else arch]
    for number, gpus in GPU_NAMES.items():
        if word.upper() in gpus.split(", "):
            raise RefusedError("unknown-arch", f"{word} is a GPU, not an arch.", f"Write {number}.")
    raise RefusedError(
        "unknown-arch",
        f"{word[:80]!r} is not a GPU arch.",
        "Write it as 80, 8.0, sm_90a, compute_90 or 8.0+PTX, with one of "
        f"{', '.join(map(str, GPU_NAMES))}; the suffix `a` needs 90 or later, and `f` needs 100 "
        "or later.",
    )
