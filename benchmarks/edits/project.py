"""What is built, and how it is edited."""

import argparse
import json
import shutil
import tempfile
import tomllib
from pathlib import Path
from string import Template
from typing import Self

from pydantic import BaseModel

from benchmarks.corpus.archives import projects
from cukiln import catalog
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.settings import Settings


def add_project_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the project; the same in every run on one state")
    group.add_argument("--source", type=Path, metavar="DIR", help="in place of the pinned archive")
    group.add_argument("--toolchain", help="a conda toolchain's name, or host")
    group.add_argument("--arch")
    group.add_argument("--target", action="append", help="in place of the project's; repeatable")
    repeatable = {"--set": "NAME=VALUE", "--edit": "ROW=FILE"}
    for option, form in repeatable.items():
        group.add_argument(option, action="append", type=_pair, default=[], metavar=form)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} has no name and =")
    return name, value


class Edit(BaseModel):
    file: str
    text: str

    def apply(self, tree: Path, number: int) -> None:
        with (tree / self.file).open("a") as file:
            file.write(f"\n{Template(self.text).substitute(n=number)}\n")


class Project(BaseModel):
    archive: str
    toolchain: str
    packages: list[str]
    arch: str
    targets: list[str]
    variables: dict[str, str]
    edits: dict[str, Edit]

    @classmethod
    def chosen(cls, options: argparse.Namespace) -> Self:
        project = cls(**tomllib.loads(Path(__file__).with_name("project.toml").read_text()))
        project.toolchain = options.toolchain or project.toolchain
        project.arch = options.arch or project.arch
        project.targets = options.target or project.targets
        project.variables |= dict(options.set)
        if project.toolchain == "host":
            project.packages = []
        for row, file in options.edit:
            if row not in project.edits:
                raise SystemExit(f"--edit takes {', '.join(project.edits)}, and not {row}.")
            project.edits[row].file = file
        return project

    @property
    def recipe_head(self) -> str:
        fields = {"toolchain": self.toolchain, "packages": self.packages}
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())

    def lay_out(self, folder: Path, source: Path | None) -> None:
        """The unedited tree with its recipe and lock. It is there whole or not at all."""
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            tree = Path(scratch, "tree")
            source = source or projects()[self.archive].unpack(Path(scratch))
            for edit in self.edits.values():
                if not (source / edit.file).is_file():
                    raise SystemExit(f"The sources have no {edit.file} to edit.")
            # cukiln's builds see no repository, so the peers' must not either.
            shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            (tree / RECIPE_FILE).write_text(self._recipe())
            if self.packages:
                catalog.write_recipe_lock(tree / RECIPE_FILE, Settings())
            tree.rename(folder)

    def _recipe(self) -> str:
        lines = [
            f"archs = {json.dumps(self.arch.split(','))}",
            "[cmake]",
            f"targets = {json.dumps(self.targets)}",
            "[cmake.variables]",
            *(" = ".join(map(json.dumps, variable)) for variable in self.variables.items()),
        ]
        return self.recipe_head + "\n".join(lines) + "\n"
