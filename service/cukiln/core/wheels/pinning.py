"""What a `resolve` step is asked and answers, and which toolchain suits a torch."""

import re
from collections.abc import Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel

from cukiln.core.problems import Problem, RefusedError
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.toolchains.choice import unresolved_lock
from cukiln.core.toolchains.lock import Lock, Package, PythonEnvironment

NO_WHEEL = "requirement-has-no-wheel"
NO_TORCH = "no-such-torch"
NO_PYTHON = "no-such-python"
WRONG_CUDA = "torch-needs-other-cuda"

Cuda = tuple[int, int]
_TOOLS = ("build>=1", "auditwheel>=6.2", "patchelf", "wheel")
"""What our own programs need. They are pinned with the rest, as they decide the wheel's bytes."""
_LOCAL = re.compile(r"cu(\d\d)(\d)")


class Query(BaseModel):
    python: str
    requires: tuple[str, ...]
    torch: str | None = None
    """It counts only if torch is required, directly or not."""
    cuda: Cuda | None = None
    """The CUDA version of the toolchain that the request names, if it names one."""
    interpreter: tuple[Package, ...] = ()
    """Taken as it is, in place of a solve."""

    @property
    def torch_requirement(self) -> str | None:
        if self.torch is None:
            return None
        public = self.torch.partition("+")[0]
        return f"torch=={public}.*" if public.count(".") == 1 else f"torch=={public}"

    def is_met_by(self, environment: PythonEnvironment) -> bool:
        cuda, wanted = torchs_cuda(environment), cuda_in_local(self.torch or "")
        if cuda and ((wanted or cuda) != cuda or (self.cuda or cuda)[0] != cuda[0]):
            return False
        of_torch = [self.torch_requirement] if cuda and self.torch_requirement else []
        return environment.version == self.python and all(
            _has(environment, Requirement(each)) for each in (*self.requires, *of_torch)
        )


def _has(environment: PythonEnvironment, requirement: Requirement) -> bool:
    python = {
        "python_version": environment.version,
        "python_full_version": f"{environment.version}.99",
    }
    if requirement.marker and not requirement.marker.evaluate(python):
        return True
    version = environment.version_of(canonicalize_name(requirement.name))
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def query_for(table: Wheel, toolchain: str | None) -> Query:
    """For a completed table. `toolchain` is the one that the request names, if any."""
    is_bundled = toolchain and not unresolved_lock(toolchain)
    return Query(
        python=table.python[0],
        requires=tuple(sorted({*table.requires, *_TOOLS})),
        torch=next(iter(table.torch), None),
        cuda=cuda_of(toolchain.removeprefix("cuda-")) if toolchain and is_bundled else None,
    )


class Resolution(BaseModel):
    """One of the two is set. A refusal is no failure of the step, since a matrix skips it."""

    environment: PythonEnvironment | None = None
    refusal: Problem | None = None

    def pinned(self) -> PythonEnvironment:
        if self.environment is None:
            assert self.refusal
            raise RefusedError(self.refusal.code, self.refusal.message, self.refusal.remedy)
        return self.environment


def cuda_of(version: str) -> Cuda:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def cuda_in_local(version: str) -> Cuda | None:
    found = _LOCAL.match(version.partition("+")[2])
    return (int(found[1]), int(found[2])) if found else None


def cuda_tag(cuda: Cuda) -> str:
    return "cu{}{}".format(*cuda)


def torchs_cuda(environment: PythonEnvironment) -> Cuda | None:
    """A torch whose version does not name its CUDA shows it by the runtime that it requires."""
    if (torch := environment.version_of("torch")) is None:
        return None
    if torch.local:
        return cuda_in_local(str(torch))
    runtimes = (each for each in environment.wheels if each.name.startswith("nvidia-cuda-runtime"))
    return next((cuda_of(str(each.version)) for each in runtimes), None)


def suiting(cuda: Cuda, locks: Mapping[str, Lock], whose: str) -> str:
    """The newest bundled toolchain that is no newer, or else the oldest of that major version."""
    versions = {cuda_of(lock.nvcc): name for name, lock in locks.items()}
    same_major = sorted(version for version in versions if version[0] == cuda[0])
    if not same_major:
        raise RefusedError(
            WRONG_CUDA,
            f"{whose} is for CUDA {cuda[0]}.{cuda[1]}, and cukiln bundles no CUDA {cuda[0]}.",
            "Choose another torch, or name `host` or an image with --toolchain.",
        )
    return versions[max((each for each in same_major if each <= cuda), default=same_major[0])]


def require_same_major(environment: PythonEnvironment, lock: Lock) -> None:
    """torch refuses to build an extension otherwise."""
    if (cuda := torchs_cuda(environment)) and lock.nvcc and cuda_of(lock.nvcc)[0] != cuda[0]:
        raise RefusedError(
            WRONG_CUDA,
            f"torch {environment.version_of('torch')} is built with CUDA {cuda[0]}.{cuda[1]}, and "
            f"the toolchain {lock.name} has nvcc {lock.nvcc}.",
            "Leave --toolchain out, choose another --torch, or set CUKILN_TORCH_INDEX to an index "
            "that has torch for each CUDA.",
        )
