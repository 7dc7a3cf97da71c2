"""Turns SOURCE and --recipe into the fields of a build request."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cukiln.cli import terminal
from cukiln.cli.native import resolve_native
from cukiln.client import Client, upload
from cukiln.client.manifest import DEFAULT_OUTPUT, Manifest
from cukiln.core.limits import MAX_JSON_BYTES
from cukiln.core.problems import RefusedError, suggest
from cukiln.core.sources.file_names import LOCK_FILE, RECIPE_FILE
from cukiln.core.sources.git_urls import is_git_url
from cukiln.core.text import code_page_warnings, decode_text
from cukiln.core.wheels.git_version import takes_version_from_git


class SentSource(NamedTuple):
    reference: dict[str, Any] | None
    root: Path | None = None
    only: tuple[str, ...] = ()


def recipe_fields(recipe: str | None) -> dict[str, str]:
    """A bare word is a bundled recipe, even where a file has that name; `./word` is the file."""
    if recipe is None:
        return {}
    file = Path(recipe)
    if "/" in recipe and file.is_dir():
        file /= RECIPE_FILE
    if re.fullmatch(r"[\w-]+", recipe) or not file.exists():
        return {"recipe": recipe}
    lock = file.with_name(LOCK_FILE)
    return {"recipe_text": _text_of(file)} | (
        {"lock_text": _text_of(lock)} if lock.exists() else {}
    )


def project_fields(
    recipe: str | None,
    archs: list[str] | None,
    flags: list[str] | None,
    build_system: str | None,
    variables: list[str] | None,
    targets: list[str] | None,
    folder: str | None,
    packages: list[str] | None,
    force_archs: bool,
) -> dict[str, Any]:
    """From the options that `build`, `tune` and `bisect` share."""
    return {
        **recipe_fields(recipe),
        "archs": resolve_native(archs or []),
        "flags": flags,
        "build_system": build_system,
        "variables": variables_of(variables),
        "targets": targets,
        "folder": folder,
        "packages": packages,
        "force_archs": force_archs or None,
    }


def wants_history(source: str | None, folder: str | None) -> bool:
    """Whether a local Python project asks git for its version."""

    def text_of(name: str) -> str:
        with suppress(OSError, ValueError):
            if (file := Path(source or ".", folder or ".", name)).is_file():
                return decode_text(file.read_bytes())
        return ""

    return takes_version_from_git(text_of)


def last_toolchain(given: list[str] | None) -> str | None:
    if given and len(set(given)) > 1:
        terminal.warn(
            f"--toolchain is repeated, so only {given[-1]} is used. "
            f"--toolchain {','.join(given)} builds with each."
        )
    return given[-1] if given else None


def variables_of(settings: list[str] | None) -> dict[str, str] | None:
    variables = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            cause = f"--set {setting} gives no value."
            raise RefusedError("usage", cause, f"Write it as in --set {setting}=ON.")
        variables[name] = value
    return variables or None


def _text_of(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_JSON_BYTES)
    except OSError as error:
        raise RefusedError(
            "bad-recipe", f"{file} cannot be read: {error.strerror}.", "Name a recipe's TOML file."
        ) from error
    for warning in code_page_warnings(str(file), content):
        terminal.warn(f"{warning.message} {warning.remedy}")
    return decode_text(content)


def send_source(
    client: Client,
    source: str | None,
    ref: str | None,
    recipe_name: str | None,
    out: Path,
    history: bool = False,
) -> SentSource:
    if source and is_git_url(source):
        return SentSource({"git": {"url": source, "ref": ref}})
    if ref is not None:
        raise RefusedError(
            "ref-without-git",
            "--ref works only when SOURCE is a git URL.",
            "Leave --ref out to build the files as they are.",
        )
    if source == "":
        raise RefusedError("no-source", "SOURCE is empty.", "Name a folder, or `.` for this one.")
    if source is None and recipe_name:
        has_sample = {recipe.name: recipe.has_sources for recipe in client.recipes()}
        if has_sample.get(recipe_name):
            return SentSource(None)
        if recipe_name not in has_sample and not Path(recipe_name).exists():
            # Refused here, so that a mistyped name does not first upload the current folder.
            raise RefusedError(
                "unknown-recipe",
                f"{recipe_name!r} is neither a bundled recipe nor a file.",
                suggest(recipe_name, has_sample),
            )
    _warn_of_hidden_sources(Path(source or "."), out)
    uploaded = upload(client, source or ".", leave_out=[out], notify=terminal.warn, history=history)
    return SentSource(uploaded.reference, uploaded.root, uploaded.only)


def warn_of_unread_recipe(source: str) -> None:
    """One file is sent without its project, so it gets none of that project's options."""
    file = Path(source)
    if file.suffix != ".cu" or not file.is_file():
        return
    file = file.parent.resolve() / file.name
    root = next((folder for folder in file.parents if (folder / RECIPE_FILE).is_file()), None)
    if root is None:
        return
    command = ["cukiln", "build", os.path.relpath(root)]
    if "[kernels." in _text_of(root / RECIPE_FILE):
        command += ["--only", str(file.relative_to(root))]
    terminal.complain(
        "warning",
        f"{os.path.relpath(root / RECIPE_FILE)} is not read when SOURCE is one file.",
        f"To build with that recipe, run `{shlex.join(command)}`.",
    )


def _warn_of_hidden_sources(source: Path, out: Path) -> None:
    is_inside = source.resolve() in out.resolve().parents
    if is_inside and out.name != DEFAULT_OUTPUT and out.is_dir():
        written = Manifest.read(out)
        if not written.dedicated and any(out.glob("*.cu")):
            terminal.warn(f"{out} is the output folder, so the .cu files in it are not built.")
