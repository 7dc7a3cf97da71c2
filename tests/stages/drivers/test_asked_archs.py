"""A project that builds other archs than were asked for is noticed at once, and can be forced."""

import pytest
from cli.commandline import BUILD
from support.service import eventually, kernel

OWN = "-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=sm_80"


def project(*commands, source=None):
    recipe = "".join(f"\t{command}\n" for command in commands)
    return {"Makefile": f"all:\n{recipe}", "k.cu": source or kernel()}


def by_code(build):
    return {problem["code"]: problem for problem in build["problems"]}


@pytest.mark.parametrize(
    ("options", "code"),
    [(OWN, "extra-archs"), ("", "extra-archs"), ("-arch=native", "native-arch")],
)
def test_the_warning_comes_while_the_build_runs(service, options, code):
    build = service.submit(project(f"nvcc {options} -c k.cu", "sleep 600"))
    try:
        warning = eventually(lambda: by_code(service.get(build)).get(code))
    finally:
        service.http.post(f"/builds/{build['id']}/cancel")
    assert "sm_75" in warning["message"]
    assert "--force-archs" in warning["remedy"]


def test_the_summary_names_what_was_built_and_forcing_builds_only_what_was_asked(shell):
    shell.write(project(f"nvcc {OWN} -fatbin k.cu"))
    told = shell.run(*BUILD)
    assert "(sm_75 sm_80; make; cuda-13.0)" in told.stdout
    assert told.stderr.count("The project compiles for sm_75") == 1
    forced = shell.json(*BUILD, "--force-archs")
    assert (forced["built_archs"], forced["problems"]) == (["sm_80"], [])
    shown = shell.run("show", forced["id"]).stdout
    assert "nvcc -gencode=arch=compute_80,code=sm_80 -fatbin k.cu" in shown


def test_native_is_an_error_where_the_asked_arch_is_then_absent(service):
    files = project("nvcc -arch=native -c k.cu")
    assert by_code(service.build(files, archs=[]))["native-arch"]["severity"] == "warning"
    failed = service.submit(files, wait=800)
    assert [(p["severity"], p["code"]) for p in failed["problems"]] == [("error", "native-arch")]
    assert service.build(files, force_archs=True)["built_archs"] == ["sm_80"]


@pytest.mark.parametrize("lto", ["", "-dlto"])
def test_forcing_reaches_options_files_variables_and_the_links_that_run_in_place(service, lto):
    files = project(
        f"nvcc -optf archs {lto} -dc k.cu",
        f"NVCC_APPEND_FLAGS=-arch=sm_75 nvcc {lto} k.o -o app && rm k.o",
        source=kernel() + "int main() {}\n",
    )
    build = service.build(files | {"archs": "-arch=sm_75"}, archs=["86", "90"], force_archs=True)
    assert (build["built_archs"], build["plain_steps"]) == (["sm_86", "sm_90"], 0)


def test_forcing_leaves_the_other_options_of_a_file_as_nvcc_reads_them(service):
    options = (
        r"""-arch=sm_80 -DCHAR='x' -DNUMBER=\"7\" "-DTEXT=\\\"a b\\\"" -DTYPE="unsigned int" """
    )
    source = kernel("static_assert(CHAR == 'x' && NUMBER == 7 && sizeof TEXT == sizeof(TYPE));")
    files = project("nvcc -optf options -ptx k.cu", source=source) | {"options": options}
    forced, own = service.build(files, force_archs=True), service.build(files)
    assert service.hashes(forced) == service.hashes(own)


def test_an_instruction_that_needs_the_suffix_is_explained(service):
    source = kernel('asm volatile("wgmma.fence.sync.aligned;");')
    files = project("nvcc -arch=sm_90a -c k.cu", source=source)
    error = service.submit(files, wait=800, archs=["90a"])["problems"][0]
    assert "adds PTX for compute_90" in error["message"]
    assert "--arch 90a --force-archs" in error["remedy"]
    service.build(files, archs=["90a"], force_archs=True)
    gencode = "-gencode=arch=compute_90a,code=sm_90a"
    assert gencode in error["remedy"]
    service.build(project(f"nvcc {gencode} -c k.cu", source=source), archs=["90a"])


def test_a_project_that_pastes_cmakes_archs_into_an_option_gets_a_bare_number(service):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\nadd_custom_target(k ALL\n"
        "COMMAND nvcc -arch=sm_${CMAKE_CUDA_ARCHITECTURES} -c ${CMAKE_SOURCE_DIR}/k.cu)\n"
    )
    files = {"CMakeLists.txt": lists, "k.cu": kernel()}
    assert list(by_code(service.build(files, archs=["80"]))) == ["arch-respelled"]
    error = service.submit(files, wait=800, archs=["80", "90"])["problems"][0]
    assert error["remedy"] == "Build with --set CMAKE_CUDA_ARCHITECTURES=80 --force-archs."
    variables = {"CMAKE_CUDA_ARCHITECTURES": "80"}
    build = service.build(files, archs=["80", "90"], variables=variables, force_archs=True)
    assert build["built_archs"] == ["sm_80", "sm_90"]


def test_an_arch_that_the_toolchain_lacks_names_one_that_has_it(service):
    files = project("nvcc -arch=sm_60 -cubin k.cu")
    error = service.submit(files, wait=800, archs=[])["problems"][0]
    assert "asks for sm_60, which cuda-13.0 does not support" in error["message"]
    assert "--toolchain cuda-12.9" in error["remedy"]
    assert service.build(files, force_archs=True)["built_archs"] == ["sm_80"]


@pytest.mark.system
def test_a_toolchain_that_nobody_named_gives_way_to_the_projects_archs(service):
    old = project("nvcc -arch=sm_60 -cubin k.cu")
    assert service.build(old, archs=[], toolchain="cuda-12.9")["built_archs"] == ["sm_60"]
    build = service.build(project("nvcc -arch=sm_110 -cubin k.cu"), archs=[], toolchain=None)
    assert (build["toolchain"]["name"], list(by_code(build))) == (
        "cuda-13.0",
        ["toolchain-changed"],
    )
