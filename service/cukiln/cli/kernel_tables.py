"""What the kernel commands share: formatting names and figures."""

from cukiln.core.kernels.spelling import short_name

_WIDEST_NAME = 72


def kernel_name(name: str, whole: bool) -> str:
    short = short_name(name)
    if whole or len(short) <= _WIDEST_NAME:
        return name if whole else short
    half = _WIDEST_NAME // 2
    return f"{short[:half]}…{short[1 - half :]}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.15g}"
