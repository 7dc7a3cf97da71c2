// Needs a GPU. Compares the kernels' O, and P where it is stored, with the float64 reference.
#include <memory>
#include <sstream>

#include "attention.h"
#include "reference.h"
#include "report.h"

namespace {

using attention::kHalfAccumulation;
using attention::kStoresP;

// Relative errors, in units of one rounding to fp16.
constexpr double kRounding = 1.0 / 2048;
constexpr double kSmallestHalf = 1.0 / (1 << 24);
struct Tolerance {
  double o, p;
};
// With exact scores P is rounded once and O twice, or once more for each fp16 accumulation.
constexpr Tolerance kExactScores = {kHalfAccumulation ? 6.1 : 2.1, 1.1};
// exp() turns the absolute error of an fp16 score into a relative error of its weight.
constexpr Tolerance kAnyScores = kHalfAccumulation ? Tolerance{12, 32} : kExactScores;

void check(cudaError_t status) { expect(status == cudaSuccess, cudaGetErrorString(status)); }

// An array between bands of NaN, so that a stray read spoils the result and a stray write shows.
class DeviceArray {
 public:
  explicit DeviceArray(size_t count) : count_(count) {
    __half* memory = nullptr;
    check(cudaMalloc(&memory, padded_bytes()));
    memory_.reset(memory);
    check(cudaMemset(memory, 0xff, padded_bytes()));
  }

  explicit DeviceArray(const std::vector<__half>& values) : DeviceArray(values.size()) {
    check(cudaMemcpy(data(), values.data(), count_ * sizeof(__half), cudaMemcpyHostToDevice));
  }

  __half* data() const { return memory_.get() + kBand; }

  std::vector<double> read() const {
    std::vector<__half_raw> padded(count_ + 2 * kBand);
    check(cudaMemcpy(padded.data(), memory_.get(), padded_bytes(), cudaMemcpyDeviceToHost));
    for (size_t i = 0; i < kBand; ++i) {
      expect(padded[i].x == 0xffff && padded[kBand + count_ + i].x == 0xffff,
             "the kernel wrote outside an array");
    }
    std::vector<double> values(count_);
    for (size_t i = 0; i < count_; ++i) values[i] = __half2float(padded[kBand + i]);
    return values;
  }

 private:
  static constexpr size_t kBand = attention::kTileRows * 128;
  struct Free {
    void operator()(__half* memory) const { cudaFree(memory); }
  };

  size_t padded_bytes() const { return (count_ + 2 * kBand) * sizeof(__half); }

  size_t count_;
  std::unique_ptr<__half, Free> memory_;
};

struct Result {
  std::vector<double> o, p;
};

Result run_kernel(const Problem& problem) {
  const DeviceArray q(problem.q), k(problem.k), v(problem.v), o(problem.q.size());
  const DeviceArray p(kStoresP ? problem.rows() * problem.length : 0);
  check(attention::launch(problem.head_size,
                          {q.data(), k.data(), v.data(), o.data(), kStoresP ? p.data() : nullptr,
                           problem.heads, problem.length, problem.scale, problem.causal}));
  check(cudaDeviceSynchronize());
  return {o.read(), p.read()};
}

// Returns the largest share of its allowance that any element used.
double compare(const char* name, const std::vector<double>& got, const std::vector<double>& wanted,
               const std::vector<double>& magnitude, double roundings) {
  double worst = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    // What is masked must be exactly zero.
    const double allowed = magnitude[i] ? roundings * kRounding * magnitude[i] + kSmallestHalf : 0;
    const double error = std::abs(got[i] - wanted[i]);
    if (!(error <= allowed)) {
      std::ostringstream text;
      text << name << "[" << i << "] is " << got[i] << ", not " << wanted[i] << " +- " << allowed;
      throw std::runtime_error(text.str());
    }
    if (allowed) worst = std::max(worst, error / allowed);
  }
  return worst;
}

double worst_o = 0, worst_p = 0;

void expect_reference(const Problem& problem, Tolerance tolerance) {
  const Result got = run_kernel(problem);
  const Reference wanted(problem);
  worst_o = std::max(worst_o, compare("O", got.o, wanted.o, wanted.magnitude, tolerance.o));
  if (kStoresP) worst_p = std::max(worst_p, compare("P", got.p, wanted.p, wanted.p, tolerance.p));
}

void random_inputs(int head_size, int length, bool causal) {
  Problem problem(head_size, length > 500 ? 1 : 3, length, causal, 1 / std::sqrt(1.0f * head_size));
  problem.randomise(head_size * length);
  expect_reference(problem, kAnyScores);
}

// Whole numbers make Q K^T exact even in fp16, which allows the tight tolerance in every build.
// The first column adds 128 to every score: too much for exp() unless the peak is taken off.
void huge_scores(int head_size, bool causal, float scale) {
  Problem problem(head_size, 2, 203, causal, scale);
  problem.randomise(head_size);
  for (auto* array : {&problem.q, &problem.k}) {
    for (size_t i = 0; i < array->size(); ++i) {
      (*array)[i] = i % head_size ? std::round(__half2float((*array)[i])) : 32.0f;
    }
  }
  expect_reference(problem, kExactScores);
}

// 2048 + 1 is 2048 in fp16. Each of these two cases has that sum in one of the two products.
void precision_of_scores(int head_size) {
  Problem problem(head_size, 1, 2, false, 1);
  problem.q[0] = problem.q[16] = problem.k[16] = problem.v[0] = 1.0f;
  problem.k[0] = problem.k[head_size] = 2048.0f;
  const double got = run_kernel(problem).o[0];
  const double wanted = kHalfAccumulation ? 0.5 : 1 / (1 + std::exp(-1.0));
  expect(std::abs(got - wanted) < 1e-3, "O[0] is " + std::to_string(got));
}

void precision_of_output(int head_size) {
  Problem problem(head_size, 1, 64, false, 1);
  problem.v[0] = 2048.0f;
  problem.v[16 * head_size] = 1.0f;
  problem.v[32 * head_size] = -2048.0f;
  const double got = run_kernel(problem).o[0];
  expect(got == (kHalfAccumulation ? 0 : 1.0 / 64), "O[0] is " + std::to_string(got));
}

}  // namespace

int main() {
  Report report("numerics");
  for (const int size : {32, 64, 128}) {
    const std::string head = "h" + std::to_string(size);
    for (const bool causal : {false, true}) {
      const std::string name = head + (causal ? " causal" : " unmasked");
      for (const int length : {1, 2, 17, 63, 64, 65, 128, 203, 1031}) {
        report.run(name + " length " + std::to_string(length),
                   [&] { random_inputs(size, length, causal); });
      }
      report.run(name + " huge positive scores", [&] { huge_scores(size, causal, 0.125f); });
      report.run(name + " huge negative scores", [&] { huge_scores(size, causal, -0.125f); });
    }
    report.run(head + " sums QK in the chosen precision", [&] { precision_of_scores(size); });
    report.run(head + " sums PV in the chosen precision", [&] { precision_of_output(size); });
  }
  std::printf("Largest passing error, as a share of its tolerance: O %.2f", worst_o);
  if (kStoresP) std::printf(", P %.2f", worst_p);
  std::printf("\n");
  return report.finish();
}
