"""Theoretical occupancy: how many of an SM's warps a kernel's resources let it keep."""

from typing import NamedTuple

DEFAULT_BLOCK_SIZE = 256
LARGEST_BLOCK = 1024
_WARP = 32
_REGISTER_UNIT = 256


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int
    block_shared_kib: int
    """The most that one block can opt in to."""
    registers: int = 65536
    block_registers: int = 65536
    barriers: int | None = None
    """They limit the blocks from sm_90 on."""


MULTIPROCESSORS = {
    35: Multiprocessor(64, 16, 48, 48),
    37: Multiprocessor(64, 16, 112, 48, registers=131072),
    50: Multiprocessor(64, 32, 64, 48),
    52: Multiprocessor(64, 32, 96, 48),
    53: Multiprocessor(64, 32, 64, 48, block_registers=32768),
    60: Multiprocessor(64, 32, 64, 48),
    61: Multiprocessor(64, 32, 96, 48),
    62: Multiprocessor(64, 32, 64, 48, block_registers=32768),
    70: Multiprocessor(64, 32, 96, 96),
    72: Multiprocessor(64, 32, 96, 96),
    75: Multiprocessor(32, 16, 64, 64),
    80: Multiprocessor(64, 32, 164, 163),
    86: Multiprocessor(48, 16, 100, 99),
    87: Multiprocessor(48, 16, 164, 163),
    88: Multiprocessor(48, 16, 100, 99),
    89: Multiprocessor(48, 24, 100, 99),
    90: Multiprocessor(64, 32, 228, 227, barriers=64),
    100: Multiprocessor(64, 32, 228, 227, barriers=64),
    101: Multiprocessor(48, 24, 228, 227, barriers=24),
    103: Multiprocessor(64, 32, 228, 227, barriers=64),
    110: Multiprocessor(48, 24, 228, 227, barriers=24),
    120: Multiprocessor(48, 24, 100, 99, barriers=24),
    121: Multiprocessor(48, 24, 100, 99, barriers=24),
}


class Occupancy(NamedTuple):
    blocks: int
    """On one SM at a time; 0 where the kernel cannot be launched."""
    percent: float
    limited_by: tuple[str, ...]


def occupancy(
    arch: int, block_size: int, registers: int, shared_bytes: int, barriers: int
) -> Occupancy | None:
    """`shared_bytes` is static and dynamic together. None for an arch that is not known."""
    sm = MULTIPROCESSORS.get(arch)
    if sm is None:
        return None
    warps = _round_up(block_size, _WARP) // _WARP
    limits = {
        "warps": sm.warps // warps if block_size <= LARGEST_BLOCK else 0,
        "blocks": sm.blocks,
    }
    if registers:
        limits["registers"] = _by_registers(sm, 2 if arch == 60 else 4, warps, registers)
    reserved = 1024 if arch >= 80 else 0
    if allocated := _round_up(shared_bytes + reserved, 128 if arch >= 80 else 256):
        fits = allocated <= sm.block_shared_kib * 1024 + reserved
        limits["shared memory"] = sm.shared_kib * 1024 // allocated if fits else 0
    if sm.barriers and barriers:
        limits["barriers"] = sm.barriers // barriers
    blocks = min(limits.values())
    limiting = tuple(name for name, limit in limits.items() if limit == blocks)
    return Occupancy(blocks, round(100 * blocks * warps / sm.warps, 2), limiting)


def _by_registers(sm: Multiprocessor, partitions: int, warps: int, registers: int) -> int:
    per_warp = _round_up(registers * _WARP, _REGISTER_UNIT)
    if per_warp * _round_up(warps, 4) > sm.block_registers:
        return 0
    return sm.registers // partitions // per_warp * partitions // warps


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
