"""A draft's bytes may not be nvcc's, so nothing may rest on them."""

from cukiln.store.database import Record

REMEDY = "Build the same sources without --draft."


def why_not(build: Record, used_so: str) -> str | None:
    """None unless the build is a draft."""
    return f"Build {build.id} is a draft, so it is never {used_so}." if build.likenesses else None
