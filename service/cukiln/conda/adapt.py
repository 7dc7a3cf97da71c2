"""The changes that an installed prefix needs before it serves as a toolchain.

A file here is a hard link to an unpacked package, so it is replaced and never written to.
"""

from pathlib import Path

from cukiln.core.sandbox import EPOCH, LINKER_VIEW, TOOLCHAIN

VERSION = 2
"""Part of an installed folder's name. Raise it with any change here."""

# Both record no time, owner or mode. ar's `u` is dropped, as it compares the times left out;
# ranlib would stamp even an archive that was made without any.
ARCHIVERS = {
    "ar": """\
case $1 in
    "") exec "$real" ;;
    --* | @*) exec "$real" -D "$@" ;;
    -*) exec "$real" "-D${1//[-uU]/}" "${@:2}" ;;
    *) exec "$real" "${1//[uU]/}D" "${@:2}" ;;
esac
""",
    "ranlib": 'exec "$real" -D "$@"\n',
}
_BY_MTIME = bytes(4)


def adapt(folder: Path, prefix: str) -> None:
    """`prefix` is where `folder` will be seen."""
    for tool, script in ARCHIVERS.items():
        # In place, because nvcc and gcc-ar ask gcc for this path and never look on the PATH.
        wrapper = folder / f"bin/x86_64-conda-linux-gnu-{tool}"
        if wrapper.exists():
            real = wrapper.rename(f"{wrapper}.real")
            wrapper.write_text(f"#!/bin/bash\nreal='{prefix}/bin/{real.name}'\n{script}")
            wrapper.chmod(0o755)
    for sysroot in folder.glob("*-conda-linux-gnu/sysroot"):
        view = sysroot / TOOLCHAIN.lstrip("/")
        view.parent.mkdir(exist_ok=True)
        view.symlink_to(LINKER_VIEW)
    for bytecode in list(folder.glob("lib/python3*/**/*.pyc")):
        _restamp(bytecode)


def link_runtime_libstdcxx(folder: Path) -> None:
    """gcc looks in its own folder first, so the link there decides."""
    for link in folder.glob("lib/gcc/*/*/libstdc++.so"):
        link.unlink()
        link.symlink_to("../../../libstdc++.so")


def _restamp(bytecode: Path) -> None:
    """Bytecode names its source's mtime. Were it stale, Python would compile at every start."""
    content = bytecode.read_bytes()
    if content[4:8] == _BY_MTIME:
        bytecode.unlink()
        bytecode.write_bytes(content[:8] + EPOCH.to_bytes(4, "little") + content[12:])
