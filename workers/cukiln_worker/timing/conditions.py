"""Watches a GPU's clocks and throttling during a trial. It only reads, and changes no setting."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from cukiln.core.timing.results import Conditions
from cukiln_worker.roots.gpus import NVML, Gpu

_POLL_SECONDS = 0.1
_SM_CLOCK, _MEMORY_CLOCK, _CORE_SENSOR = 1, 2, 0
_IDLE = 0x1
_REASONS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}
_INSUFFICIENT_SIZE = 7


class GpuWatch:
    """What the driver does not answer stays unknown."""

    def __init__(self, nvml: ctypes.CDLL, uuid: str) -> None:
        self._nvml, self._uuid, self._device = nvml, uuid, ctypes.c_void_p()
        nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(self._device))
        self._sm, self._memory, self._heat, self._others = (set[int]() for _ in range(4))
        self._reasons = 0

    def sample(self) -> None:
        reasons = ctypes.c_ulonglong()
        self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._device, ctypes.byref(reasons))
        self._reasons |= reasons.value
        self._read(self._heat, "nvmlDeviceGetTemperature", _CORE_SENSOR)
        if not reasons.value & _IDLE:
            self._read(self._sm, "nvmlDeviceGetClockInfo", _SM_CLOCK)
            self._read(self._memory, "nvmlDeviceGetClockInfo", _MEMORY_CLOCK)

    def count_others(self) -> None:
        """For a moment when nothing of the trial runs."""
        count = ctypes.c_uint()
        ask = self._nvml.nvmlDeviceGetComputeRunningProcesses_v3
        if ask(self._device, ctypes.byref(count), None) in (0, _INSUFFICIENT_SIZE):
            self._others.add(count.value)

    def conditions(self) -> Conditions:
        return Conditions(
            uuid=self._uuid,
            sm_mhz=(min(self._sm), max(self._sm)) if self._sm else None,
            memory_mhz=(min(self._memory), max(self._memory)) if self._memory else None,
            hottest=max(self._heat, default=None),
            throttled=sorted({why for bit, why in _REASONS.items() if self._reasons & bit}),
            other_processes=max(self._others, default=None),
        )

    def _read(self, seen: set[int], function: str, which: int) -> None:
        value = ctypes.c_uint()
        if not self._nvml[function](self._device, which, ctypes.byref(value)):
            seen.add(value.value)


@contextmanager
def watching(gpu: Gpu) -> Iterator[GpuWatch]:
    nvml, is_over = ctypes.CDLL(NVML), Event()
    nvml.nvmlInit_v2()
    watch = GpuWatch(nvml, gpu.uuid)

    def poll() -> None:
        while not is_over.wait(_POLL_SECONDS):
            watch.sample()

    poller = Thread(target=poll, name="gpu-watch", daemon=True)
    poller.start()
    try:
        yield watch
    finally:
        is_over.set()
        poller.join()
        nvml.nvmlShutdown()
