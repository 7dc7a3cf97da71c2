"""Failures that one message of a tool is enough to explain."""

import re

from cukiln.core.diagnosis.evidence import Failure, Finding, Project

_UNKNOWN_STANDARD = re.compile(r"Value '(\w+\+\+2\w)' is not defined for option 'std'")
_NOT_LOADED = re.compile(r"while loading shared libraries: (?!libcuda\.)(\S+): cannot open shared")
_NEWEST_STANDARD = {
    "meson": "cpp_std=c++20 --set cuda_std=c++20",
    "cmake": "CMAKE_CUDA_STANDARD:FORCE=20",
}
_FINDINGS = {
    re.compile(
        r"relocation truncated to fit|relocation R_X86_64_\w+ out of range|offset overflow"
    ): (
        Finding(
            "Make it smaller: build fewer archs (--arch, with --force-archs), compress its GPU "
            "code (nvcc's -Xfatbin=-compress-all), leave out -G and -lineinfo, or split it.",
            "link-too-large",
            "The code and data of one program or library span more than the 2 GB that x86-64 code "
            "can address. Each arch adds a copy of every kernel.",
        )
    ),
    re.compile(r"setuptools.scm was unable to detect version"): Finding(
        "Give the version with --set SETUPTOOLS_SCM_PRETEND_VERSION=1.2.3, or set that variable "
        "in the recipe's `env`. Or build from the git URL, with describe = true under [git] in "
        "cukiln.toml.",
        "no-version",
        "The project takes its version from git, and the sources came without their history.",
    ),
    re.compile(
        r"error: (?:texture|surface) is not a template"
        r'|identifier "cuda(?:Bind|Unbind)(?:Texture|Surface)\w*" is undefined'
    ): Finding(
        "Build it with CUDA 11 from a Docker image: set CUKILN_EXECUTOR=docker and pass "
        "--toolchain image:NAME. cukiln's docker/cuda-11.8 builds such an image. Or port the code "
        "to texture objects.",
        cause="The code uses texture or surface references, which CUDA 12 removed.",
    ),
    re.compile(
        r"C\+\+\d\d or later compatible compiler is required to use (PyTorch|ATen)"
    ): Finding(
        "Raise the project's C++ standard, for example with --set CMAKE_CXX_STANDARD=20, or build "
        "against an older torch.",
        cause="The project asks for an older C++ standard than this torch's headers need.",
    ),
    re.compile(r"(?s)\A(?=.*null character)(?=.*unrecognized token)"): Finding(
        "A source seems to be saved as UTF-16, which nvcc cannot read: save it as UTF-8."
    ),
}


def unknown_standard(project: Project, failure: Failure) -> Finding | None:
    if not (found := _UNKNOWN_STANDARD.search(failure.log)):
        return None
    setting = _NEWEST_STANDARD.get(project.system or "")
    return Finding(
        f"Build it as C++20 with --set {setting}." if setting else "Give nvcc -std=c++20.",
        cause=f"The project asks for {found[1]}, but this nvcc supports only the standards up to "
        "C++20.",
        quote=failure.line_of(found),
    )


def installs_into_toolchain(project: Project, failure: Failure) -> Finding | None:
    lines = failure.lines
    for n, line in enumerate(lines):
        # CMake breaks its message into lines anywhere.
        near = " ".join(lines[max(n - 2, 0) : n + 1]) if "Read-only" in line else ""
        if "/usr/local" in near:
            return Finding(
                "Install inside the sources: --set CMAKE_INSTALL_PREFIX=install for CMake, --set "
                "prefix=/src/install for Meson, or for make perhaps --set PREFIX=/src/install.",
                cause="The project installs into the toolchain, which is read-only.",
            )
    return None


def warning_as_error(project: Project, failure: Failure) -> Finding | None:
    """A project that forbids warnings meets new ones with every newer compiler."""
    if "all warnings being treated as errors" not in failure.log:
        return None
    if project.system == "meson":
        return Finding("Fix the warning, or allow warnings with --set werror=false.")
    return Finding("Fix the warning, or turn off the project's option that passes -Werror.")


def known_message(project: Project, failure: Failure) -> Finding | None:
    return next((found for form, found in _FINDINGS.items() if form.search(failure.log)), None)


def library_not_loaded(project: Project, failure: Failure) -> Finding | None:
    if not (found := _NOT_LOADED.search(failure.log)):
        return None
    return Finding(
        "If the project builds that library, put its folder in LD_LIBRARY_PATH, under `env` in "
        "the recipe. Programs find such libraries by a relative path, which breaks if the build "
        "moves them after linking. With sandbox = 1 in the recipe, the path stays absolute.",
        cause=f"A program that the build ran did not find {found[1]}.",
    )
