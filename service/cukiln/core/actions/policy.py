"""How the service treats each kind of action. A new kind is a row here and a handler."""

from typing import Literal, NamedTuple

Lane = Literal["compile", "driver", "gpu"]
"""Each has its own queue and its own slots on a worker."""


class Policy(NamedTuple):
    lane: Lane = "compile"
    """Where it runs unless it needs a GPU."""
    cached: Literal["never", "unless-refused", "always"] = "unless-refused"
    """`unless-refused` means cached unless the request sets `no_cache`."""
    cached_by_reads: bool = False
    """Its result also serves any other tree in which the files that it read are the same."""
    shared: bool = True
    """Builds that want it at the same time wait for one run."""
    stops_build: bool = True
    """Its failure stops the build."""
    reproducible: bool = True
    """A rebuild must give the same outputs."""
    is_sandboxed: bool = True
    """False for what needs the network."""
    keeps_remains: bool = False
    """When it fails, the files that it left are stored for `cukiln shell`."""


POLICIES = {
    # A branch moves, and so may the allow-list.
    "fetch": Policy(cached="never", shared=False, reproducible=False, is_sandboxed=False),
    # Done once, so that a rebuild keeps its toolchain.
    "solve": Policy(cached="always", reproducible=False, is_sandboxed=False),
    "resolve": Policy(reproducible=False, is_sandboxed=False),
    "import": Policy(reproducible=False, keeps_remains=True),
    "generate": Policy(keeps_remains=True),
    "compile": Policy(cached_by_reads=True),
    "link": Policy(keeps_remains=True),
    # A driver's worker keeps the cache of these three itself.
    "host-compile": Policy(),
    "host-link": Policy(),
    "configure": Policy(reproducible=False),
    # It waits for its own compiles, so it must not take one of their slots.
    "driver": Policy(lane="driver", cached_by_reads=True, keeps_remains=True),
    # Every other test still runs, and all are reported. Reports contain timings.
    "test": Policy(stops_build=False, reproducible=False, keeps_remains=True),
    # An old measurement must never be reported as a new one.
    "benchmark": Policy(cached="never", shared=False, stops_build=False, reproducible=False),
    "timer": Policy(reproducible=False),
    "inspect": Policy(reproducible=False),
}
