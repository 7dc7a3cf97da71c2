"""Reads the fields of the new-build form into a build request."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cukiln.core.problems import RefusedError
from cukiln.core.request import BuildRequest
from cukiln.core.toolchains.arch import Arch, parse_archs
from cukiln.web.signing_in import Form
from cukiln.web.validation import validated

ORIGINS = {"sample": "Recipe", "paste": "Paste", "upload": "Upload", "git": "Git"}
DEFAULT_FILE = "kernel.cu"
_FLAG_FIELD = "flag."


@dataclass(frozen=True)
class BuildForm:
    form: Form

    def text(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def words(self, name: str) -> list[str]:
        """Split as a shell would, so that quotes keep a space."""
        try:
            return shlex.split(self.text(name))
        except ValueError as error:
            cause = f"`{self.text(name)[:200]}` has an open quote, or ends in a backslash."
            raise RefusedError(
                "bad-form", cause, 'Write it as in a shell: TYPE="unsigned int".'
            ) from error

    def has_any(self, names: Iterable[str]) -> bool:
        return any(map(self.text, names))

    @property
    def origin(self) -> str:
        return self.text("origin") if self.text("origin") in ORIGINS else "sample"

    @property
    def file_name(self) -> str:
        return self.text("file_name") or DEFAULT_FILE

    @property
    def recipe(self) -> str:
        return self.text("sample" if self.origin == "sample" else "recipe")

    @property
    def ticked_archs(self) -> list[str]:
        return self.form.getlist("arch")

    def archs(self, of_recipe: list[str]) -> list[str]:
        """What to ask for; none leaves them to the recipe."""
        if not self.text("ptx"):
            return self.ticked_archs
        if not (archs := parse_archs(self.ticked_archs or of_recipe)):
            cause = "PTX of the newest arch is asked for, but no arch is ticked."
            raise RefusedError("no-arch", cause, "Tick at least one arch.")
        # Without the suffix: no later GPU runs the PTX of 90a.
        return [*map(str, archs), str(Arch(archs[-1].number).ptx)]

    @property
    def flags(self) -> dict[str, str]:
        """The flag fields that are filled in, even those left from another recipe."""
        fields = (name for name in self.form if name.startswith(_FLAG_FIELD) and self.text(name))
        return {name.removeprefix(_FLAG_FIELD): self.text(name) for name in fields}

    @property
    def source(self) -> dict[str, Any] | None:
        """None for a recipe's own sources, and while the form lacks them."""
        if self.origin == "paste" and self.text("code"):
            return {"files": {self.file_name: self.form["code"].replace("\r\n", "\n")}}
        if self.origin == "upload" and self.text("digest"):
            return {"digest": self.text("digest"), "name": self.text("upload_name")[:200] or None}
        if self.origin == "git" and self.text("url"):
            ref = {"ref": self.text("ref")} if self.text("ref") else {}
            return {"git": {"url": self.text("url"), **ref}}
        return None

    @property
    def is_wheel(self) -> bool:
        return self.has_any(("wheel", "python", "torch", "publish", "config_settings"))

    def _wheel(self) -> dict[str, object]:
        versions = {name: self.text(name) for name in ("python", "torch")}
        return {**versions, "config_settings": self._settings("config_settings")}

    def _settings(self, field: str) -> dict[str, str]:
        lines = filter(None, map(str.strip, self.text(field).splitlines()))
        return {name: value for name, _, value in (line.partition("=") for line in lines)}

    def request(self, flags: list[str], archs: list[str]) -> BuildRequest:
        toolchains = (self.text("toolchain"), self.text("more_toolchains"))
        fields = {
            "source": self.source,
            "recipe": self.recipe,
            "archs": archs,
            "toolchain": ",".join(filter(None, toolchains)),
            "wheel": self._wheel() if self.is_wheel else None,
            "publish": self.text("publish"),
            "flags": flags,
            "only": self.words("only"),
            "build_system": self.text("build_system"),
            "folder": self.text("folder"),
            "variables": self._settings("variables"),
            "targets": self.words("targets"),
            "packages": self.text("packages").split(),
            "force_archs": bool(self.text("force_archs")),
            "with_libraries": bool(self.text("with_libraries")),
            "baseline": self.text("baseline"),
            "no_cache": bool(self.text("no_cache")),
            "draft": bool(self.text("draft")),
            "tune": bool(self.text("tune")),
        }
        return validated(BuildRequest, {key: it for key, it in fields.items() if it})
