"""Pins a Python environment: the wheels from a package index, the interpreter from conda-forge."""

from cukiln.conda.solve import solve_packages
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Package, PythonEnvironment
from cukiln.core.wheels.pinning import (
    NO_PYTHON,
    NO_TORCH,
    NO_WHEEL,
    Query,
    cuda_in_local,
    torchs_cuda,
)
from cukiln.core.wheels.project import name_of
from cukiln.pypi.indexes import pips_limits_on_torch, torch_index
from cukiln.pypi.uv import ask_uv
from cukiln.settings import Settings

_NOT_NEEDED = ("ld_impl_linux-64", "libgomp", "_openmp_mutex", "pip", "setuptools", "wheel")
"""The toolchain has its own linker and OpenMP, and Python's packages come from the index."""
_OTHER_TORCH = (
    "Choose another --torch or --python, or set CUKILN_TORCH_INDEX to an index that has it."
)


def resolve_environment(query: Query, settings: Settings) -> PythonEnvironment:
    """Raises RefusedError if there is none."""
    wanted_cuda = cuda_in_local(query.torch or "")
    index = torch_index(settings, wanted_cuda or query.cuda)
    constraints = _constraints(query)
    try:
        found = ask_uv(
            settings, query.python, query.requires, constraints=constraints, torch_index=index
        )
    except RefusedError as error:
        if error.code != NO_WHEEL or "torch" not in map(name_of, query.requires):
            raise
        raise _missing_torch_error(query, settings, index) or error from None
    wheels = tuple(best.wheel for best, *_ in found)
    environment = PythonEnvironment(version=query.python, packages=(), wheels=wheels)
    if not query.interpreter:
        _check_torch(query, environment)
    packages = query.interpreter or _interpreter(query.python, settings)
    return environment.model_copy(update={"packages": packages})


def _constraints(query: Query) -> list[str]:
    if query.torch_requirement:
        return [query.torch_requirement]
    if not (query.cuda and "torch" in map(name_of, query.requires)):
        return pips_limits_on_torch()
    # The newest torch of the toolchain's CUDA is the one whose runtime has that major version.
    names = ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu11", "nvidia-cuda-runtime-cu12")
    return [*pips_limits_on_torch(), *(f"{name}=={query.cuda[0]}.*" for name in names)]


def _missing_torch_error(
    query: Query, settings: Settings, index: str | None
) -> RefusedError | None:
    """If torch alone has no wheel, says so in fewer words than uv."""
    try:
        ask_uv(
            settings, query.python, ["torch"], constraints=_constraints(query), torch_index=index
        )
    except RefusedError:
        cuda = f" and CUDA {query.cuda[0]}" if query.cuda and not query.torch else ""
        name = f"torch {query.torch}" if query.torch else "torch"
        cause = f"The index has no {name} for Python {query.python}{cuda}."
        return RefusedError(NO_TORCH, cause, _OTHER_TORCH)
    return None


def _check_torch(query: Query, environment: PythonEnvironment) -> None:
    if (torch := environment.version_of("torch")) is None:
        return
    asked = query.torch or ""
    cuda, wanted = torchs_cuda(environment), cuda_in_local(asked)
    if "+" in asked and not wanted:
        cause = f"torch {asked} is not one of PyTorch's builds for CUDA."
        raise RefusedError(NO_TORCH, cause, "Name one such as 2.9 or 2.9.1+cu128 with --torch.")
    if cuda is None:
        raise RefusedError(NO_TORCH, f"The index's torch {torch} has no CUDA.", _OTHER_TORCH)
    if wanted and wanted != cuda:
        cause = f"The index has torch {torch} for CUDA {cuda[0]}.{cuda[1]}, and not {asked}."
        raise RefusedError(NO_TORCH, cause, _OTHER_TORCH)


def _interpreter(version: str, settings: Settings) -> tuple[Package, ...]:
    abi = f"cp{version.replace('.', '')}"
    specs = [f"python {version}.*", f"python_abi {version}.* *_{abi}", "libstdcxx"]
    try:
        solved = solve_packages(specs, settings.cache, settings.conda_mirror)
    except RefusedError as error:
        cause = f"The interpreter comes from conda-forge, which has no Python {version}."
        raise RefusedError(NO_PYTHON, cause, "Choose another with --python.") from error
    return tuple(package for package in solved if package.name not in _NOT_NEEDED)
