"""The entry points of the wrappers around `ld` and `cmake`."""

from __future__ import annotations

import os
import re
import signal
import sys
from contextlib import suppress

from . import cmake_installs, meson_installs
from .command import Command, as_response_file, lacks_soname
from .run_paths import ORIGIN, Link, Places, joined, portable

RESPONSE_DESCRIPTOR = 977
"""Fixed, so that a trace tells our response file from a file of the linker's caller."""
_ON_EVERY_MACHINE = re.compile(r"/sysroot/|/lib(stdc\+\+|gcc_s\w*|cuda|nvidia-ml)\.so[^/]*$")
_CXX_RUNTIME_AGAIN = ["--push-state", "--as-needed", "-lstdc++", "-lgcc_s", "-lc", "--pop-state"]


def before_linking(places: Places) -> None:
    """The arguments are the real linker, the name that it is called by, and its own."""
    real, name, *given = sys.argv[1:]
    command = Command(given)
    if (fallback := os.environ.pop("LD_RUN_PATH", "")) and not command.run_path:
        command.run_path = fallback.split(":")
    words = given
    # Any other call, such as a build system's question for the version, stays as it is.
    if command.run_path or command.shared_libraries():
        words = _rewritten(command, places)
        if any(word.startswith("@") for word in given):
            words = [_response_file(words)]
    # Python ignores these, and the linker would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(real, [name, *words])


def before_cmake_installs(places: Places) -> None:
    """The arguments are CMake's or CPack's. Any script may include an install script."""
    named = (re.sub(r"^-P|^-D[^=]*=|^\w+=", "", word) for word in sys.argv[1:])
    cmake_installs.mend([".", *filter(os.path.exists, named)], places)


def _rewritten(command: Command, places: Places) -> list[str]:
    searched = [entry for entry in command.run_path if entry.startswith("/")]
    shared = command.shared_libraries()
    libraries = [each for each in shared if not _ON_EVERY_MACHINE.search(os.path.realpath(each))]
    by_name = _name_those_without_soname(command, places)
    words = command.words
    ends = [at for at, word in enumerate(words) if re.search(r"/crtendS?\.o$", word)]
    if ends and _has_cxx_runtime(command):
        # A part of it is now an archive, which serves only the inputs before it.
        words[ends[-1] : ends[-1]] = _CXX_RUNTIME_AGAIN
    if run_path := _run_path(command, by_name, libraries, places):
        # One that the project did not ask for must yield to its LD_LIBRARY_PATH, as a RUNPATH does.
        words += ["-rpath", run_path, *([] if command.run_path else ["--enable-new-dtags"])]
    # The linker must still find what the shared libraries need in turn.
    return [*words, "-rpath-link", joined([*searched, f"{places.toolchain[0]}/lib"])]


def _run_path(command: Command, more: list[str], libraries: list[str], places: Places) -> str:
    asked, output = command.run_path, os.path.realpath(command.output)
    home = os.path.realpath(os.path.dirname(command.output))
    needed = {os.path.realpath(os.path.dirname(each)) for each in libraries}
    entries = portable([*asked, *more], home, places, needed)
    for entry in asked:
        # A `lib` that gives no library is where they will be installed, and this file beside it.
        name = os.path.basename(entry.rstrip("/"))
        is_ours = entry.startswith("/") and places.top_of(entry)
        if is_ours and name in ("lib", "lib64") and os.path.realpath(entry) not in needed:
            entries.append(f"{ORIGIN}/../{name}")
    looks_beside = bool(libraries) or _has_packages_cxx(command, places)
    entries += [ORIGIN] * looks_beside
    link = Link(output, list(map(os.path.realpath, libraries)), looks_beside, joined(entries))
    # CMake ends the run path of each file that it will install with an empty entry.
    if "" in asked:
        return cmake_installs.settle(link, places)
    if meson_installs.is_build_folder():
        return meson_installs.settle(link, asked, places)
    return link.run_path


def _has_packages_cxx(command: Command, places: Places) -> bool:
    """A newer gcc made a package's archive, so it may need the toolchain's own libstdc++."""
    homes = (os.path.dirname(os.path.realpath(each)) for each in command.archives())
    return _has_cxx_runtime(command) and f"{places.toolchain[0]}/lib" in homes


def _has_cxx_runtime(command: Command) -> bool:
    return any(each.endswith("/libstdc++.so") for each in command.shared_libraries())


def _name_those_without_soname(command: Command, places: Places) -> list[str]:
    """Or the output would ask for them by their paths in the sandbox. Returns their folders."""
    folders = []
    for path in dict.fromkeys(command.named_files):
        is_ours = path.startswith("/") and (places.top_of(path) or places.is_toolchain(path))
        if is_ours and lacks_soname(path):
            folder, name = os.path.split(path)
            if os.path.samefile(command.find(f":{name}") or path, path):
                words = [f"-l:{name}" if word == path else word for word in command.words]
                command.words = [*words, f"-L{folder}"]
                command.folders.append(folder)
                folders.append(folder)
    return folders


def _response_file(words: list[str]) -> str:
    """The words may be too many for a command line. It has no name, so none is left behind."""
    import tempfile

    descriptor, path = tempfile.mkstemp()
    os.unlink(path)
    # A low `ulimit -n` forbids that number, and the link is then not cached.
    with suppress(OSError):
        descriptor = os.dup2(descriptor, RESPONSE_DESCRIPTOR)
    os.set_inheritable(descriptor, True)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(as_response_file(words))
    return f"@/proc/self/fd/{descriptor}"
