"""A Makefile builds unchanged, and its nvcc calls are the build's own compiles."""

import uuid

from support.service import kernel

MAKEFILE = """\
NVCC ?= ccache /usr/local/cuda/bin/nvcc
GENCODE ?= -arch=sm_75
.PHONY: dirs all
all: out/a.cubin out/b.cubin
dirs:
\tmkdir -p out kept
b.cu: b.in
\tsed s/VALUE/2/ $< > $@
out/%.cubin: %.cu
\t$(NVCC) $(GENCODE) $(MORE) -cubin -MD -MF $@.d --keep --keep-dir kept -o $@ $<
\tgrep -q $< $@.d && test -s kept/$*.ptx
"""
RECIPE = {
    "make": {
        "targets": ["dirs", "all"],
        "archs": {"variable": "GENCODE", "spelling": "gencode"},
        "artifacts": ["out/*.cubin"],
    }
}
ONE_CUBIN = "k.cubin: k.cu\n\tnvcc -cubin -arch=sm_80 -o $@ $<\n"


def counts(build):
    return tuple(build["compiles"][key] for key in ("total", "done", "reused"))


def failure(service, files, **request):
    build = service.submit(files, wait=800, **request)
    assert build["status"] == "failed", build
    return {problem["code"]: problem for problem in build["problems"]}


def test_compiles_are_cached_one_by_one_and_listed_even_when_make_is_reused(service):
    files = {"Makefile": MAKEFILE, "a.cu": kernel(), "b.in": kernel("*out = VALUE;")}
    first = service.build(files, recipe=RECIPE)
    again = service.build(files, recipe=RECIPE)
    edited = service.build(files | {"a.cu": kernel()}, recipe=RECIPE)

    assert [counts(build) for build in (first, again, edited)] == [(2, 2, 0), (2, 2, 2), (2, 2, 1)]
    names = {"default/make", "default/make@out/a.cubin", "default/make@out/b.cubin"}
    assert set(service.steps(first)) == set(service.steps(again)) == names
    before, after = service.hashes(first), service.hashes(edited)
    assert before == service.hashes(again)
    assert {path: before[path] == after[path] for path in before} == {
        "default/out/a.cubin": False,
        "default/out/b.cubin": True,
    }


def test_the_bytes_are_those_of_the_same_compile_without_make(service):
    source = {"k.cu": kernel()}
    made = service.build(source | {"Makefile": ONE_CUBIN}, archs=[])
    recipe = {"kernels": {"k": {"sources": ["k.cu"]}}}
    direct = service.build(source, recipe=recipe, no_cache=True)
    assert service.hashes(made) == {"default/k.cubin": next(iter(service.hashes(direct).values()))}


def test_an_old_output_never_passes_for_a_new_one(service):
    makefile = "all: k.fatbin\nk.fatbin: k.cubin\n\tcat $< vendor.a > $@\n" + ONE_CUBIN
    files = {"k.cu": kernel(), "k.cubin": "old", "vendor.a": "prebuilt"}
    files |= {"Makefile": makefile + "-include k.d\n", "k.o": "old", "k.d": "k.cubin: /gone.h\n"}
    build = service.build(files)
    assert set(service.hashes(build)) == {"default/k.cubin", "default/k.fatbin"}
    joined = service.read(build, "default/k.fatbin")
    assert joined.startswith(b"\x7fELF")
    assert joined.endswith(b"prebuilt")


def test_flags_arrive_as_defines_variables_and_switches(service):
    makefile = ONE_CUBIN + "\techo $(TILE) $${FAST-unset} > seen.txt\n"
    source = kernel("#ifdef TWO\n*out = sizeof(WORDS) + sizeof(TYPE);\n#endif")
    flags = {
        "TWO": {},
        "WORDS": {"default": '"a b"'},
        "TYPE": {"default": "unsigned int"},
        "TILE": {"variable": "TILE", "default": "8"},
        "FAST": {"env": "FAST"},
    }
    recipe = {"flags": flags, "make": {"artifacts": ["k.cubin", "seen.txt"]}}
    files = {"Makefile": makefile, "k.cu": source}
    build = service.build(files, recipe=recipe, flags={"TWO": [False, True], "TILE": 16})
    hashes = service.hashes(build)
    assert hashes["tile_16/k.cubin"] != hashes["tile_16+two/k.cubin"]
    assert service.read(build, "tile_16/seen.txt") == b"16 unset\n"
    assert build["problems"] == []
    assert not any(step["plain"] for step in service.steps(build).values())


def test_a_flag_that_reaches_no_compile_is_named(service):
    flags = {"TWO": {}, "TILE": {"variable": "TILE_SIZE"}, "X": {"variable": "USE_X"}}
    recipe = {"flags": flags, "make": {"defines": {"variable": "UNREAD"}}}
    makefile = ONE_CUBIN + "CHOSEN = $(USE_$(BACKEND))\n"
    files = {"Makefile": makefile, "k.cu": kernel("#ifdef TWO\n*out = 2;\n#endif")}
    build = service.build(files, recipe=recipe, flags=["TWO", "TILE=4", "X"])
    said = [p["message"] for p in build["problems"] if p["code"] == "flag-reached-no-compile"]
    macro, variable = said
    assert "-DTWO" in macro
    assert "TILE_SIZE" in variable


def test_a_makefile_that_ignores_the_archs_fails(service):
    problems = failure(service, {"Makefile": ONE_CUBIN, "k.cu": kernel()}, archs=["80", "90"])
    assert "contains sm_80: sm_90 is missing" in problems["arch-not-built"]["message"]


def test_a_failed_compile_is_the_makefiles_to_judge(service):
    probe = "\t! nvcc -cubin -arch=sm_80 probe.cu 2> said.txt\n\tgrep -q nonesuch said.txt\n"
    files = {"Makefile": ONE_CUBIN + probe, "k.cu": kernel(), "probe.cu": kernel("nonesuch();")}
    build = service.build(files)
    assert (counts(build), build["problems"]) == ((1, 1, 0), [])


def test_a_missing_header_names_its_package(service):
    files = {"Makefile": ONE_CUBIN, "k.cu": "#include <cusparse.h>\n" + kernel()}
    compiler = failure(service, files, recipe={"packages": []})["compile-failed"]
    assert "k.cu failed for sm_80" in compiler["message"]
    assert "libcusparse-dev" in compiler["remedy"]


def test_a_missing_target_and_an_empty_glob_are_explained(service):
    files = {"Makefile": f"real.a:\n\techo {uuid.uuid4()} > $@\n", "old.so": "old"}
    target = failure(service, files, recipe={"make": {"targets": ["unreal"]}})
    assert "no target unreal" in target["no-such-target"]["message"]
    glob = failure(service, files, recipe={"make": {"artifacts": ["*.so"]}})["no-artifacts"]
    assert "`*.so`" in glob["message"]
    assert "real.a" in glob["remedy"]


def test_a_makefile_in_another_folder_is_pointed_out(service):
    problem = service.refusal({"gpu/Makefile": ONE_CUBIN}, recipe={"make": {}})
    assert 'folder = "gpu"' in str(problem)


def test_the_kernel_report_covers_a_makefiles_compiles(service):
    files = {"Makefile": ONE_CUBIN, "k.cu": kernel(name="reported")}
    for build in (service.build(files), service.build(files)):
        (row,) = service.items(f"/builds/{build['id']}/kernels")
        assert (row["source"], row["arch"]) == ("k.cu", "sm_80")
        assert "reported" in row["name"]
