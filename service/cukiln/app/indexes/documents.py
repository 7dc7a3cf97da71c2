"""The documents of the package indexes."""

from datetime import datetime

from pydantic import BaseModel, Field


class PackageIndex(BaseModel):
    name: str
    url: str = Field(description="For pip and uv, with a token as the password.")
    wheels: int
    flavours: list[str] = Field(description="Such as cu128torch2.9. Each has an index of its own.")


class PublishedWheel(BaseModel):
    file: str
    project: str
    version: str
    flavour: str
    sha256: str
    size: int
    metadata_sha256: str
    requires_python: str | None
    build: str
    published_at: datetime
