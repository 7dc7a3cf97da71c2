"""What the routes about storage take and answer."""

from datetime import datetime

from pydantic import BaseModel, Field

from cukiln.core.recipe.fields import Table, Text


class PinRequest(Table):
    note: Text = Field(default="", max_length=500)


class Pin(BaseModel):
    build: str
    note: str
    pinned_at: datetime


class CollectionRequest(Table):
    keep_days: float | None = Field(
        default=None, ge=0, le=36500, description="Default: CUKILN_KEEP_DAYS. 0 sets no limit."
    )
    keep_mb: int | None = Field(default=None, gt=0, description="Default: CUKILN_KEEP_MB.")
    dry_run: bool = False


class Collection(BaseModel):
    dry_run: bool
    removed_builds: int
    removed_cache_entries: int
    removed_blobs: int
    removed_bytes: int
    kept_builds: int
    kept_bytes: int


class HarmedBuild(BaseModel):
    build: str
    lost: list[str] = Field(description="Its artifacts' paths, `sources` and `toolchain`.")


class StoreCheck(BaseModel):
    checked_blobs: int
    checked_bytes: int
    damaged: list[str] = Field(description="The digests of the blobs that it removed.")
    harmed: list[HarmedBuild]
