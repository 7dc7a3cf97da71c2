"""What the form offers under the choices made so far, and what they would build."""

from dataclasses import dataclass

from cukiln import catalog
from cukiln.app.documents import ResolvedRequest
from cukiln.app.intake.flag_form import FlagField, flag_form
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.problems import RefusedError
from cukiln.core.request import BuildRequest
from cukiln.core.toolchains.arch import Arch
from cukiln.web.build_form import BuildForm

_COMMON = ("70", "75", "80", "86", "89", "90", "90a", "100", "100a", "120")
_MISSING = {
    "paste": "Paste a kernel to see what it would build.",
    "upload": "Choose a file to see what it would build.",
    "git": "Give the repository's URL to see what it would build.",
}


@dataclass(frozen=True)
class ArchChoice:
    name: str
    lacking_because: str | None

    @property
    def is_common(self) -> bool:
        return self.name.removeprefix("sm_") in _COMMON


class BuildPreview:
    """`asked` is set once the form is complete; `resolved` only if nothing is refused."""

    def __init__(self, service: Service, filled: BuildForm) -> None:
        self.arch_choices = _arch_choices(filled.text("toolchain"))
        self.recipe_archs: list[str] = []
        self.fields: list[FlagField] = []
        self.asked: BuildRequest | None = None
        self.resolved: ResolvedRequest | None = None
        self.fault: RefusedError | None = None
        self.missing = None if filled.source else _MISSING.get(filled.origin)
        try:
            self._resolve(service, filled)
        except RefusedError as error:
            self.fault = error

    def _resolve(self, service: Service, filled: BuildForm) -> None:
        flags = []
        if filled.recipe or not (filled.origin == "git" or self.missing):
            unset = flag_form(service.blobs, filled.request([], []))
            self.recipe_archs, self.fields = unset.archs, unset.flags
            flags = _flags(filled, self.fields)
            archs = filled.archs(self.recipe_archs)
            self.fields = flag_form(service.blobs, filled.request(flags, archs)).flags
            # The form may still hold a flag that the latest choice has just disabled.
            flags = _flags(filled, [field for field in self.fields if not field.fixed_because])
        if not self.fields:
            flags = filled.words("defines")
        if not self.missing:
            self.asked = filled.request(flags, filled.archs(self.recipe_archs))
            self.resolved = submit.dry_run(service, self.asked)


def _flags(filled: BuildForm, fields: list[FlagField]) -> list[str]:
    given = filled.flags
    return [f"{field.name}={given[field.name]}" for field in fields if field.name in given]


def _arch_choices(toolchain: str) -> list[ArchChoice]:
    locks = catalog.toolchains()

    def reason(arch: Arch) -> str | None:
        if toolchain not in locks or str(arch) in locks[toolchain].archs:
            return None
        able = [name for name, lock in locks.items() if str(arch) in lock.archs]
        return f"Not in {toolchain}; use {able[-1]}"

    return [ArchChoice(str(arch), reason(arch)) for arch in catalog.archs()]
