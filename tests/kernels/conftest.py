import pytest
from cli.commandline import Shell
from kernels.workshop import SPILLING, VARIED, bench_in, recipe

SCRIPT = """
cd /out
CODE="-gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90a,code=sm_90a"
nvcc $CODE -Xptxas=-v -Xcompiler=-fPIC --keep -c /src/varied.cu -o varied.o 2> ptxas.txt
cuobjdump -res-usage varied.o > usage.txt
mv varied.compute_80.ptx sm_80.ptx
mv varied.compute_80*.cubin sm_80.cubin
mv varied.compute_90a*.cubin sm_90a.cubin
for mode in speed size; do
  fatbinary --create=$mode.fatbin -64 --compress-all --compress-mode=$mode \
    --image3=kind=elf,sm=80,file=sm_80.cubin --image3=kind=ptx,sm=80,file=sm_80.ptx
done
sed 's/^.target.*/.target sm_100/' sm_80.ptx > sm_100.ptx
ptxas -arch sm_100f sm_100.ptx -o sm_100f.cubin
ptxas -arch sm_90 -c sm_80.ptx -o relocatable.cubin
g++ -fPIC -c /src/main.cc -o main.o
cp varied.o a_member_with_a_long_name.o
ar qcs libvaried.a main.o a_member_with_a_long_name.o
g++ -shared -s varied.o main.o -o libvaried.so
nvcc -cudart shared varied.o main.o -o program
ld -r -b binary sm_80.cubin sm_90a.cubin -o embedded.o
"""
MAIN = """
#include <stdexcept>
#include <sys/random.h>
int main() { char c; if (getrandom(&c, 1, 0) < 0) throw std::runtime_error("no"); }
"""


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """One source as every kind of file, and what NVIDIA's tools say of it, by file name."""
    bench = bench_in(tmp_path_factory.mktemp("made"))
    bench.add("varied.cu", VARIED)
    bench.add("main.cc", MAIN)
    bench.output(SCRIPT)
    return {path.name: path.read_bytes() for path in (bench.workspace / "out").iterdir()}


@pytest.fixture(scope="session")
def matrix(service):
    """The variants default and heavy, for sm_80 and sm_90."""
    flags = {"HEAVY": [True, False]}
    return service.build({"k.cu": SPILLING}, recipe=recipe(), archs=["80", "90"], flags=flags)


@pytest.fixture
def shell(service, tmp_path):
    return Shell(tmp_path, service.env)
