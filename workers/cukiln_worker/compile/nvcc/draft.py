"""Serves a draft's cicc the result of an earlier real compile that had the same fingerprint."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache

from cukiln.core.actions.action import Action, Likeness
from cukiln.core.compilers.shortcuts import Shortcut
from cukiln_worker.compile.nvcc.cached_phases import CachedPhases
from cukiln_worker.compile.nvcc.fingerprint import fingerprints
from cukiln_worker.compile.nvcc.phase_keys import Cacheable
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.jobs.job import Job

_MISSES_PAID_BY_A_HIT = 3
_RETRY_EVERY = 8


class FingerprintBudget:
    """How many more fingerprints a build may waste on this worker.

    One costs about a quarter of a compile. With no budget left only a few compiles try, in case the
    kernels that the edit left alone are still to come.
    """

    def __init__(self, misses: int) -> None:
        self._left, self._passed_over = misses, 0
        self._lock = threading.Lock()

    def allows_a_try(self) -> bool:
        with self._lock:
            self._passed_over = 0 if self._left else (self._passed_over + 1) % _RETRY_EVERY
            return not self._passed_over

    def count(self, *, is_hit: bool) -> None:
        with self._lock:
            self._left = self._left + _MISSES_PAID_BY_A_HIT if is_hit else max(self._left - 1, 0)


@lru_cache(maxsize=256)
def _budget_of(build_id: str, misses: int) -> FingerprintBudget:
    return FingerprintBudget(misses)


class Draft:
    def __init__(
        self, job: Job, runner: Runner, cache: CachedPhases, study: Callable[[Action], None]
    ) -> None:
        """`study` computes and records the fingerprints of an earlier compile."""
        self._job, self._runner, self._cache, self._study = job, runner, cache, study
        self._fingerprints: dict[str, str] = {}
        """By the text's key."""
        self.taken: list[Likeness] = []

    def serve(self, missed: Sequence[Cacheable]) -> list[Cacheable]:
        """Returns those that must really run."""
        job, items = self._job, [item for item in missed if item.blind]
        budget = _budget_of(job.lease.build_id, job.settings.draft_misses)
        if not items or not budget.allows_a_try():
            return list(missed)
        left = [item for item in self._with_fingerprints(items) if not self._take(item)]
        last = job.coordinator.last_run(job.lease.identity) if left else None
        if last and not job.coordinator.look_up_fingerprints([last.key]):
            # An ordinary build spends no time on fingerprints, so the first draft after it must.
            self._study(last)
            for item in left:
                self._take(item)
        is_hit = any(item.phase.status == 0 for item in items)
        # A source's first compile cannot hit, so it is not counted. It prepares for the next edit.
        if last or is_hit:
            budget.count(is_hit=is_hit)
        return [item for item in missed if item.phase.status is None]

    def study(self, items: Sequence[Cacheable]) -> None:
        """For the phases of an earlier compile, which are not run again."""
        found = (item for item in items if item.blind and self._cache.find(item))
        self._with_fingerprints(list(found))
        self._remember(items)

    def offer(self, ran: Sequence[Cacheable]) -> None:
        """Lets later drafts take these results, which are real and stored."""
        if ran and self._fingerprints:
            self._remember(ran)

    def _remember(self, items: Sequence[Cacheable]) -> None:
        results = {}
        for item in items:
            fingerprint = self._fingerprints.get(_text_key(item)) if item.blind else None
            if fingerprint and (found := self._cache.find(item)) and not found[1].log:
                results[fingerprint] = found[0]
        studied = {} if self.taken else {self._job.action.key: ""}
        self._job.coordinator.remember_fingerprints(self._fingerprints | studied, results)

    def _with_fingerprints(self, items: Sequence[Cacheable]) -> list[Cacheable]:
        known = self._job.coordinator.look_up_fingerprints([_text_key(item) for item in items])
        new = [item for item in items if _text_key(item) not in known]
        made = zip(map(_text_key, new), fingerprints(self._runner, new), strict=True)
        self._fingerprints |= known | {key: fingerprint for key, fingerprint in made if fingerprint}
        return [item for item in items if _text_key(item) in self._fingerprints]

    def _take(self, item: Cacheable) -> bool:
        text = _text_key(item)
        entry = self._job.coordinator.look_up_likeness(fingerprint := self._fingerprints[text])
        if entry is None or not self._cache.restore(item, entry):
            return False
        self._runner.taken.add(Shortcut.LIKENESS)
        self.taken.append(Likeness(fingerprint=fingerprint, text=text, ptx=entry.outputs["-o"]))
        return True


def _text_key(item: Cacheable) -> str:
    return item.blind[-1].name
