"""What makes the trace of any compiler incomplete, whatever its options."""

from collections.abc import Mapping

from cukiln.core import sandbox

_LOADS_CODE = ("LD_PRELOAD", "LD_AUDIT", "BASH_ENV", "ENV")
_WRITABLE = (f"{sandbox.SOURCES}/", f"{sandbox.OUTPUTS}/", "/tmp/")


def why_untraceable(environment: Mapping[str, str]) -> str | None:
    for name in _LOADS_CODE:
        if name in environment:
            return f"the variable {name} loads code into the compiler"
    # nvcc ends this list with an empty entry anyway, so one of the project's adds nothing.
    for folder in filter(None, environment.get("LD_LIBRARY_PATH", "").split(":")):
        if not is_fixed(folder):
            return f"LD_LIBRARY_PATH includes {folder}, from which the compiler may load libraries"
    return None


def is_fixed(path: str) -> bool:
    """Whether the toolchain alone decides what is at this path of the sandbox."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    is_plain = path.startswith("/") and ".." not in names
    return is_plain and not f"/{'/'.join(names)}/".startswith(_WRITABLE)
