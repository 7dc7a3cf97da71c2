import time

import pytest
from support.service import kernel, running_service


def recipe(*outputs, **table):
    return {"kernels": {"k": {"sources": "*.cu", "outputs": outputs, **table}}}


def only_step(service, build):
    (step,) = service.steps(build).values()
    return step


def test_an_edit_recompiles_only_what_read_it_and_says_why(service):
    files = {
        "a.cu": '#include "a.h"\n' + kernel("*out = A;"),
        "a.h": "#define A 1",
        "b.cu": kernel(),
    }
    service.build(files)
    steps = service.steps(service.build(files | {"a.h": "#define A 2", "new.h": ""}))
    a, b = (steps[f"default/kernels/sm_80/{name}.cubin"] for name in "ab")
    assert (a["reuse"], a["why"]) == (None, "a.h changed")
    assert (b["reuse"], b["worker"]) == ("compile", None)


def test_another_projects_files_explain_nothing(service):
    def why(project, source, **headers):
        files = {"w.cu": source} | {f"{name}.h": text for name, text in headers.items()}
        return only_step(service, service.build(source={"files": files, "name": project}))["why"]

    ours, theirs = kernel(name="ours"), kernel(name="theirs")
    why(theirs[:60], '#include "a.h"\n' + theirs, a="")
    assert why(ours[:60], ours) == "first built for sm_80"
    why(theirs[:60], '#include "a.h"\n' + theirs, a="// edited")
    assert why(ours[:60], ours + "// edited") == "w.cu changed"
    assert why(theirs[:60], kernel(name="namesake")) == "first built from these sources"


def test_an_unused_define_runs_no_compiler_and_brings_the_diagnostics_back(service):
    files = {"unused.cu": kernel("int idle; *out = 1;")}
    first = service.build(files)
    second = service.build(files, flags=["SPARE"])
    step = only_step(service, second)
    assert (step["reuse"], step["why"]) == ("steps", "-DSPARE was added")
    assert second["compiles"]["reused"] == 1
    assert list(service.hashes(second).values()) == list(service.hashes(first).values())
    assert '"idle" was declared but never referenced' in service.log(second)
    assert "registers" in service.log(second)


def test_an_edit_that_only_the_host_pass_sees_gives_the_new_code(service):
    source = kernel() + '#ifndef __CUDA_ARCH__\nconst char* word() { return "WORD"; }\n#endif\n'
    for word in ("before", "behind"):
        build = service.build({"k.cu": source.replace("WORD", word)}, recipe=recipe("object"))
        assert word.encode() in service.read(build, "default/k/obj/k.o")


@pytest.mark.parametrize("output", ["cubin", "object"])
def test_only_a_new_arch_is_compiled(service, output):
    files = {"k.cu": kernel()}
    counts = [
        service.build(files, recipe=recipe(output), archs=archs)["compiles"]
        for archs in ("80;90", "90", "80;90;100")
    ]
    assert [count["total"] - count["reused"] for count in counts] == [2, 0, 1]


def test_a_ptx_target_is_cached_and_a_cubin_is_served_from_an_object(service):
    files, archs = {"k.cu": kernel()}, ["75-virtual", "80"]
    assert service.build(files, recipe=recipe("object"), archs=archs)["compiles"]["reused"] == 0
    assert service.build(files, recipe=recipe("cubin"), archs=archs)["compiles"]["reused"] == 2


def test_what_a_trace_cannot_vouch_for_runs_as_plain_nvcc_and_is_counted(service):
    options = ["-Xcompiler", "-march=native"]
    request = {"files": {"k.cu": kernel()}, "recipe": recipe("cubin", nvcc=options)}
    build = service.build(**request)
    assert build["plain_steps"] == 1
    assert only_step(service, build)["plain"] == "-march=native depends on the worker's processor"
    assert only_step(service, service.build(**request))["reuse"] == "action"


def test_a_file_that_only_the_assembler_reads_is_part_of_the_key(service):
    source = kernel() + 'asm(".section .rodata\\n.incbin \\"data.bin\\"\\n.text");\n'
    for data in ("first payload", "other payload"):
        build = service.build({"k.cu": source, "data.bin": data}, recipe=recipe("object"))
        assert data.encode() in service.read(build, "default/k/obj/k.o")


def test_missing_or_damaged_blobs_are_compiled_again(tmp_path):
    files = {"k.cu": kernel()}
    with running_service(tmp_path) as service:
        first = service.build(files)
        (path,) = service.hashes(first)
        right = service.read(first, path)
        for harm in (lambda file: file.write_bytes(b"rot"), lambda file: file.unlink()):
            time.sleep(0.02)
            for file in (tmp_path / "blobs").glob("??/*"):
                file.chmod(0o644)
                harm(file)
            again = service.build(files)
            assert again["compiles"]["reused"] == 0
            assert service.read(again, path) == right


def test_a_module_named_by_pid_and_mtime_is_plain_nvccs_too(service):
    # With no external definition, nvcc has nothing else to make the module's id from.
    source = "namespace { __global__ void k() {} }\nstatic auto launch = [] { k<<<1, 1>>>(); };\n"
    for text in (source, source + "// Another size, and the same preprocessed text.\n"):
        request = {"files": {"k.cu": text}, "recipe": recipe("object", "cubin", rdc=True)}
        plain, cached = service.submit(**request, no_cache=True), service.build(**request)
        assert service.hashes(cached) == service.hashes(service.finish(plain))
