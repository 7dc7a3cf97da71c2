"""Puts the wrappers of `linker` in the places of a prefix's linkers, cmake and cpack."""

import shutil
from pathlib import Path

from cukiln.conda.portable.tools import OWN, TRIPLE, replace, run_tool
from cukiln.core.sandbox import CUDA, OUTPUTS, SOURCES, TOOLCHAIN

_LINKERS = (f"{TRIPLE}-ld", f"{TRIPLE}-ld.bfd", f"{TRIPLE}-ld.gold", "ld.lld", "ld.mold")
_PLACES = ((TOOLCHAIN, CUDA), (SOURCES, OUTPUTS, "/tmp"))


def wrap_programs(folder: Path) -> None:
    """In place, because gcc and CMake's own rules name these paths and never look on the PATH."""
    (folder / OWN / "linker").mkdir()
    for module in Path(__file__).with_name("linker").glob("*.py"):
        shutil.copyfile(module, folder / OWN / "linker" / module.name)
    # Compiling them at each link would take longer than most links do.
    compiling = ("-m", "compileall", "--invalidation-mode=unchecked-hash", "-d", "linker", "linker")
    run_tool(folder, "bin/python3", "-I", "-B", *compiling, at=folder / OWN)
    for name in _LINKERS:
        ours = f"{TOOLCHAIN}/bin/{name}"
        script = (
            "# Outside the sandbox it links only cukiln's own C programs.\n"
            f'[ "$0" -ef {ours} ] || exec "$(readlink -f "$0").real" "$@"\n'
            f'exec {_python("before_linking")} {ours}.real "$0" "$@"\n'
        )
        _wrap(folder / "bin" / name, script)
    script = (
        'case " $*" in */cmake_clean*.cmake) ;; *" --install "* | *" -P"*)\n'
        f'    {_python("before_cmake_installs")} "$@" || exit\n'
        "esac\n"
        f'exec -a {TOOLCHAIN}/bin/cmake {TOOLCHAIN}/bin/cmake.real "$@"\n'
    )
    _wrap(folder / "bin/cmake", script, shell="bash")
    script = (
        f'{_python("before_cmake_installs")} "$@" || exit\n'
        f'exec -a {TOOLCHAIN}/bin/cpack {TOOLCHAIN}/bin/cpack.real "$@"\n'
    )
    _wrap(folder / "bin/cpack", script, shell="bash")


def _python(function: str) -> str:
    code = (
        f'import sys; sys.path.append("{TOOLCHAIN}/{OWN}"); from linker import wrappers as w; '
        f"w.{function}(w.Places{_PLACES})"
    )
    quoted = code.replace("'", '"')
    return f"{TOOLCHAIN}/bin/python3 -I -S -B -c '{quoted}'"


def _wrap(program: Path, script: str, shell: str = "sh") -> None:
    if program.exists():
        program.rename(f"{program}.real")
        replace(program, f"#!/bin/{shell}\n{script}", 0o755)
