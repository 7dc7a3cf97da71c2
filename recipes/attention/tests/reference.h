// Attention by its definition, in float64. It shares no code with the kernels.
#pragma once

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

struct Problem {
  int head_size, heads, length;
  bool causal;
  float scale;
  std::vector<__half> q, k, v;

  // The inputs start as zeros.
  Problem(int head_size, int heads, int length, bool causal, float scale)
      : head_size(head_size), heads(heads), length(length), causal(causal), scale(scale),
        q(rows() * head_size, __half(0.0f)), k(q), v(q) {}

  size_t rows() const { return static_cast<size_t>(heads) * length; }

  // Uniform in [-2, 2). The standard fixes mt19937's numbers, but not its distributions'.
  void randomise(unsigned seed) {
    std::mt19937 random(seed);
    for (auto* array : {&q, &k, &v}) {
      for (__half& value : *array) value = __double2half(std::ldexp(random(), -30) - 2);
    }
  }
};

struct Reference {
  std::vector<double> o, p;
  std::vector<double> magnitude;  // P |V|: rounding errors in O scale with this, not with O

  explicit Reference(const Problem& problem)
      : o(problem.q.size()), p(problem.rows() * problem.length), magnitude(o.size()) {
    const auto q = widened(problem.q), k = widened(problem.k), v = widened(problem.v);
    const size_t size = problem.head_size, length = problem.length;
    for (size_t row = 0; row < problem.rows(); ++row) {
      const size_t query = row % length, head = row - query;
      const size_t seen = problem.causal ? query + 1 : length;
      double* weights = &p[row * length];
      for (size_t key = 0; key < seen; ++key) {
        for (size_t i = 0; i < size; ++i) {
          weights[key] += problem.scale * q[row * size + i] * k[(head + key) * size + i];
        }
      }
      softmax(weights, weights + seen);
      for (size_t key = 0; key < seen; ++key) {
        for (size_t i = 0; i < size; ++i) {
          const double term = weights[key] * v[(head + key) * size + i];
          o[row * size + i] += term;
          magnitude[row * size + i] += std::abs(term);
        }
      }
    }
  }

 private:
  static std::vector<double> widened(const std::vector<__half>& halves) {
    std::vector<double> wide;
    for (const __half value : halves) wide.push_back(__half2float(value));
    return wide;
  }

  static void softmax(double* first, double* last) {
    const double peak = *std::max_element(first, last);
    double sum = 0;
    for (double* x = first; x != last; ++x) sum += *x = std::exp(*x - peak);
    for (double* x = first; x != last; ++x) *x /= sum;
  }
};
