"""Small Python projects with a kernel, and a package index with a stand-in for torch."""

import base64
import io
import subprocess
import threading
import uuid
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.service import kernel

from cukiln.folders import recipes_folder

SAMPLE = recipes_folder() / "wheel"
PASSWORD = "of-the-torch-index"

SETUP_PY = """\
import subprocess
{head}
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class WithCuda(build_ext):
    def build_extension(self, extension):
        self.mkpath(self.build_temp)
        nvcc = ["nvcc", "-arch=sm_80", "-lineinfo", "-Xcompiler=-fPIC", *{nvcc}]
        subprocess.run([*nvcc, "-c", "/src/k.cu"], cwd=self.build_temp, check=True)
        extension.extra_objects = [self.build_temp + "/k.o"]
        super().build_extension(extension)


extension = Extension("{name}", ["module.c"], libraries={libraries}, library_dirs={folders})
setup(name="{name}", ext_modules=[extension], cmdclass={{"build_ext": WithCuda}}, {more})
"""
MODULE_C = """\
#include <Python.h>
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModuleDef_Init(&definition); }}
"""


def new_name():
    return f"p{uuid.uuid4().hex[:10]}"


def sample():
    paths = (path for path in SAMPLE.rglob("*.*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(SAMPLE)): path.read_text() for path in paths}


def setuptools_project(
    name, head="", more='version="1.0"', libraries=("cudart_static",), folders="", nvcc="[]"
):
    setup_py = SETUP_PY.format(
        name=name,
        head=head,
        more=more,
        nvcc=nvcc,
        libraries=[*libraries, "stdc++", "rt", "dl"],
        folders=f'["/usr/local/cuda/lib64", {folders}]',
    )
    return {"setup.py": setup_py, "module.c": MODULE_C.format(name=name), "k.cu": kernel()}


def write_torch(index, version, python, header=""):
    """It has what cukiln knows of torch: a CUDA in its version, a library, headers and `cuda`."""
    subprocess.run(
        ["gcc", "-shared", "-nostdlib", "-Wl,-soname,libc10.so", "-xc", "-", "-o", index / "c10"],
        input=b"int c10_answer = 42;",
        check=True,
    )
    info, tag = (
        f"torch-{version}.dist-info",
        "cp{0}-cp{0}-linux_x86_64".format(python.replace(".", "")),
    )
    files = {
        "torch/__init__.py": "from torch import cuda\n",
        "torch/cuda.py": "def is_available():\n    return False\n",
        "torch/version.py": f"__version__ = {version!r}\ncuda = '13.0'\n",
        "torch/include/c10.h": f"__device__ float twice(float x) {{ return 2 * x; }}{header}\n",
        "torch/lib/libc10.so": (index / "c10").read_bytes(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for path, content in files.items():
            wheel.writestr(zipfile.ZipInfo(path), content)
    folder = index / version.partition("+")[2] / "torch"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"torch-{version}-{tag}.whl").write_bytes(packed.getvalue())


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        expected = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
        if self.headers.get("Authorization") == f"Basic {expected}":
            return super().send_head()
        self.send_error(401)
        return None

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Yields the address, with its password."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://user:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.shutdown()
