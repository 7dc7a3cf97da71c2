"""Short ways to build a recipe with tests, and to read what came of them."""

import json
import uuid

KERNEL = """
#include <cuda_runtime.h>
__global__ void fill(int* out, int at) { out[at] = 42; }
int answer() { return ANSWER; }
int run_fill(int at) {
  int *device, value = 0;
  if (cudaMalloc(&device, sizeof value) != cudaSuccess) return -1;
  fill<<<1, 1>>>(device, 0);
  fill<<<1, 1>>>(device, at);
  cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}
"""
LIBRARY = {"k": {"sources": ["k.cu"], "outputs": ["archive"], "nvcc": ["-DANSWER=42"]}}


def junit(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"


def shell(script, **table):
    """A test that no other build has run."""
    return {"run": ["sh", "-c", script, uuid.uuid4().hex], **table}


def build_with(service, tests, files=None, *, recipe=None, wait=800, **request):
    recipe = {"kernels": LIBRARY, "tests": tests} | (recipe or {})
    return service.submit({"k.cu": KERNEL} | (files or {}), wait=wait, recipe=recipe, **request)


def summary(service, build):
    """Each test, by variant/name; the default variant's by name alone."""
    report = json.loads(service.read(build, "test-reports/summary.json"))
    return {
        f"{test['variant']}/{test['name']}".removeprefix("default/"): test
        for test in report["tests"]
    }


def counts(counted):
    return tuple(counted[key] for key in ("passed", "failed", "skipped", "not_run"))


def said(build):
    return "\n".join(f"{each['message']} {each['remedy']}" for each in build["problems"])


def run_later(service, build):
    response = service.http.post(f"/builds/{build['id']}/tests", params={"wait": 800})
    assert response.status_code == 202, response.text
    return response.json()
