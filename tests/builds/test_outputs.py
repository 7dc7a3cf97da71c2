import ctypes
import io

import pytest
from elftools.elf.elffile import ELFFile
from support.service import kernel

MAIN = """
__device__ int twice(int);
__global__ void k(int* out) { *out = twice(*out); }
extern "C" int answer() { return 42; }
"""


def test_every_kind_of_output_is_made_and_usable(service, tmp_path):
    files = {"a/k.cu": MAIN, "b/k.cu": "__device__ int twice(int x) { return 2 * x; }\n"}
    outputs = ["cubin", "ptx", "fatbin", "object", "archive", "shared", "cubin-archive"]
    recipe = {"kernels": {"m": {"sources": ["*/k.cu"], "rdc": True, "outputs": outputs}}}
    build = service.build(files, recipe=recipe)

    def read(path):
        return service.read(build, f"default/m/{path}")

    assert build["compiles"]["total"] == build["compiles"]["done"] == 2
    cubin = read("sm_80/a/k.cubin")
    assert ELFFile(io.BytesIO(cubin))["e_machine"] == "EM_CUDA"
    assert b".target sm_80" in read("compute_80/a/k.ptx")
    assert read("fatbin/a/k.fatbin").startswith(bytes.fromhex("50ed55ba"))
    archive = read("libm.a")
    assert read("obj/a/k.o") in archive
    assert read("obj/b/k.o") in archive
    assert b"m_dlink.o" in archive
    assert cubin in read("libm_cubin.a")
    assert b"m_a_k_sm_80_len;" in read("m_cubin.h")
    (tmp_path / "libm.so").write_bytes(read("libm.so"))
    assert ctypes.CDLL(str(tmp_path / "libm.so")).answer() == 42


def test_loose_kernels_need_no_recipe_however_they_are_named_or_saved(service):
    text = "\ufeff" + kernel().replace("\n", "\r\n")
    build = service.build({"mon dossier/noyau é.cu": text, "-x.cu": kernel()}, archs="8.0+PTX")
    assert set(service.hashes(build)) == {
        f"default/kernels/{arch}/{stem}.{suffix}"
        for stem in ("mon dossier/noyau é", "-x")
        for arch, suffix in (("sm_80", "cubin"), ("compute_80", "ptx"))
    }
    assert "registers" in service.log(build)


GENERATOR = """
import os
os.mkdir("generated")
open("generated/fmha_cubin.h", "w").write(str(sorted(os.listdir("."))))
for name in ["a_sm80", "b_sm90", "c_sm80.no_i2f_f2i"]:
    open(f"generated/{name}.cu", "w").write('#include "kernel.h"')
"""
TRICKY = """
#ifdef USE_I2F_EMULATION_TRICK
extern "C" __global__ void with_trick() {}
#endif
"""


@pytest.mark.system
def test_the_fmha_recipe_goes_from_a_generator_to_an_archive_of_cubins(service):
    files = {"setup.py": GENERATOR, "src/kernel.h": TRICKY, "notes.txt": ""}
    build = service.build(files, recipe="fmha-v2", archs=["80", "90a"])
    assert b"with_trick" in service.read(build, "default/fmha/sm_90a/generated/b_sm90.cubin")
    spared = service.read(build, "default/fmha/sm_80/generated/c_sm80.no_i2f_f2i.cubin")
    assert b"with_trick" not in spared
    assert b"cubin_a_sm80_cu_cubin_len" in service.read(build, "default/fmha/libfmha_cubin.a")
    assert (
        service.read(build, "default/generated/fmha_cubin.h") == b"['generated', 'setup.py', 'src']"
    )

    late = service.submit(files, wait=300, recipe="fmha-v2", only=["nothing.cu"])
    assert (late["status"], late["refused"]) == ("failed", True)
    assert late["problems"][0]["code"] == "no-match"
    assert service.steps(late)["default/generate:kernels"]["reuse"] == "action"


@pytest.mark.system
def test_the_samples_flags_each_change_its_machine_code(service):
    flags = {"STORE_P": [True, False], "HALF_ACCUMULATION": [True, False]}
    build = service.build(recipe="attention", flags=flags, only=["*h32.cu"])
    cubins = [digest for path, digest in service.hashes(build).items() if path.endswith(".cubin")]
    assert len(set(cubins)) == 4
    assert build["problems"] == []
