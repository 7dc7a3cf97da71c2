"""A benchmark that needs no GPU and no clock: it reports the time that its library names."""

from support.tested import said

KERNEL = """
__global__ void fill(int* out) { *out = 1; }
#ifndef COST
#define COST %s
#endif
double cost() { return COST; }
"""
PROGRAM = r"""
#include <cstdio>
#include <cstdlib>
double cost();
int main() {
  if (cost() < 0) return puts("no such size"), 3;
  fprintf(fopen(getenv("BENCHMARK_OUT"), "w"),
          "{\"benchmarks\": [{\"name\": \"fill\", \"real_time\": %f, \"time_unit\": \"us\"},"
          "{\"name\": \"<b>other</b>\", \"real_time\": 5, \"time_unit\": \"us\"}]}", cost());
}
"""
BENCHMARK = {"sources": ["bench.cpp"], "report": "out.json", "gpu": False}
LIBRARY = {"k": {"sources": ["k.cu"], "outputs": ["archive"]}}
RECIPE = """
archs = ["80"]
toolchain = "cuda-13.0"
[kernels.k]
sources = ["k.cu"]
outputs = ["archive"]
[benchmarks.b]
sources = ["bench.cpp"]
report = "out.json"
gpu = false
[gates]
slower = "2%"
"""


def files(cost):
    return {"k.cu": KERNEL % cost, "bench.cpp": PROGRAM}


def build_timed(service, cost, more_files=None, *, table=None, recipe=None, wait=800, **request):
    recipe = {"kernels": LIBRARY, "benchmarks": {"b": BENCHMARK | (table or {})}} | (recipe or {})
    return service.submit(files(cost) | (more_files or {}), wait=wait, recipe=recipe, **request)


def timings(service, build, name=None):
    found = service.items(f"/builds/{build['id']}/timings")
    return [each for each in found if name is None or each["name"].startswith(name)]


def runs(service, build):
    return service.http.get(f"/builds/{build['id']}/benchmarks").raise_for_status().json()["runs"]


def time_again(service, build, wait=800, **asked):
    path = f"/builds/{build['id']}/benchmarks"
    response = service.http.post(path, params={"wait": wait}, json=asked)
    assert response.status_code == 202, response.text
    return response.json()


def ending(build):
    """Its status, with the codes of its problems."""
    print(said(build))
    return (build["status"], *sorted({each["code"] for each in build["problems"]}))
