// Needs no GPU. Checks the reference against known answers, and the launchers' refusals.
#include "attention.h"
#include "reference.h"
#include "report.h"

namespace {

using attention::Params;

void expect_near(const std::vector<double>& got, const std::vector<double>& wanted) {
  expect(got.size() == wanted.size(), "the sizes differ");
  for (size_t i = 0; i < got.size(); ++i) {
    expect(std::abs(got[i] - wanted[i]) < 1e-12, "element " + std::to_string(i) + " is " +
                                                     std::to_string(got[i]) + ", not " +
                                                     std::to_string(wanted[i]));
  }
}

// scale * Q K^T is {{1, 0}, {2, 2}}.
Problem two_by_two(bool causal) {
  Problem problem(2, 1, 2, causal, 0.5f);
  problem.q = {1.0f, 0.0f, 2.0f, 1.0f};
  problem.k = {2.0f, 0.0f, 0.0f, 4.0f};
  problem.v = {1.0f, 2.0f, 3.0f, -4.0f};
  return problem;
}

void test_reference(Report& report) {
  report.run("the reference matches a worked example", [] {
    const Reference got(two_by_two(false));
    const double a = 1 / (1 + std::exp(-1.0)), b = 1 - a;
    expect_near(got.p, {a, b, 0.5, 0.5});
    expect_near(got.o, {a + 3 * b, 2 * a - 4 * b, 2, -1});
    expect_near(got.magnitude, {a + 3 * b, 2 * a + 4 * b, 2, 3});
  });
  report.run("the reference hides later keys under a causal mask", [] {
    const Reference got(two_by_two(true));
    expect_near(got.p, {1, 0, 0.5, 0.5});
    expect_near(got.o, {1, 2, 2, -1});
  });
  report.run("the reference survives scores too large for exp", [] {
    Problem problem = two_by_two(false);
    problem.scale = 1000;
    expect_near(Reference(problem).p, {1, 0, 0.5, 0.5});
  });
  report.run("the reference keeps heads apart", [] {
    Problem both(32, 2, 19, true, 0.2f), second(32, 1, 19, true, 0.2f);
    both.randomise(1);
    const size_t half = second.q.size();
    second.q.assign(both.q.begin() + half, both.q.end());
    second.k.assign(both.k.begin() + half, both.k.end());
    second.v.assign(both.v.begin() + half, both.v.end());
    const Reference got(both);
    expect_near({got.o.begin() + half, got.o.end()}, Reference(second).o);
  });
}

// Host memory will do, since nothing here gets as far as a launch.
alignas(16) __half memory[8];

Params sound_params() {
  return {memory, memory, memory, memory, attention::kStoresP ? memory : nullptr, 2, 100};
}

void test_launchers(Report& report) {
  report.run("sound arguments have no refusal", [] {
    expect(!attention::refusal(sound_params()), "they were refused");
  });
  report.run("launch refuses an unknown head size", [] {
    expect(attention::launch(48, sound_params()) == cudaErrorInvalidValue, "it was not refused");
  });

  const std::pair<std::string, void (*)(Params&)> mistakes[] = {
      {"no heads", [](Params& p) { p.heads = 0; }},
      {"a length of zero", [](Params& p) { p.length = 0; }},
      {"a negative length", [](Params& p) { p.length = -1; }},
      {"a length that would overflow", [](Params& p) { p.length = INT_MAX; }},
      {"more blocks than a grid holds", [](Params& p) { p.heads = INT_MAX; }},
      {"a null q", [](Params& p) { p.q = nullptr; }},
      {"a null k", [](Params& p) { p.k = nullptr; }},
      {"a null v", [](Params& p) { p.v = nullptr; }},
      {"a null o", [](Params& p) { p.o = nullptr; }},
      {"a misaligned input", [](Params& p) { p.k += 4; }},
      {"a misaligned output", [](Params& p) { p.o += 1; }},
      {"a scale that is not a number", [](Params& p) { p.scale = NAN; }},
      {"a p that disagrees with STORE_P", [](Params& p) { p.p = p.p ? nullptr : memory; }},
  };
  for (const auto& mistake : mistakes) {
    report.run("every launcher refuses " + mistake.first, [&] {
      Params params = sound_params();
      mistake.second(params);
      expect(attention::refusal(params), "no reason was given");
      for (const int head_size : {32, 64, 128}) {
        expect(attention::launch(head_size, params) == cudaErrorInvalidValue,
               "head size " + std::to_string(head_size) + " did not refuse it");
      }
    });
  }
}

}  // namespace

int main() {
  Report report("host");
  test_reference(report);
  test_launchers(report);
  return report.finish();
}
