"""What pins a toolchain. A lock is stored as a blob, and that blob's digest names the toolchain."""

from functools import cached_property
from typing import Literal

from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import BaseModel, ConfigDict, Field

from cukiln.core.digest import DIGEST_PATTERN, canonical_json, digest_of


class Package(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    subdir: Literal["linux-64", "noarch"]
    """Its folder in the channel."""
    file: str = Field(pattern=r"^[\w][\w.+!-]*\.(conda|tar\.bz2)$")
    """Its file name there."""
    sha256: str = Field(pattern=DIGEST_PATTERN)
    """That file's SHA-256."""
    size: int
    """That file's size in bytes."""

    @property
    def name(self) -> str:
        return self.file.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


class PinnedWheel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    file: str = Field(pattern=r"^\w[\w.+!-]*\.whl$")
    """The wheel's file name."""
    sha256: str = Field(pattern=DIGEST_PATTERN)
    """That file's SHA-256."""
    size: int = 0
    """That file's size in bytes; 0 where the index does not say."""

    @property
    def name(self) -> str:
        return parse_wheel_filename(self.file)[0]

    @property
    def version(self) -> Version:
        return parse_wheel_filename(self.file)[1]


Archive = Package | PinnedWheel


class PythonEnvironment(BaseModel):
    """An interpreter and the wheels that are installed for it, apart from the toolchain's files."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    version: str = Field(pattern=r"^3\.\d{1,2}$")
    """Python's version, such as 3.12."""
    packages: tuple[Package, ...]
    """The conda packages of the interpreter."""
    wheels: tuple[PinnedWheel, ...]
    """The wheels that are installed for it."""

    def version_of(self, name: str) -> Version | None:
        return next((wheel.version for wheel in self.wheels if wheel.name == name), None)

    def encode(self) -> bytes:
        return canonical_json(self.model_dump(mode="json", exclude_defaults=True))


class Lock(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    format: Literal[1] = 1
    """The version of this document's form."""
    name: str
    """The toolchain's name, such as `cuda-13.0`."""
    platform: Literal["linux-64"] = "linux-64"
    """The conda platform that it runs on."""
    channel: Literal["conda-forge"] = "conda-forge"
    """The conda channel that its packages come from."""
    nvcc: str = ""
    """nvcc's version, such as 13.0.88; empty in a lock of plain tools."""
    archs: tuple[str, ...] = ()
    """Every `sm_…` that this nvcc accepts, with the `a` and `f` forms."""
    extras: tuple[str, ...] = ()
    """The recipe's `packages`, sorted, that were solved on top of the base lock."""
    packages: tuple[Package, ...] = ()
    """Every conda package that it is installed from."""
    links_runtime_libstdcxx: bool = False
    """Programs are linked against the libstdc++ that they run with, and not gcc's older copy.
    Added packages are built with a newer gcc, and their libraries need its symbols."""
    kind: Literal["conda", "host", "image"] = "conda"
    """Where its tools come from: conda packages, a worker's own machine, or a Docker image."""
    identity: str = ""
    """The hash of a host's toolkit and compiler, or of an image; empty until a worker looks."""
    origin: str = ""
    """NAME@sha256:… under which a registry has the image, if any has."""
    compiler: str = ""
    """The first line of a host's or an image's `g++ --version`."""

    python: PythonEnvironment | None = None
    """For a wheel, the Python that builds it."""

    @property
    def release(self) -> tuple[int, ...]:
        """nvcc's major and minor version."""
        return tuple(map(int, self.nvcc.split(".")[:2]))

    @property
    def archives(self) -> tuple[Archive, ...]:
        """Every file that it is installed from."""
        python = self.python
        return (*self.packages, *python.packages, *python.wheels) if python else self.packages

    def with_python(self, python: PythonEnvironment | None) -> "Lock":
        # Not model_copy, which would carry the cached digest along.
        return Lock(
            **{name: getattr(self, name) for name in Lock.model_fields} | {"python": python}
        )

    def encode(self) -> bytes:
        # Defaults are left out, so that a field added later renames no toolchain.
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return canonical_json(fields | {"format": self.format})

    @cached_property
    def digest(self) -> str:
        return digest_of(self.encode())
