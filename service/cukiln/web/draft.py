"""A build request as the form holds it, and the commands that would ask for the same."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cukiln.core.request import BuildRequest
from cukiln.web.signing_in import Form
from cukiln.web.validation import validated

ORIGINS = {"sample": "Recipe", "paste": "Paste", "upload": "Upload", "git": "Git"}
DEFAULT_FILE = "kernel.cu"
_FLAG_FIELD = "flag."


@dataclass(frozen=True)
class Draft:
    form: Form

    def text(self, name: str) -> str:
        return self.form.get(name, "").strip()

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
    def archs(self) -> list[str]:
        archs = self.form.getlist("arch")
        newest = archs[-1].replace("sm_", "compute_") if archs and self.text("ptx") else None
        return [*archs, newest] if newest else archs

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
            "only": self.text("only").split(),
            "build_system": self.text("build_system"),
            "folder": self.text("folder"),
            "variables": self._settings("variables"),
            "targets": self.text("targets").split(),
            "packages": self.text("packages").split(),
            "force_archs": bool(self.text("force_archs")),
            "with_libraries": bool(self.text("with_libraries")),
            "baseline": self.text("baseline"),
            "no_cache": bool(self.text("no_cache")),
            "draft": bool(self.text("draft")),
            "tune": bool(self.text("tune")),
        }
        return validated(BuildRequest, {key: it for key, it in fields.items() if it})


def cli_command(asked: BuildRequest) -> str:
    source, words = (
        asked.source,
        ["cukiln", "wheel" if asked.wheel else "tune" if asked.tune else "build"],
    )
    if source and source.git:
        words += [source.git.url, *(["--ref", source.git.ref] if source.git.ref else [])]
    elif source:
        name = next(iter(source.files or ()), source.name or ".")
        words.append(f"./{name}" if name.startswith("-") else name)
    options: dict[str, list[object]] = {
        "--recipe": [asked.recipe],
        "--arch": [",".join(str(arch).removeprefix("sm_") for arch in asked.archs)],
        "--toolchain": [asked.toolchain],
        "--flag": list(asked.flags),
        "--only": list(asked.only),
        "--build-system": [asked.build_system],
        "--folder": [asked.folder],
        "--set": [f"{name}={value}" for name, value in asked.variables.items()],
        "--target": list(asked.targets),
        "--package": list(asked.packages),
        "--baseline": [asked.baseline],
    }
    if wheel := asked.wheel:
        options |= {"--python": [",".join(wheel.python)], "--torch": [",".join(wheel.torch)]}
        options["--config-setting"] = [f"{key}={it}" for key, it in wheel.config_settings.items()]
        options["--publish"] = [asked.publish]
    for option, values in options.items():
        words += [word for value in values if value for word in (option, str(value))]
    switches = {
        "--force-archs": asked.force_archs,
        "--with-libraries": asked.with_libraries,
        "--no-cache": asked.no_cache,
        "--draft": asked.draft,
    }
    return shlex.join([*words, *(switch for switch, is_on in switches.items() if is_on)])


def curl_command(asked: BuildRequest, base_url: str) -> str:
    body = json.dumps(asked.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False)
    url = shlex.quote(f"{base_url}/api/v1/builds")
    return f'curl {url} \\\n  -H "Authorization: Bearer $CUKILN_TOKEN" \\\n  -d {shlex.quote(body)}'
