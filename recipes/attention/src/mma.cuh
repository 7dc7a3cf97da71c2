// One warp's tensor-core product, C[16x8] += A[16x16] B[16x8], and who holds which element.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "The attention sample needs sm_80 or later, for mma.m16n8k16 and cp.async."
#endif

namespace attention {

// Registers of two fp16 values each. A is four 8x8 quarters: top left, bottom left, top right,
// bottom right.
struct FragmentA {
  uint32_t pairs[4];
};
struct FragmentB {
  uint32_t pairs[2];
};

__device__ inline int lane() { return threadIdx.x % 32; }

// Of C, a thread holds two rows, eight apart, and in each a pair of neighbouring columns.
__device__ inline int held_row(int r) { return lane() / 4 + 8 * r; }
__device__ inline int held_column() { return lane() % 4 * 2; }

__device__ inline uint32_t pack(float2 pair) {
  const __half2_raw halves = __float22half2_rn(pair);
  return halves.x | static_cast<uint32_t>(halves.y) << 16;
}

__device__ inline float2 unpack(uint32_t pair) {
  return {__half2float(__ushort_as_half(pair & 0xffff)),
          __half2float(__ushort_as_half(pair >> 16))};
}

#ifdef HALF_ACCUMULATION_FOR_FLASH_ATTENTION

class Accumulator {
 public:
  __device__ void add_product(const FragmentA& a, const FragmentB& b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"
        " {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"(rows_[0]), "+r"(rows_[1])
        : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b.pairs[0]),
          "r"(b.pairs[1]));
  }
  __device__ float2 row(int r) const { return unpack(rows_[r]); }

 private:
  uint32_t rows_[2] = {};
};

#else

class Accumulator {
 public:
  __device__ void add_product(const FragmentA& a, const FragmentB& b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(rows_[0].x), "+f"(rows_[0].y), "+f"(rows_[1].x), "+f"(rows_[1].y)
        : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b.pairs[0]),
          "r"(b.pairs[1]));
  }
  __device__ float2 row(int r) const { return rows_[r]; }

 private:
  float2 rows_[2] = {};
};

#endif

// A warp's 16 rows of a wider matrix in fp32, held as a run of C fragments. pairs[r][n] is in
// row held_row(r), at column 8 * n + held_column().
template <int Columns>
struct Strip {
  static constexpr int kPairs = Columns / 8;
  float2 pairs[2][kPairs];

  // Columns 16 * step onwards. Two C fragments side by side are laid out as one A fragment,
  // so one product feeds the next without leaving the registers.
  __device__ FragmentA as_operand(int step) const {
    const int n = 2 * step;
    return {{pack(pairs[0][n]), pack(pairs[1][n]), pack(pairs[0][n + 1]), pack(pairs[1][n + 1])}};
  }
};

}  // namespace attention
