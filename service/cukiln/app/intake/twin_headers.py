"""Tells a plan's actions which twin headers get other mtimes.

It is decided here, once for each tree, and is part of each action. So every cache key holds it,
and no compile has to search its tree.
"""

from functools import cache, lru_cache

from cukiln.core.plan.steps import Plan
from cukiln.core.sources.twins import Directives, directives_in, parting
from cukiln.store.blobs import BlobStore

_MAY_COMPILE = ("compile", "driver", "generate")


def part_twins(blobs: BlobStore, plan: Plan) -> None:
    def scan(digest: str) -> Directives:
        made = plan.blobs.get(digest)
        return _stored_directives(blobs, digest) if made is None else directives_in(made)

    @cache
    def parted_in(tree: str) -> dict[str, int]:
        return parting(plan.trees[tree], scan)

    for name, step in plan.steps.items():
        action = step.action
        is_parted = action.traits.parts_twin_headers and action.kind in _MAY_COMPILE
        if is_parted and (parted := parted_in(action.tree)):
            plan.steps[name] = step.model_copy(update={"action": action.changed(parted=parted)})


@lru_cache(maxsize=16384)
def _stored_directives(blobs: BlobStore, digest: str) -> Directives:
    return directives_in(blobs.get(digest))
