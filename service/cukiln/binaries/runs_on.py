"""Where a file will run, read from the file alone."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from cukiln.binaries import archive, elf, gpus, wheel
from cukiln.binaries.file_bytes import Content, FileBytes
from cukiln.binaries.images import Unit, kind_of, units_with_code
from cukiln.binaries.module import Version
from cukiln.core.described import DESCRIBED
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.toolchains.arch import GPU_NAMES, Arch
from cukiln.taking_turns import taking_turns

_NEEDED = re.compile(r"(GLIBC|GLIBCXX)_(\d{1,4}(?:\.\d{1,4}){1,3})")
_WITHOUT_ZSTD = "Build with nvcc's --compress-mode=speed in place of any other --compress-mode"


@dataclass(frozen=True)
class Machine:
    """What is known of the machine, as the user wrote it. Only that is checked."""

    gpu: str | None = None
    driver: str | None = None
    glibc: str | None = None
    libstdcxx: str | None = None


@dataclass(frozen=True)
class GpuSupport:
    __pydantic_config__ = DESCRIBED

    gpu: str
    """The compute capability, such as 9.0."""
    names: str
    """GPUs that have it, such as H100."""
    runs: Literal["natively", "by JIT", "partly", "no"]
    """`by JIT`: the driver must compile PTX. `partly`: some kernels have no code for it."""
    least_driver: int | None
    """The oldest driver that runs it there, such as 535; null if none does."""
    kernels_without_code: int
    """How many of the file's kernels have no code for this GPU."""
    example: str | None
    """The symbol of one of the kernels that have no code for it."""


@dataclass(frozen=True)
class RunsOn:
    __pydantic_config__ = DESCRIBED

    kind: str
    """cubin, ptx, fatbin, object, archive, library, program or wheel."""
    bytes_by_arch: dict[str, int]
    """The size of its GPU code for each arch, as it is stored, so after compression."""
    cuda: str | None
    """The newest CUDA release that compiled any of it, if the file says."""
    glibc: str | None
    """The oldest glibc that it runs with; null if it names none."""
    libstdcxx: str | None
    """The newest GLIBCXX version that it needs."""
    libraries: list[str]
    """The shared libraries that it needs and does not hold."""
    gpus: list[GpuSupport]
    """How it runs on each compute capability that cukiln knows."""
    notes: list[str]
    """What else decides whether it runs."""
    will_run: bool | None = None
    """Whether it runs on the machine that was described. Null where nothing was said of one."""
    problems: list[Problem] = field(default_factory=list)
    """Why it will not run on that machine."""
    python: str | None = None
    """The Python that a wheel needs, such as "3.12", or "3.9 or later"."""
    torch: str | None = None
    """The versions of torch that a wheel requires, or empty if any will do."""


class _Fit(NamedTuple):
    support: GpuSupport
    needs: gpus.DriverNeeds
    unloadable_archs: list[Arch]
    """Those of the units that this GPU cannot load."""


class _Survey(NamedTuple):
    """All that is kept of a file. It is small, and enough to answer for any machine."""

    answer: RunsOn
    fits: dict[int, _Fit]
    library_needs: dict[str, Version]


def runs_on(content: Content, machine: Machine) -> RunsOn:
    return _answer(_survey(content), machine)


def blob_runs_on(digest: str, locate: Callable[[str], Path], machine: Machine) -> RunsOn:
    """Reads the blob once, however many threads ask and whatever their machines."""
    survey = _survey_of_blob(digest, locate)
    if isinstance(survey, Problem):
        raise RefusedError(survey.code, survey.message, survey.remedy)
    return _answer(survey, machine)


@taking_turns(lambda digest, locate: digest)
@lru_cache(maxsize=1024)
def _survey_of_blob(digest: str, locate: Callable[[str], Path]) -> _Survey | Problem:
    try:
        return _survey(FileBytes(locate(digest)))
    except RefusedError as error:
        return error.problem()


