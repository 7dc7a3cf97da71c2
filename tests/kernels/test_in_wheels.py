import io
import zipfile

import pytest

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.images import images_in
from cukiln.binaries.runs_on import Machine, runs_on
from cukiln.core.kernels.gates import Side, judge
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.gates import Gates
from cukiln.proof.explaining import explain


def wheel_of(files, tag="cp312-cp312", metadata=""):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("k-1.dist-info/WHEEL", f"Tag: {tag}-linux_x86_64\n")
        wheel.writestr("k-1.dist-info/METADATA", f"Name: k\n{metadata}")
        for path, content in files.items():
            wheel.writestr(path, content)
    return packed.getvalue()


def test_a_wheel_holds_the_code_of_its_libraries_and_runs_where_they_do(made):
    library = made["libvaried.so"]
    wheel = wheel_of({"k/__init__.py": "", "k/_k.so": library})
    assert [each.content()[:] for each in images_in(wheel)] == [
        each.content()[:] for each in images_in(library)
    ]
    assert {each.member for each in images_in(wheel)} == {"k/_k.so"}
    inside, alone = runs_on(wheel, Machine("8.0")), runs_on(library, Machine("8.0"))
    assert (inside.kind, inside.will_run) == ("wheel", True)
    assert (inside.gpus, inside.glibc, inside.libraries) == (
        alone.gpus,
        alone.glibc,
        alone.libraries,
    )


@pytest.mark.parametrize(
    ("tag", "metadata", "python", "torch"),
    [
        ("cp312-cp312", "Requires-Dist: torch\nRequires-Dist: torch==2.9.*", "3.12", "==2.9.*"),
        ("cp39-abi3", "Requires-Dist: torch (>=2.4)", "3.9 or later", ">=2.4"),
        ("cp313-cp313t", "Requires-Dist: torch", "3.13, free-threaded", ""),
        ("py3-none", "Requires-Python: >=3.10\nRequires-Dist: torch-scatter", ">=3.10", None),
        ("py3-none", 'Requires-Dist: torch; extra == "test"', "any", None),
    ],
)
def test_runs_on_says_which_python_and_torch(made, tag, metadata, python, torch):
    answer = runs_on(wheel_of({"k.so": made["libvaried.so"]}, tag, metadata), Machine())
    assert (answer.python, answer.torch) == (python, torch)


def test_a_wheel_that_is_cut_short_or_has_no_gpu_code_says_so(made):
    with pytest.raises(DamagedError):
        runs_on(wheel_of({"k.so": made["libvaried.so"]})[:-40], Machine())
    with pytest.raises(RefusedError, match="This wheel contains no CUDA code"):
        runs_on(wheel_of({"k.py": ""}), Machine())


def test_a_difference_is_traced_to_the_file_in_the_wheel(made):
    one, other = (wheel_of({"k/_k.so": made[name]}) for name in ("libvaried.so", "main.o"))
    assert explain(one, other)[0].startswith("k/_k.so")


def test_a_wheels_size_is_compared_though_its_version_has_moved():
    base = Side(["default"], [], {"default/k-1.0+cu130-cp312-cp312-linux_x86_64.whl": 100})
    head = Side(["default"], [], {"default/k-1.1.dev2+cu130-cp312-cp312-linux_x86_64.whl": 200})
    [finding] = judge(Gates.model_validate({"size_growth": 10}), head, base)["size_growth"].findings
    assert (finding.before, finding.after) == (100, 200)
