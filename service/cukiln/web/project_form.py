"""A project's settings as the texts of its form, and back.

The form also sends the texts that it was first shown with. Only those that were edited are saved,
so a page that has long been open undoes nobody's change, and no stored value is parsed again.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cukiln.core.ci.project import ProjectSettings
from cukiln.core.problems import ConflictError
from cukiln.web.signing_in import Form

Texts = dict[str, str]
_SETTING_LABELS = {
    "git": "Repository URL",
    "forge": "Forge",
    "api_url": "Forge API",
    "branches": "Branches",
    "tags": "Tags",
    "pull_requests": "Pull requests into",
    "paths": "Only when these paths change",
    "recipe": "Recipe",
    "archs": "Archs",
    "toolchain": "Toolchain",
    "publish": "Publish tags' wheels to the index",
    "flags": "Flags, one per line",
    "forks": "Build forks' pull requests, as untrusted",
    "public_badge": "Show the badge without a token",
}
LABELS = _SETTING_LABELS | {
    "name": "Name",
    "secret": "Webhook secret",
    "forge_token": "Forge token",
}
_LISTS = ("branches", "tags", "pull_requests", "paths", "archs")
_SWITCHES = ("forks", "public_badge")
_ITEM = re.compile(r'"([^"]+)"|([^\s,]+)')


def texts_of(settings: ProjectSettings) -> Texts:
    return {key: _text(key, getattr(settings, key)) for key in _SETTING_LABELS}


def settings_from(texts: Mapping[str, str]) -> dict[str, object]:
    return {key: _value(key, text) for key, text in texts.items()}


@dataclass(frozen=True)
class ProjectForm:
    form: Form

    @cached_property
    def typed(self) -> Texts:
        return {key: _tidy(self.form.get(key, "")) for key in _SETTING_LABELS}

    def edits(self, stored: Texts) -> Texts:
        return {key: text for key, text in self.typed.items() if text != self._shown(key, stored)}

    def check_unchanged(self, stored: Texts) -> None:
        """Refuses to overwrite a value that its editor never saw."""
        changed = [
            f'"{LABELS[key]}" to {_described(key, stored[key])}'
            for key, text in self.edits(stored).items()
            if stored[key] not in (text, self._shown(key, stored))
        ]
        if changed:
            cause = f"Since you opened this page, someone has set {', and '.join(changed)}."
            raise ConflictError("project-changed", cause, "Save again to replace that with yours.")

    def _shown(self, key: str, stored: Texts) -> str:
        return _tidy(self.form.get(f"shown.{key}", stored[key]))


def _tidy(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _described(key: str, text: str) -> str:
    if key in _SWITCHES:
        return text or "off"
    return f"`{'`, `'.join(text.splitlines())}`" if text else "nothing"


def _text(key: str, value: object) -> str:
    if not isinstance(value, tuple):
        return "on" if value is True else str(value or "").strip()
    if key == "flags":
        return "\n".join(value).strip()
    return " ".join(f'"{item}"' if re.search(r"[\s,]", item) else item for item in value)


def _value(key: str, text: str) -> object:
    if key == "flags":
        # A flag's value may hold spaces and commas.
        return [line.strip() for line in text.splitlines() if line.strip()]
    if key in _LISTS:
        return [quoted or bare for quoted, bare in _ITEM.findall(text)]
    return bool(text) if key in _SWITCHES else text or None