def _answer(survey: _Survey, machine: Machine) -> RunsOn:
    gpu = None if machine.gpu is None else gpus.parse_gpu(machine.gpu)
    driver = None
    if machine.driver is not None:
        driver = gpus.parse_version(machine.driver, "the driver", "535 or 535.104.05")[0]
        if driver < 100:
            cause = f"{machine.driver!r} looks like a CUDA release, not a driver's version."
            raise RefusedError("bad-version", cause, "nvidia-smi prints it as `Driver Version`.")
    problems, fits = _library_problems(survey.library_needs, machine), survey.fits
    if gpu is not None:
        problems += _gpu_problems(fits[gpu], gpu, driver)
    elif driver is not None:
        easiest = min(fits, key=lambda number: fits[number].support.least_driver or 10**6)
        problems += _driver_problems(fits[easiest], easiest, driver)
    will_run = None if machine == Machine() else not problems
    return replace(survey.answer, will_run=will_run, problems=problems)


def _survey(content: Content) -> _Survey:
    kind, units = kind_of(content), units_with_code(content)
    if kind is None or not units:
        raise _not_cuda(content[: len(archive.THIN_MAGIC)], kind)
    images = [image for unit in units for image in unit]
    hosts, needed = _linked_files(content, kind), wheel.needs(content) if kind == "wheel" else None
    versions = (version for host in hosts.values() for version in host.needed_versions())
    libraries = [name for host in hosts.values() for name in host.needed_libraries()]
    needs: dict[str, Version] = {}
    for found in filter(None, map(_NEEDED.fullmatch, versions)):
        needs[found[1]] = max(needs.get(found[1], ()), tuple(map(int, found[2].split("."))))
    sizes = Counter[str]()
    for image in sorted(images, key=lambda image: image.arch):
        sizes[image.label] += len(image.entry.stored)
    kernels = [{each for image in unit for each in image.outline.symbols} or {""} for unit in units]
    fits = {number: _fit(units, kernels, number) for number in GPU_NAMES}
    notes = []
    if any(image.outline.relocatable for image in images):
        notes.append(
            "It contains relocatable device code, which runs only once it is device-linked."
        )
    if any((image.outline.isa or ()) > gpus.NEWEST_ISA for image in images):
        notes.append("Its PTX is newer than any that cukiln knows, and may need a later driver.")
    answer = RunsOn(
        kind=kind,
        bytes_by_arch=dict(sizes),
        cuda=_dotted(max(image.outline.toolkit or () for image in images)),
        glibc=_dotted(needs.get("GLIBC")),
        libstdcxx=_dotted(needs.get("GLIBCXX")),
        libraries=[name for name in dict.fromkeys(libraries) if name not in hosts],
        gpus=[fit.support for fit in fits.values()],
        notes=notes,
        **(needed._asdict() if needed else {}),
    )
    return _Survey(answer, fits, needs)


def _linked_files(content: Content, kind: str) -> dict[str, elf.Elf]:
    """The file itself, or a wheel's libraries and programs, by their file names."""
    files = wheel.binaries(content) if kind == "wheel" else [wheel.Member("", content)]
    return {
        file.name.rpartition("/")[2]: elf.Elf(file.content)
        for file in files
        if kind_of(file.content) in ("library", "program")
    }


def _not_cuda(content: bytes, kind: str | None) -> RefusedError:
    cause = f"This {kind} contains no CUDA code." if kind else "This is not a file of CUDA code."
    remedy = "Name a cubin, PTX, fatbin, or a Linux object, archive, library, program or wheel."
    if not content:
        cause = "The file is empty."
    elif content.startswith(archive.THIN_MAGIC):
        cause, remedy = (
            "A thin archive contains only the paths of its members.",
            ("Name one of those files instead."),
        )
    elif content.startswith(b"\x1f\x8b"):
        remedy = "Unpack it, and name a library from it."
    return RefusedError("not-cuda", cause, remedy)


