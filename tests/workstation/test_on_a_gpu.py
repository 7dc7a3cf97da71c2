import pytest
from cli.commandline import Shell
from support.service import running_service
from workstation.terminals import in_a_terminal

from cukiln_worker.roots.gpus import list_gpus

GPUS = list_gpus()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="there is no GPU")]
PROJECT = {
    "Makefile": "app:\n\tnvcc -arch=sm_$(SM) -shared -Xcompiler -fPIC k.cu -o libk.so\n"
    "\tgcc main.c -L. -lk -Wl,-rpath,'$$ORIGIN' -o app\n",
    "k.cu": """__device__ int value;
__global__ void set() { value = 42; }
extern "C" int run() {
  int found = 1;
  set<<<1, 1>>>();
  cudaMemcpyFromSymbol(&found, value, sizeof found);
  return found;
}""",
    "main.c": "int run(void);\nint main(void) { return run(); }\n",
}


def test_an_artifact_runs_on_this_machines_gpu_only_on_request(tmp_path):
    arch, program = GPUS[0].capability.replace(".", ""), "/out/artifacts/default/app"
    with running_service(tmp_path / "service") as service:
        build = service.build(PROJECT, toolchain="host", archs=[arch], variables={"SM": arch})["id"]
        user = Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})
        user.run("shell", build, "--artifacts", "--", program, status=1)
        with in_a_terminal(user, "shell", build, "--artifacts", "--gpu") as terminal:
            assert GPUS[0].name in terminal.expect(r"cukiln:/src\$ ")
            terminal.type(f"{program}; exit\r")
            terminal.expect("exit\r\n")
            assert terminal.process.wait(120) == 42
