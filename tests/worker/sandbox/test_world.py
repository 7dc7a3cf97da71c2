"""What a command sees is fixed, and the compilers in it give fixed bytes."""

import socket
from pathlib import Path

import pytest
from worker.sandbox.bench import Bench, installed

from cukiln.core.sandbox import EPOCH
from cukiln_worker.executors.base import Executor
from cukiln_worker.roots.root import PRELOAD, REAL_NVCC

# Everything that plain nvcc would let the pid, the folder or the time into.
TELLTALE = """
#include <cassert>
namespace { __global__ void kernel(char *out) { assert(out); *out = __DATE__[0] + __TIME__[7]; } }
template <int> void launch() { kernel<<<1, 1>>>(nullptr); }
template void launch<1>();
"""


def test_the_user_host_and_times_are_fixed(bench: Bench) -> None:
    bench.add("input", "")
    script = """
        id | cut -d' ' -f1,2; uname -n; umask; stat -c %u:%g input
        stat -L -c %Y input /usr/local/cuda/include/cuda.h /usr/bin/gcc /etc/passwd | uniq
        grep -E '^Cap|NoNewPrivs' /proc/self/status | cut -f2 | uniq
    """
    assert bench.output(script).splitlines() == [
        "uid=1000(cukiln) gid=1000(cukiln)",
        *("cukiln", "0022", "1000:1000", str(EPOCH), "0" * 16, "1"),
    ]


def test_only_the_workspace_is_writable(bench: Bench) -> None:
    script = """
        for at in / /dev /etc /usr/bin /opt/toolchain /usr/local/cuda/include /src /out /tmp; do
            if test -w $at; then echo $at; fi
        done
    """
    assert bench.output(script).split() == ["/src", "/out", "/tmp"]


def test_the_hosts_files_and_ports_are_out_of_sight(bench: Bench) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        script = f"test ! -e {Path(__file__).resolve()}; ({connect}) || true"
        assert "Connection refused" in bench.output(script)


@pytest.mark.parametrize("host", ["localhost", "cukiln"])
def test_the_sandbox_can_name_its_own_loopback(bench: Bench, host: str) -> None:
    script = f"python3 -c 'import socket; print(socket.gethostbyname(\"{host}\"))'"
    assert bench.output(script) == "127.0.0.1\n"


def test_the_tools_that_makefiles_expect_are_there(bench: Bench) -> None:
    tools = "sh bash env awk find which diff patch tar gzip git xxd perl python3 make cmake ninja"
    bench.output(
        f"for tool in {tools} cc c++ gcc g++ ld nm ar; do test -x /usr/bin/$tool; done; "
        "git init -q; echo a | xxd -i; /usr/local/cuda/bin/cuobjdump --version"
    )


def test_python_trusts_its_bytecode(bench: Bench) -> None:
    assert "bytecode is stale" not in bench.output("python3 -v -c 'import json'")


def test_programs_built_here_run_here(bench: Bench) -> None:
    bench.add(
        "main.cpp",
        "#include <cuda_runtime_api.h>\n#include <iostream>\n"
        "int main() { std::cout << cudaGetErrorName(cudaSuccess) << std::endl; }\n",
    )
    script = """
        g++ -c main.cpp -I/usr/local/cuda/include
        g++ main.o -L/usr/local/cuda/lib64 -lcudart -o a && ./a
        nvcc main.o -o b && ./b
    """
    assert bench.output(script).split() == ["cudaSuccess"] * 2


def test_nvcc_gives_the_same_bytes_whatever_its_pid_and_company(bench: Bench) -> None:
    bench.add("k.cu", TELLTALE)
    script = f"""
        LD_PRELOAD={PRELOAD} {REAL_NVCC} -c -g -G k.cu -o /out/0.o
        {REAL_NVCC} -c -g -G k.cu -o /out/unfixed.o
        for i in 1 2; do /usr/local/cuda/bin/nvcc -c -g -G k.cu -o /out/$i.o & done; wait
    """
    bench.output(script)
    first, *others, unfixed = (path.read_bytes() for path in sorted(bench.workspace.glob("out/*")))
    assert first != unfixed
    assert others == [first, first]


@pytest.mark.parametrize(
    "archive",
    [
        "ar rcs a.a f.o",
        "ar -cru a.a f.o; ranlib a.a",
        "x86_64-conda-linux-gnu-ar qc a.a f.o; x86_64-conda-linux-gnu-ranlib a.a",
        "gcc-ar rcs a.a f.o; gcc-ranlib a.a",
        "nvcc -lib f.o -o a.a",
    ],
)
def test_an_archive_records_no_time_or_mode(bench: Bench, archive: str) -> None:
    bench.add("f.c", "int f(void) { return 1; }\n")
    bench.output(
        f"gcc -c f.c; {archive}; mv a.a first.a; touch -d 2001-01-01 f.o; chmod 600 f.o; "
        f"unset SOURCE_DATE_EPOCH; {archive}; cmp a.a first.a"
    )


@pytest.mark.system
@pytest.mark.parametrize("toolchain", ["cuda-12.8", "cuda-13.0"])
def test_both_executors_give_the_same_bytes(
    auto_executor: Executor, docker_executor: Executor, toolchain: str, tmp_path: Path
) -> None:
    script = "nvcc -c -g -lineinfo k.cu; nvcc -lib -rdc=true -G k.cu -o k.a; sha256sum k.o k.a"
    hashes = set()
    for executor in (auto_executor, docker_executor):
        bench = Bench(executor, installed(toolchain), tmp_path / executor.name)
        bench.add("k.cu", TELLTALE)
        hashes.add(bench.output(script))
    assert auto_executor.name == "bubblewrap"
    assert len(hashes) == 1
