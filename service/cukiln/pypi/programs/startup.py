"""Every Python of the environment imports this as it starts."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from typing import Any


class PretendedGpus:
    """A build sees no GPU. Once torch is imported, this has it report one of each asked arch."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_pretend(module: Any) -> None:
                execute(module)
                _pretend(module.cuda)

            spec.loader.exec_module = execute_and_pretend
        return spec or None


def _pretend(cuda: Any) -> None:
    listed = re.findall(r"(\d+)\.(\d)", os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
    gpus = [(int(major), int(minor)) for major, minor in listed] or [(8, 0)]

    def capability(device: object = None) -> tuple[int, int]:
        return gpus[device if isinstance(device, int) else 0]

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(name=f"sm_{major}{minor}", major=major, minor=minor)

    cuda.is_available, cuda.device_count = lambda: True, lambda: len(gpus)
    cuda.current_device = lambda: 0
    cuda.get_device_capability, cuda.get_device_properties = capability, properties
    cuda.get_device_name = lambda device=None: properties(device).name


# By its real path, site-packages is the same for every Python, and so are its headers' paths.
sys.path[:] = [os.path.realpath(p) if p.endswith("/site-packages") else p for p in sys.path]
if os.environ.get("CUKILN_PRETEND_GPU"):
    sys.meta_path.insert(0, PretendedGpus())
