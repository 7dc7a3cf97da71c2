"""An edit that only moves lines is served by the blind key, unless a line can reach the output."""

import pytest
from support.service import kernel

SHIFT = "// a comment\n" * 12
GUARDED = "#include <assert.h>\ninline __device__ void check(float* p) { assert(p); }\n"
LINE = "inline __device__ int line(int at = __builtin_LINE()) { return at; }\n"
RAW = '__device__ char text[] = R"(\n@@\n)";\n'


def shifted(service, header, body, output="cubin", options=(), edit=None):
    """Returns the step's shortcuts after the edit, whose bytes and log must be plain nvcc's."""
    table = {"sources": "k.cu", "outputs": [output], "nvcc": options}
    files = {"k.cu": '#include "k.h"\n' + kernel(body), "k.h": header.replace("@@", "")}
    service.build(files, recipe={"kernels": {"k": table}})
    files |= edit or {"k.h": SHIFT + header, "k.cu": SHIFT + files["k.cu"]}
    plain = service.submit(files, recipe={"kernels": {"k": table}}, no_cache=True)
    cached = service.build(files, recipe={"kernels": {"k": table}})
    plain = service.finish(plain)
    assert service.hashes(cached) == service.hashes(plain)
    assert service.log(cached).replace(" (reused)", "") == service.log(plain)
    (step,) = service.steps(cached).values()
    return step["shortcuts"]


@pytest.mark.parametrize(
    ("header", "body", "output"),
    [(GUARDED, "if (sizeof out == 1) check(out);", "cubin"), (GUARDED, "*out = 1;", "object")],
    ids=["assert-in-dead-code", "object"],
)
def test_moved_lines_are_not_compiled_again(service, header, body, output):
    assert "line-blind" in shifted(service, header, body, output)


def test_a_live_assert_stops_only_edits_that_move_it(service):
    edit = {"k.h": GUARDED + SHIFT + "\n"}
    assert "line-blind" not in shifted(service, GUARDED, "check(out);")
    moved = {"k.h": GUARDED + SHIFT + "struct After;\n"}
    assert "line-blind" in shifted(
        service, edit["k.h"] + "struct After;\n", "check(out);", edit=moved
    )


@pytest.mark.system
@pytest.mark.parametrize(
    ("header", "body", "output", "options"),
    [
        (LINE, "*out = line();", "cubin", []),
        ("", "int idle; *out = 1;", "cubin", []),
        ("", "*out = 1;", "cubin", ["-lineinfo"]),
        ("", "*out = 1;", "cubin", ["-G"]),
        ("", "*out = 1;", "object", ["-g"]),
        ("", "*out = 1;", "object", ["-Xcompiler=-ggdb"]),
        ("", "*out = 1;", "object", ["-Xcompiler=-fsanitize=undefined"]),
        ("void host() {}\n", "*out = 1;", "object", ["-Xcompiler=-Wmissing-declarations"]),
    ],
    ids=["built-in", "warning", "lineinfo", "G", "g", "ggdb", "sanitizer", "host-warning"],
)
def test_where_a_line_can_show_it_is_compiled_again(service, header, body, output, options):
    assert "line-blind" not in shifted(service, header, body, output, options)


@pytest.mark.system
@pytest.mark.parametrize("code", ["lto_80", "[sm_80,lto_80]"])
def test_ir_for_link_time_optimisation_follows_its_lines(service, code):
    command = ["nvcc", "-dc", f"-gencode=arch=compute_80,code={code}", "k.cu", "-o", "k.o"]
    recipe = {"command": {"run": command, "artifacts": ["k.o"]}}
    source = GUARDED + kernel("check(out);")
    before = service.hashes(service.build({"k.cu": source}, recipe=recipe))
    after = service.build({"k.cu": SHIFT + source}, recipe=recipe)
    plain = service.build({"k.cu": SHIFT + source}, recipe=recipe, no_cache=True)
    assert service.hashes(after) == service.hashes(plain) != before
    assert not any(step["replay_fault"] for step in service.steps(after).values())


def test_a_blank_line_in_a_raw_string_counts(service):
    edit = {"k.h": RAW.replace("@@", "\n")}
    assert "line-blind" not in shifted(service, RAW, "*out = text[2];", edit=edit)
