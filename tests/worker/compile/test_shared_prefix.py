"""A text that is made from a shared prefix must be gcc's own, which --keep shows."""

import os
import uuid

import pytest
from support.service import TOOLCHAIN

TOOLCHAINS = os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
HEADER = """#pragma once
#include <assert.h>
#define TWICE(x) (2 * (x))
#define JOINED(a, b) a##b
#define POPPED 1
#pragma push_macro("POPPED")
#undef POPPED
#pragma pop_macro("POPPED")
#define VIA_POPPED POPPED
#define LEFT_PUSHED 1
#pragma push_macro("LEFT_PUSHED")
#undef LEFT_PUSHED
#define LEFT_PUSHED 2
#define RESTORE _Pragma("pop_macro(\\"LEFT_PUSHED\\")")
#pragma GCC poison forbidden
enum { COUNTED = __COUNTER__ };
"""
HEAD = """\ufeff// A licence.\r
#if 1
#include "shared.h"
#include "shared.h" // again
#if 0
#include "never.h"
#endif
"""
TAIL = "\n#else\n#error not here\n#endif\n"
SHARING = {
    "plain": "int a = TWICE(1);",
    "system-macro": "void f(int* p) { assert(p != NULL); }",
    "first-token-of-the-system": "__device__ int b;",
    "place": "const char* c = __FILE__; int d = __LINE__;",
    "redefined": "#undef TWICE\n#define TWICE(x) x\nint e = TWICE(1);",
    "far": "\n" * 20 + "#pragma nv_diag_suppress 177\nint g;",
}
NOT_SHARING = {
    "popped": "int a = VIA_POPPED;",
    "tested": "#ifdef POPPED\nint a;\n#endif",
    "tested-and-defined": "#ifndef POPPED\nint a;\n#endif\n#undef POPPED\n#define POPPED 9",
    "emptied": "#define POPPED",
    "respelt": "#define JOINED(a, b) a ##b",
    "pops": '#pragma pop_macro("LEFT_PUSHED")\nint a = LEFT_PUSHED;',
    "pops-by-macro": "RESTORE\nint a = LEFT_PUSHED;",
    "counter": "int a = __COUNTER__;",
    "base-file": "const char* a = __BASE_FILE__;",
    "looks-beside": '#if __has_include("shared.h")\nint a;\n#endif',
    "hidden-include": '# /**/ include "shared.h"\nint a;',
    "warning": "#warning mind this\nint a;",
    "poisoned": "#define LATER forbidden",
}
SCRIPT = """mkdir made
for name in {names}; do
    nvcc -arch=sm_80 {options} --keep --keep-dir made -cubin -o made/$name.cubin code/$name.cu \\
        2>made/$name.log || echo failed >>made/$name.log
done
"""


def sharers(service, toolchain, sources, headers, options=""):
    """Those of the sources that used a prefix. All files must be plain nvcc's."""
    files = {f"code/{name}.cu": text for name, text in sources.items()} | headers
    # This define is in the prefix's key, so no other test's prefix serves.
    options = f"{options} -DUNSEEN={uuid.uuid4().hex}"
    script = SCRIPT.format(names=" ".join(sources), options=options)
    recipe = {"command": {"run": ["sh", "-c", script], "artifacts": ["made/*.ii", "made/*.log"]}}
    plain = service.submit(files, recipe=recipe, toolchain=toolchain, no_cache=True)
    cached = service.build(files, recipe=recipe, toolchain=toolchain)
    assert service.hashes(cached) == service.hashes(service.finish(plain))
    steps = service.steps(cached).values()
    assert not [step for step in steps if step["replay_fault"]]
    return {step["source"][5:-3] for step in steps if "shared-prefix" in step["shortcuts"]}


@pytest.mark.system
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_source_shares_unless_it_needs_what_gcc_does_not_list(service, toolchain):
    bodies = {"leader": "int first;"} | SHARING | NOT_SHARING
    sources = {name: HEAD + body + TAIL for name, body in bodies.items()}
    assert sharers(service, toolchain, sources, {"code/shared.h": HEADER}) == set(SHARING)


@pytest.mark.parametrize(
    "options", ["", pytest.param("-g -Xcompiler=-Wall", marks=pytest.mark.system)]
)
def test_sources_with_no_include_share_the_runtimes_header(service, options):
    sources = {name: f"__global__ void {name}() {{}}\n" for name in ("one", "two", "three")}
    assert sharers(service, TOOLCHAIN, sources, {}, options) == {"two", "three"}


@pytest.mark.system
@pytest.mark.parametrize(
    "header",
    [
        "const char* name = __BASE_FILE__;\n",
        "#warning every source hears this\n",
        'const char* text = R"(\n#define HIDDEN 1\n)";\n',
        '_Pragma("GCC poison HIDDEN")\n',
        '#pragma GCC target("avx2")\n',
    ],
    ids=["names-the-source", "warns", "raw-string", "poison", "target"],
)
def test_some_prefixes_are_never_shared(service, header):
    sources = dict.fromkeys(("one", "two"), '#include "h.h"\nint x;\n')
    sources["three"] = '#include "h.h"\nint HIDDEN;\n'
    assert sharers(service, TOOLCHAIN, sources, {"code/h.h": header}) == set()


def test_a_prefix_serves_no_tree_whose_headers_differ_and_its_reads_are_kept(service):
    new = f"// {uuid.uuid4().hex}\n"
    kernel = '#include <value.h>\nextern "C" __global__ void {}(int* p) {{ *p = VALUE; }}\n'
    files = {f"{name}.cu": new + kernel.format(name) for name in "abcdefgh"}
    recipe = {"kernels": {"k": {"sources": "*.cu", "include": ["early", "late"]}}}
    seen = set()
    for value, folder in enumerate(["late", "late", "early"]):
        files[f"{folder}/value.h"] = f"#define VALUE {value}\n"
        build = service.build(files, recipe=recipe)
        shared = [s for s in service.steps(build).values() if "shared-prefix" in s["shortcuts"]]
        assert shared
        assert build["compiles"]["reused"] == 0
        seen.update(service.hashes(build).values())
    assert len(seen) == 24
    assert service.hashes(build) == service.hashes(
        service.build(files, recipe=recipe, no_cache=True)
    )
