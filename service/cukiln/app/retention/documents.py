"""What the routes about storage take and answer."""

from datetime import datetime

from pydantic import BaseModel, Field

from cukiln.core.recipe.fields import Table, Text


class PinRequest(Table):
    note: Text = Field(default="", max_length=500, description="Why the build is kept.")


class Pin(BaseModel):
    build: str = Field(description="The id of the build that is kept.")
    note: str = Field(description="Why it is kept; it may be empty.")
    pinned_at: datetime = Field(description="When it was last pinned.")


class CollectionRequest(Table):
    keep_days: float | None = Field(
        default=None,
        ge=0,
        le=36500,
        description="Remove builds and cache entries that are older than this. 0 sets no limit. "
        "Default: CUKILN_KEEP_DAYS.",
    )
    keep_mb: int | None = Field(
        default=None,
        gt=0,
        description="Remove the oldest until the store fits in this many MiB. Default: "
        "CUKILN_KEEP_MB.",
    )
    dry_run: bool = Field(default=False, description="Only count what would be removed.")


class Collection(BaseModel):
    dry_run: bool = Field(
        description="If true, nothing was removed, and the counts say what would be."
    )
    removed_builds: int = Field(description="How many builds it removed.")
    removed_cache_entries: int = Field(description="How many cache entries it removed.")
    removed_blobs: int = Field(description="How many stored files it removed.")
    removed_bytes: int = Field(description="The size of those files.")
    kept_builds: int = Field(description="How many builds are left.")
    kept_bytes: int = Field(description="The size of the stored files that are left.")


class HarmedBuild(BaseModel):
    build: str = Field(description="The build's id.")
    lost: list[str] = Field(
        description="What it lacks: artifacts by their paths, `sources` or `toolchain`."
    )


class StoreCheck(BaseModel):
    checked_blobs: int = Field(description="How many stored files it read.")
    checked_bytes: int = Field(description="The size of those files.")
    damaged: list[str] = Field(description="The digests of the blobs that it removed.")
    harmed: list[HarmedBuild] = Field(description="The builds that lack a stored file.")
