"""The commands that make each kind of output of one [kernels] table, for one variant."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from cukiln.core.actions.action import Action
from cukiln.core.flags.variants import defines_of, options_of
from cukiln.core.plan import embedding
from cukiln.core.plan.flag_variables import compile_variables, link_variables, spelled_out
from cukiln.core.plan.steps import Input, Plan, Step
from cukiln.core.plan.units import Unit
from cukiln.core.request import Request
from cukiln.core.sandbox import OUTPUTS
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import Arch

HOST_CODE_OUTPUTS = frozenset({"object", "archive", "shared", "program"})
_RDC_OPTION = re.compile(r"(^| )((-rdc|--relocatable-device-code)[= ]true|-dc|--device-c)( |$)")


class TablePlanner:
    def __init__(self, plan: Plan, request: Request, variant: str, name: str, tree: Tree) -> None:
        self._plan, self._request, self._variant, self._name = plan, request, variant, name
        self._kernels = request.recipe.kernels[name]
        self._wanted = set(self._kernels.outputs)
        self._tree = plan.keep_tree(tree)
        self._folder = f"{variant}/{name}"

    def plan(self, units: Sequence[Unit]) -> None:
        cubins, ptx, objects = list[Step](), list[Step](), list[Step]()
        for unit in units:
            archs = unit.archs_among(self._request.parsed_archs)
            if archs and unit.path.endswith(".cu"):
                ptx += self._ptx(unit, archs)
                cubins += self._device_code(unit, archs)
            if archs and self._wanted & HOST_CODE_OUTPUTS:
                objects.append(self._object(unit, archs))
        rdc = any(_RDC_OPTION.search(" ".join(step.action.argv)) for step in objects)
        if rdc and self._wanted & {"archive", "shared", "program"}:
            objects.append(self._device_link(objects))
        if objects and "archive" in self._wanted:
            self._archive(objects)
        if objects and "shared" in self._wanted:
            self._shared(objects)
        if objects and "program" in self._wanted:
            self._program(objects)
        if cubins and "cubin-archive" in self._wanted:
            self._cubin_archive(cubins)
        if ptx and "ptx-header" in self._wanted:
            self._ptx_header(ptx)

    def _ptx(self, unit: Unit, archs: Sequence[Arch]) -> list[Step]:
        steps = []
        for arch in dict.fromkeys(arch.ptx for arch in archs):
            publish = "ptx" in self._wanted or (arch in archs and "cubin" in self._wanted)
            if publish or "ptx-header" in self._wanted:
                serves_both = self._wanted & {"ptx", "ptx-header"}
                counted = [one for one in archs if one.ptx == arch] if serves_both else [arch]
                path = f"{arch}/{unit.path.removesuffix('.cu')}.ptx"
                steps.append(
                    self._compile(unit, [arch], ["-ptx"], path, publish=publish, counted=counted)
                )
        return steps

    def _device_code(self, unit: Unit, archs: Sequence[Arch]) -> list[Step]:
        """Plans the cubins and the fatbin, and returns the cubins."""
        cubins = []
        stem = unit.path.removesuffix(".cu")
        for arch in archs:
            if not arch.virtual and self._wanted & {"cubin", "cubin-archive"}:
                path = f"{arch}/{stem}.cubin"
                publish = "cubin" in self._wanted
                cubins.append(self._compile(unit, [arch], ["-cubin"], path, publish=publish))
        if "fatbin" in self._wanted:
            self._compile(unit, archs, ["-fatbin"], f"fatbin/{stem}.fatbin")
        return cubins

    def _object(self, unit: Unit, archs: Sequence[Arch]) -> Step:
        mode = ["-Xcompiler=-fPIC", "-c"] if "shared" in self._wanted else ["-c"]
        path = f"obj/{unit.path.removesuffix('.cu')}.o"
        return self._compile(unit, archs, mode, path, publish="object" in self._wanted)

    def _compile(
        self,
        unit: Unit,
        archs: Sequence[Arch],
        mode: Sequence[str],
        path: str,
        *,
        publish: bool = True,
        counted: Sequence[Arch] | None = None,
    ) -> Step:
        recipe, flags = self._request.recipe, self._request.variants[self._variant]
        # No variant in the output's name, so that equal commands of two variants are one action.
        output = f"{OUTPUTS}/{posixpath.basename(path)}"
        argv = (
            "nvcc",
            *self._kernels.nvcc,
            *unit.options,
            *options_of(flags, recipe.flags, unit.without_flags),
            *(["-rdc=true"] if self._kernels.rdc else []),
            *(arch.gencode for arch in archs),
            *defines_of(flags, recipe.flags, unit.without_flags),
            *(f"-I{folder}" for folder in self._kernels.include),
            *mode,
            "-o",
            output,
            f"./{unit.path}" if unit.path.startswith(("-", "@")) else unit.path,
        )
        name = f"{self._folder}/{path}"
        action = Action(
            kind="compile",
            toolchain=self._request.toolchain,
            tree=self._tree,
            argv=argv,
            environment=compile_variables(self._request, self._variant, unit.without_flags),
            outputs=(output,),
        )
        return self._plan.add(
            Step(
                name=name,
                variant=self._variant,
                action=spelled_out(action),
                source=unit.path,
                archs=tuple(map(str, counted or archs)),
                artifacts={output: name} if publish else {},
            )
        )

    def _device_link(self, objects: Sequence[Step]) -> Step:
        inputs = _members(objects)
        name = f"{self._name}_dlink.o"
        argv = ["nvcc", "-dlink", *self._gencodes(objects), "-Xcompiler=-fPIC"]
        argv += ["-o", f"{OUTPUTS}/{name}", *(f"./{member.path}" for member in inputs)]
        return self._link([name], argv, inputs, publish=False)

    def _archive(self, objects: Sequence[Step]) -> None:
        inputs, name = _members(objects), f"lib{self._name}.a"
        argv = ["ar", "qcsD", f"{OUTPUTS}/{name}", *(f"./{member.path}" for member in inputs)]
        self._link([name], argv, inputs)

    def _shared(self, objects: Sequence[Step]) -> None:
        inputs, name = _members(objects), f"lib{self._name}.so"
        # The toolchain's C++ runtime is newer than that of many machines that will load this.
        argv = ["nvcc", "-shared", "--no-device-link", *self._gencodes(objects)]
        argv += ["-Xcompiler=-static-libstdc++,-static-libgcc", f"-Xlinker=-soname={name}"]
        argv += ["-o", f"{OUTPUTS}/{name}", *(f"./{member.path}" for member in inputs)]
        self._link([name], [*argv, *self._kernels.link], inputs)

    def _program(self, objects: Sequence[Step]) -> None:
        inputs = _members(objects)
        argv = ["nvcc", "--no-device-link", *self._gencodes(objects)]
        argv += ["-o", f"{OUTPUTS}/{self._name}", *(f"./{member.path}" for member in inputs)]
        self._link([self._name], [*argv, *self._kernels.link], inputs)

    def _cubin_archive(self, cubins: Sequence[Step]) -> None:
        symbols = embedding.symbols_for(self._name, self._kernels.symbols, cubins)
        inputs = [
            Input(step.name, step.action.outputs[0], f"{symbol}.cubin")
            for symbol, step in symbols.items()
        ]
        library, header = f"lib{self._name}_cubin.a", f"{self._name}_cubin.h"
        files = {
            header: self._plan.keep_file(embedding.header(symbols)),
            "embed.sh": self._plan.keep_file(embedding.SCRIPT),
        }
        self._link([library, header], ["sh", "embed.sh", library, header], inputs, files=files)

    def _ptx_header(self, ptx: Sequence[Step]) -> None:
        inputs = [
            Input(step.name, step.action.outputs[0], f"{symbol}.ptx")
            for symbol, step in embedding.symbols_for(self._name, "arch", ptx).items()
        ]
        header = f"{self._name}_ptx.h"
        files = {"embed.sh": self._plan.keep_file(embedding.PTX_SCRIPT)}
        self._link([header], ["sh", "embed.sh", header], inputs, files=files)

    def _gencodes(self, objects: Sequence[Step]) -> list[str]:
        built = {arch for step in objects for arch in step.archs}
        return [arch.gencode for arch in self._request.parsed_archs if str(arch) in built]

    def _link(
        self,
        names: Sequence[str],
        argv: Sequence[str],
        inputs: Sequence[Input],
        *,
        files: Mapping[str, Entry] | None = None,
        publish: bool = True,
    ) -> Step:
        outputs = {f"{OUTPUTS}/{name}": f"{self._folder}/{name}" for name in names}
        action = Action(
            kind="link",
            toolchain=self._request.toolchain,
            tree=self._plan.keep_tree(Tree(files)),
            argv=tuple(argv),
            environment=link_variables(self._request, self._variant) if argv[0] == "nvcc" else {},
            outputs=tuple(outputs),
        )
        return self._plan.add(
            Step(
                name=f"{self._folder}/{names[0]}",
                variant=self._variant,
                action=action,
                inputs=tuple(inputs),
                artifacts=outputs if publish else {},
            )
        )


def _members(objects: Sequence[Step]) -> list[Input]:
    """An archive keeps only file names, so equal ones are numbered."""
    members: dict[str, Input] = {}
    for step in objects:
        name = posixpath.basename(step.name)
        while name in members:
            name = f"{name.removesuffix('.o')}.{len(members)}.o"
        members[name] = Input(step.name, step.action.outputs[0], name)
    return list(members.values())
