"""The documents of the package indexes."""

from datetime import datetime

from pydantic import BaseModel, Field


class PackageIndex(BaseModel):
    name: str = Field(description="As a build's `publish` gave it.")
    url: str = Field(description="Its address for pip and uv, which send a token as the password.")
    wheels: int = Field(description="How many wheels it holds.")
    flavours: list[str] = Field(
        description="The flavours of its wheels, such as cu128torch2.9. Each has an index of its "
        "own."
    )


class PublishedWheel(BaseModel):
    file: str = Field(description="The wheel's file name.")
    project: str = Field(description="The package's name, normalised as in PEP 503.")
    version: str = Field(description="Its whole version, with the flavour.")
    flavour: str = Field(
        description="The CUDA, torch and variant that it was built with, such as cu128torch2.9."
    )
    sha256: str = Field(description="The SHA-256 of the wheel.")
    size: int = Field(description="The wheel's size in bytes.")
    metadata_sha256: str = Field(description="The SHA-256 of its METADATA file.")
    requires_python: str | None = Field(description="Its `Requires-Python`, if it has one.")
    build: str = Field(description="The id of the build that made it.")
    published_at: datetime = Field(description="When it was added to the index.")