def _fit(units: list[Unit], kernels: list[set[str]], gpu: int) -> _Fit:
    """A kernel runs if any unit that has it loads: an archive may keep a cubin for each arch."""
    best: dict[str, tuple[bool, int, gpus.DriverNeeds]] = {}
    unloadable: set[Arch] = set()
    for unit, symbols in zip(units, kernels, strict=True):
        loadable = [(i.kind, gpus.driver_needs(i, gpu)) for i in unit if gpus.loads(i, gpu)]
        if ways := [(kind == "ptx", max(needs), needs) for kind, needs in loadable]:
            way = min(ways)
            best.update({symbol: min(way, best.get(symbol, way)) for symbol in symbols})
        else:
            unloadable.update(image.arch for image in unit)
    missing = sorted(set().union(*kernels) - best.keys())
    by_jit = any(is_ptx for is_ptx, _, _ in best.values())
    highest = gpus.DriverNeeds(*map(max, zip(*(way[2] for way in best.values()), strict=True)))
    support = GpuSupport(
        gpu=gpus.capability(gpu),
        names=GPU_NAMES[gpu],
        runs="no" if not best else "partly" if missing else "by JIT" if by_jit else "natively",
        least_driver=max(highest) or None,
        kernels_without_code=len(missing),
        example=missing[0] or None if missing else None,
    )
    return _Fit(support, highest, sorted(unloadable))


def _gpu_problems(fit: _Fit, gpu: int, driver: int | None) -> list[Problem]:
    support, problems = fit.support, _driver_problems(fit, gpu, driver) if driver else []
    if support.runs in ("no", "partly"):
        reasons = "; ".join(gpus.why_not(arch, gpu) for arch in fit.unloadable_archs)
        subject, remedy = "It has no code", f"Build with --arch {gpu}."
        if support.runs == "partly":
            example = f", such as {support.example[:200]}," if support.example else ""
            subject = f"{support.kernels_without_code:,} of its kernels{example} have no code"
            remedy += " A library that picks its kernels by GPU may not need them."
        cause = f"{subject} for a {support.gpu} GPU ({support.names}): {reasons}."
        problems.insert(0, Problem("error", "no-code-for-gpu", cause, remedy))
    return problems


def _driver_problems(fit: _Fit, gpu: int, driver: int) -> list[Problem]:
    """Names each thing that the driver is too old for, since each has its own remedy."""
    support, needs, _ = fit
    if driver >= max(needs):
        return []
    least = f"driver {max(needs)} or later, and the machine has {driver}"
    if driver < needs.gpu:
        cause = f"On a {support.gpu} GPU it needs {least}."
        remedy = (
            f"Upgrade the driver: none before {needs.gpu} supports that GPU, however you build."
        )
    elif driver >= needs.code:
        cause = f"Its GPU code is compressed with zstd, which needs {least}."
        remedy = f"{_WITHOUT_ZSTD}, or upgrade the driver."
    else:
        if support.runs == "by JIT":
            cause = f"On a {support.gpu} GPU the driver must compile its PTX, which needs {least}."
            remedy = f"Build machine code with --arch {gpu}, or upgrade the driver."
        else:
            cause = f"On a {support.gpu} GPU its code needs {least}."
            remedy = "Upgrade the driver, or build with an older --toolchain."
        if driver < needs.compression:
            cause += f" It is also compressed with zstd, which needs {needs.compression} or later."
            remedy += f" {_WITHOUT_ZSTD}, if you keep this driver."
    return [Problem("error", "driver-too-old", cause, remedy)]


def _library_problems(needs: dict[str, Version], machine: Machine) -> list[Problem]:
    older_sysroot = (
        "Use a newer system, or an older sysroot: cukiln's toolchains build for glibc 2.28."
    )
    link_statically = "Link it with -static-libstdc++, or install a newer libstdc++."
    problems = []
    for name, prefix, present, example, remedy in (
        ("glibc", "GLIBC", machine.glibc, "2.28", older_sysroot),
        ("libstdc++", "GLIBCXX", machine.libstdcxx, "3.4.25", link_statically),
    ):
        needed = needs.get(prefix, ())
        if present is not None and (has := gpus.parse_version(present, name, example)) < needed:
            cause = f"It needs {name} {_dotted(needed)}, and the machine has {_dotted(has)}."
            problems.append(Problem("error", f"{prefix.lower()}-too-old", cause, remedy))
    return problems


def _dotted(version: Version | None) -> str | None:
    return ".".join(map(str, version)) if version else None
