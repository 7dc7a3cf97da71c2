"""The settings of the API and the workers, read from CUKILN_* variables."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cukiln.core.compilers.shortcuts import Shortcut
from cukiln.core.limits import MIB, SandboxLimits
from cukiln.core.problems import RefusedError
from cukiln.folders import cache_folder, home_folder

_DEFAULTS = SandboxLimits()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CUKILN_", env_ignore_empty=True, extra="ignore")

    home: Path = Field(default_factory=home_folder)
    cache: Path = Field(default_factory=cache_folder)
    database_url: str | None = None
    broker_url: str | None = None
    store_url: str | None = None
    blob_cache_mb: int = Field(default=10_240, gt=0)
    keep_days: float = Field(default=90, ge=0)
    keep_mb: int | None = Field(default=None, gt=0)
    remains_mb: int = Field(default=1024, ge=0)
    """How much of what a failed step left is kept for `cukiln shell`."""
    remains_days: float = Field(default=7, gt=0)
    keep_packages: bool | None = None
    gc_seconds: float = Field(default=6 * 3600, ge=0)
    gc_grace_seconds: float = Field(default=3600, ge=0)
    admin_token: SecretStr | None = None
    signing_key: Path | None = None
    secrets_key: Path | None = None
    public_url: str | None = None
    conda_mirror: str | None = None
    python_index: SecretStr = SecretStr("")
    torch_index: SecretStr = SecretStr("")
    """`{cuda}` in it stands for a name such as cu128."""
    image_allow: str = "nvidia/cuda"
    """The repositories, or their owners or registries, that may be pulled; comma-separated."""
    git_allow: str | None = None
    git_credentials: SecretStr = SecretStr("")
    fetch_retry_seconds: float = Field(default=120, ge=0)
    """How long, in all, a fetch or a package's download pauses for hosts that are down."""

    log_format: Literal["json", "text"] | None = None
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    audit_days: float = Field(default=400, ge=0)
    requests_per_minute: int = Field(default=60_000, ge=0)
    queued_builds: int = Field(default=1000, ge=0)
    queued_steps: int = Field(default=500_000, ge=0)

    executor: Literal["auto", "docker", "bubblewrap"] = "auto"
    jobs: int = Field(default_factory=lambda: len(os.sched_getaffinity(0)), ge=1)
    gpu_only: bool = False
    worker_memory_mb: int | None = Field(default=None, gt=0)
    shortcuts: Annotated[frozenset[Shortcut] | None, NoDecode] = None
    """Just these are used, whether or not the toolchain has passed the mutation test."""
    draft_misses: int = Field(default=4, ge=1)
    lease_seconds: float = Field(default=20, ge=3)
    idle_seconds: float = Field(default=30 * 60, gt=0)

    action_seconds: float = Field(default=_DEFAULTS.seconds, gt=0)
    action_memory_mb: int = Field(default=_DEFAULTS.memory_bytes // MIB, gt=0)
    action_processes: int = Field(default=_DEFAULTS.processes, gt=0)
    action_output_mb: int = Field(default=_DEFAULTS.output_bytes // MIB, gt=0)
    action_log_mb: int = Field(default=_DEFAULTS.log_bytes // MIB, gt=0)

    @field_validator("home", "cache")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @field_validator("shortcuts", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        return [] if names == "none" else names.replace(",", " ").split()

    @property
    def database(self) -> str | Path:
        return self.database_url or self.home / "cukiln.db"

    @property
    def keeps_packages(self) -> bool:
        """A farm does by default; a local service has them in its cache."""
        is_farm = bool(self.database_url or self.store_url)
        return is_farm if self.keep_packages is None else self.keep_packages

    @property
    def limits(self) -> SandboxLimits:
        return SandboxLimits(
            seconds=self.action_seconds,
            memory_bytes=self.action_memory_mb * MIB,
            processes=self.action_processes,
            output_bytes=self.action_output_mb * MIB,
            log_bytes=self.action_log_mb * MIB,
        )


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        name = f"CUKILN_{str(first['loc'][0]).upper()}"
        raise RefusedError(
            "bad-setting", f"{name} is not valid: {first['msg']}.", "Correct or unset it."
        ) from error
