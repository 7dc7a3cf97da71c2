"""The commands that drive Meson."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence

from cukiln.core.plan.scripts import DriverInputs, Script, as_text
from cukiln.core.recipe.build_systems import Meson
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import Arch


def cuflags(environment: Mapping[str, str], archs: Sequence[Arch]) -> str:
    """Meson has no option for archs. It gives CUFLAGS to nvcc, both to compile and to link."""
    return " ".join([environment.get("CUFLAGS", ""), *(arch.gencode for arch in archs)]).strip()


def meson_script(table: Meson, inputs: DriverInputs, tree: Tree) -> Script:
    build = posixpath.normpath(f"{inputs.folder}/build")
    is_meson_folder = f"{build}/meson-private" in tree.folders
    if not is_meson_folder and any(path.startswith(f"{build}/") for path in tree):
        build += "-cukiln"
    tree = tree.where(lambda path: not f"{path}/".startswith(f"{build}/"))
    variables = {name: as_text(value, "true", "false") for name, value in inputs.variables.items()}
    environment = {}
    if inputs.archs:
        environment["CUFLAGS"] = cuflags(inputs.environment, inputs.archs)
    setup = [
        *("meson", "setup", "--wrap-mode=nodownload"),
        *(
            f"-D{name}={value}"
            for name, value in ({"buildtype": table.build_type.lower()} | variables).items()
        ),
        *table.options,
        *(".", ".."),
    ]
    compile_ = 'meson compile -j "$MAX_JOBS"'
    builds = [
        f"{compile_} && meson install --no-rebuild"
        if target == "install"
        else f"{compile_} {shlex.quote(target)}"
        for target in table.targets
    ]
    script, tree = " && ".join(builds or [compile_]), tree.overlaid({build: Entry("folder")})
    if inputs.traits.watches_drivers:
        return Script(("sh", "-c", script), tree, build, environment, tuple(setup))
    return Script(("sh", "-c", f"{shlex.join(setup)} && {script}"), tree, build, environment)
