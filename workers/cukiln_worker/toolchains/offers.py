"""Which steps on host and image toolchains this worker should take."""

import time

from cukiln.core.toolchains.choice import HOST, REQUIREMENT_PREFIX
from cukiln.core.toolchains.lock import Lock
from cukiln.protocol.coordinator import Coordinator
from cukiln.store.blobs import BlobStore
from cukiln_worker.executors.base import EXECUTOR_FOR
from cukiln_worker.roots.host import find_nvcc, is_this_host

RENEW_SECONDS = 1.0
UNOFFERED_SECONDS = 10.0
"""If no worker can run a step for this long, any takes it, so that it fails with a reason."""

resolved_here: set[str] = set()
"""The digests that this process has made, whose steps need not wait for the next renewal."""


class ToolchainOffers:
    def __init__(self, coordinator: Coordinator, blobs: BlobStore, executor: str) -> None:
        self._coordinator, self._blobs = coordinator, blobs
        self._executor = executor
        self._can_run: dict[str, bool] = {}
        self._unoffered_since: dict[str, float] = {}
        self._take_to_fail: set[str] = set()
        self._renewed = 0.0
        host = Lock(name=HOST, kind="host")
        self._can_run[REQUIREMENT_PREFIX + host.digest] = self._fits(host)

    def current(self) -> frozenset[str]:
        resolved = {REQUIREMENT_PREFIX + digest: True for digest in resolved_here.copy()}
        own = (each for each, fits in (resolved | self._can_run).items() if fits)
        return frozenset({*own, *self._take_to_fail})

    def renew(self) -> None:
        now = time.time()
        if now - self._renewed < RENEW_SECONDS:
            return
        self._renewed = now
        demand = self._coordinator.demand(UNOFFERED_SECONDS)
        wanted, offered = set(demand.wanted), demand.offered
        own = {each for each in wanted if self._fits(self._lock(each))}
        if own:
            self._coordinator.offer(own)
        self._unoffered_since = {
            each: self._unoffered_since.get(each, now) for each in wanted - own - offered
        }
        given_up = {
            each for each, since in self._unoffered_since.items() if now - since > UNOFFERED_SECONDS
        }
        self._can_run = self._can_run | {each: each in own for each in wanted}
        self._take_to_fail = wanted if demand.workers <= 1 else given_up

    def _fits(self, lock: Lock) -> bool:
        if EXECUTOR_FOR.get(lock.kind, self._executor) != self._executor:
            return False
        if lock.kind != "host":
            return True
        return is_this_host(lock.identity) if lock.identity else bool(find_nvcc())

    def _lock(self, requirement: str) -> Lock:
        digest = requirement.removeprefix(REQUIREMENT_PREFIX)
        return self._blobs.toolchain(digest)
