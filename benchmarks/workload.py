"""What is built, and the edits that make each scenario."""

import argparse
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from cukiln import catalog
from cukiln.core.sources.file_names import LOCK_FILE, RECIPE_FILE

ADDED_KERNEL = '\nextern "C" __global__ void added_by_the_benchmark(int* out) { *out = 1; }\n'
SCENARIOS = {
    "cold": "cold",
    "again": "the same request again",
    "edit": "one kernel file edited",
    "comment": "a comment line added to a shared header",
    "function": "a function that few kernels use edited in that header",
    "flag": "HALF_ACCUMULATION switched off",
}


def add_workload_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fmha", type=Path, help="an fmha_v2 tree with its kernels generated")
    parser.add_argument("--kernels", type=Path, help="a file that names some of those kernels")
    parser.add_argument("--toolchain", default="cuda-13.0")


@dataclass(frozen=True)
class Workload:
    recipe: str
    tree: Path
    shared_header: str
    header_edit: tuple[str, str]
    """A text in it, and a line to add after that."""
    edited_kernel: str
    toolchain: str
    only: list[str] = field(default_factory=list)

    @classmethod
    def sample(cls, toolchain: str) -> "Workload":
        folder = catalog.recipe_folder("attention")
        edit = ("#pragma once", "inline __device__ float halved(float x) { return x / 2; }")
        return cls("attention", folder, "src/forward.cuh", edit, "src/attention_h64.cu", toolchain)

    @classmethod
    def fmha(cls, tree: Path, kernels: Path | None, toolchain: str) -> "Workload":
        names = kernels.read_text().split() if kernels else []
        first = names[0] if names else min(tree.glob("generated/*_sm*.cu")).name
        header, edit = "src/fmha/utils.h", ('"tanh.approx.f32 %0, %0;" : "+f"(r));', "r *= 0.5f;")
        return cls("fmha-v2", tree, header, edit, f"generated/{first}", toolchain, names)

    @classmethod
    def chosen(cls, options: argparse.Namespace) -> "Workload":
        if options.fmha:
            return cls.fmha(options.fmha, options.kernels, options.toolchain)
        return cls.sample(options.toolchain)

    def lay_out(self, folder: Path) -> None:
        """A copy of the tree, with a recipe that makes just the cubins of what is there."""
        shutil.copytree(self.tree, folder, copy_function=shutil.copyfile)
        bundled = catalog.recipe_folder(self.recipe)
        recipe = tomlkit.parse((bundled / RECIPE_FILE).read_text()).unwrap()
        for table in ("generate", "tests", "benchmarks"):
            recipe.pop(table, None)
        recipe["kernels"] = {
            name: table | {"outputs": ["cubin"]}
            for name, table in recipe["kernels"].items()
            if "when" not in table
        }
        if self.toolchain == "host":
            recipe.pop("packages", None)
        elif (bundled / LOCK_FILE).exists():
            shutil.copy(bundled / LOCK_FILE, folder)
        (folder / RECIPE_FILE).write_text(tomlkit.dumps(recipe))

    def enter(self, scenario: str, folder: Path) -> list[str]:
        """Makes the scenario's edit, on top of the earlier ones, and returns its flags."""
        if scenario == "edit":
            with (folder / self.edited_kernel).open("a") as kernel:
                kernel.write(ADDED_KERNEL)
        header, (place, added) = folder / self.shared_header, self.header_edit
        if scenario == "function":
            if place not in header.read_text():
                raise SystemExit(f"{header} does not hold {place}")
            header.write_text(header.read_text().replace(place, f"{place}\n{added}", 1))
        if scenario == "comment":
            header.write_text(f"// A remark.\n{header.read_text()}")
        return ["HALF_ACCUMULATION=off"] if scenario == "flag" else []
