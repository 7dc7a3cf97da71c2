"""Failures that one message of a tool is enough to explain."""

import re

from cukiln.core.diagnosis.evidence import Failure, Finding, Project

_FINDINGS = {
    re.compile(
        r"relocation truncated to fit|relocation R_X86_64_\w+ out of range|offset overflow"
    ): (
        Finding(
            "Make it smaller: build fewer archs (--arch, with --force-archs), compress its GPU "
            "code (nvcc's -Xfatbin=-compress-all), leave out -G and -lineinfo, or split it.",
            "link-too-large",
            "The code and data of one program or library span more than the 2 GB that x86-64 "
            "code can reach. Each arch adds a copy of every kernel.",
        )
    ),
    re.compile(r"setuptools.scm was unable to detect version"): Finding(
        "Give it with --set SETUPTOOLS_SCM_PRETEND_VERSION=1.2.3, or as that name in `env` of "
        "the recipe. Or build the git URL, with describe = true under [git] in cukiln.toml.",
        "no-version",
        "The project takes its version from git, and the sources came without their history.",
    ),
    re.compile(
        r"(?i)(install|cannot (create|make)).*\s+.*/usr/local.*\s*.*read-only file system"
    ): (
        Finding(
            "Install inside the sources: --set CMAKE_INSTALL_PREFIX=install for CMake, --set "
            "prefix=/src/install for Meson, or for make perhaps --set PREFIX=/src/install.",
            cause="The project installs into the toolchain, which is read-only.",
        )
    ),
    re.compile(r"(?s)\A(?=.*null character)(?=.*unrecognized token)"): Finding(
        "A source seems to be saved as UTF-16, which nvcc cannot read: save it as UTF-8."
    ),
}


def known_message(project: Project, failure: Failure) -> Finding | None:
    return next((found for form, found in _FINDINGS.items() if form.search(failure.log)), None)
