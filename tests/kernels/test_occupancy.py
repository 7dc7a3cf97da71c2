import random

from kernels.workshop import bench_in

from cukiln.binaries.occupancy import MULTIPROCESSORS, occupancy

PROGRAM = r"""
#include <cuda_occupancy.h>
#include <stdio.h>
int main() {
  cudaOccDeviceProp sm;
  cudaOccFuncAttributes kernel;
  cudaOccDeviceState state;
  cudaOccResult result;
  int arch, block;
  while (scanf("%d %d %d %d %zu %zu %d %d %zu %d", &arch, &sm.maxThreadsPerMultiprocessor,
               &sm.regsPerMultiprocessor, &sm.regsPerBlock, &sm.sharedMemPerMultiprocessor,
               &sm.sharedMemPerBlockOptin, &block, &kernel.numRegs,
               &kernel.maxDynamicSharedSizeBytes, &kernel.numBlockBarriers) == 10) {
    sm.computeMajor = arch / 10, sm.computeMinor = arch % 10;
    sm.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    sm.warpSize = 32, sm.numSms = 1, sm.sharedMemPerBlock = 48 * 1024;
    sm.reservedSharedMemPerBlock = arch >= 80 ? 1024 : 0;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &sm, &kernel, &state, block,
                                                kernel.maxDynamicSharedSizeBytes)) return 1;
    // Where barriers lower the count, limitingFactors still names what limited it before.
    int blocks = result.activeBlocksPerMultiprocessor;
    int limits[] = {result.blockLimitWarps, result.blockLimitRegs, result.blockLimitSharedMem,
                    result.blockLimitBlocks};
    for (int i = 0; i < 4; ++i) if (limits[i] > blocks) result.limitingFactors &= ~(1u << i);
    printf("%d %u\n", blocks, result.limitingFactors);
  }
}
"""
FACTORS = {"warps": 1, "registers": 2, "shared memory": 4, "blocks": 8, "barriers": 16}


def test_occupancy_agrees_with_the_toolkits_header_on_every_arch(tmp_path):
    draw = random.Random(5)
    cases = [
        (
            arch,
            draw.choice([32, 64, 128, 256, 384, 1024, draw.randint(1, 1024)]),
            draw.choice([draw.randint(1, 64), draw.randint(1, 255)]),
            draw.choice([0, draw.randrange(8192), draw.randrange(240_000)]),
            draw.choice([0, 1, draw.randint(0, 16)]),
        )
        for arch in MULTIPROCESSORS
        for _ in range(500)
    ]
    rows = []
    for arch, *launch in cases:
        sm = MULTIPROCESSORS[arch]
        shared = (sm.shared_kib * 1024, sm.block_shared_kib * 1024)
        rows.append((arch, sm.warps * 32, sm.registers, sm.block_registers, *shared, *launch))
    bench = bench_in(tmp_path)
    bench.add("occupancy.cc", PROGRAM)
    bench.add("cases", "\n".join(" ".join(map(str, row)) for row in rows))
    said = bench.output("g++ -I/usr/local/cuda/include occupancy.cc -o /tmp/ask; /tmp/ask < cases")
    seen = set()
    for case, line in zip(cases, said.splitlines(), strict=True):
        ours = occupancy(*case)
        assert f"{ours.blocks} {sum(FACTORS[name] for name in ours.limited_by)}" == line, case
        seen.update(ours.limited_by)
    assert seen == FACTORS.keys()
