"""Lets a process that serves many connections open as many files as it is allowed."""

import resource

_ENOUGH = 1 << 16


def raise_open_files_limit() -> None:
    """A shell, systemd and Docker 29 all start a process at 1,024, and let it raise that itself."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _ENOUGH)), hard))
