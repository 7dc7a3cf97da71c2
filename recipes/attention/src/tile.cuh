// kTileRows rows of Q, K or V in shared memory: copied in asynchronously, read out as fragments.
#pragma once

#include "attention.h"
#include "mma.cuh"

namespace attention {

// Waits until the whole block's copies have landed, and its earlier reads are done.
__device__ inline void await_tiles() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

template <int HeadSize>
class Tile {
 public:
  // Starts to copy matrix[first_row...]. Rows past `length` become zeros and are never read.
  __device__ void fetch(const __half* matrix, int first_row, int length) {
    constexpr int kChunksPerRow = HeadSize / 8;
    const int column = threadIdx.x % kChunksPerRow * 8;
#pragma unroll
    for (int top = 0; top < kTileRows; top += kThreads / kChunksPerRow) {
      const int row = top + threadIdx.x / kChunksPerRow;
      const size_t source_row = min(first_row + row, length - 1);
      const int bytes = first_row + row < length ? 16 : 0;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                   :
                   : "r"(address(row, column)), "l"(matrix + source_row * HeadSize + column),
                     "r"(bytes)
                   : "memory");
    }
  }

  // The 16x16 square at (row, column), as a left operand.
  __device__ FragmentA load_a(int row, int column) const {
    FragmentA a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.pairs[0]), "=r"(a.pairs[1]), "=r"(a.pairs[2]), "=r"(a.pairs[3])
                 : "r"(address(row + lane() % 16, column + lane() / 16 * 8))
                 : "memory");
    return a;
  }

  // The 16x8 part at (row, column), as a right operand. The instruction wants B by columns.
  __device__ FragmentB load_b(int row, int column) const {
    FragmentB b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b.pairs[0]), "=r"(b.pairs[1])
                 : "r"(address(row + lane() % 16, column))
                 : "memory");
    return b;
  }

  // The transpose of the 8x16 part at (row, column), as a right operand.
  __device__ FragmentB load_b_transposed(int row, int column) const {
    FragmentB b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b.pairs[0]), "=r"(b.pairs[1])
                 : "r"(address(row + lane() % 8, column + lane() / 8 % 2 * 8))
                 : "memory");
    return b;
  }

 private:
  __device__ uint32_t address(int row, int column) const {
    return static_cast<uint32_t>(__cvta_generic_to_shared(&rows_[row][column]));
  }

  // The padding puts the eight rows that ldmatrix reads together in different banks.
  alignas(16) uint16_t rows_[kTileRows][HeadSize + 8];
};

}  // namespace attention
