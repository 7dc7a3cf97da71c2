"""What is decided or refused before a worker is needed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from support.service import kernel

from cukiln import catalog
from cukiln.app.intake.resolve import next_plan, resolve
from cukiln.app.intake.toolchain_changes import with_environment
from cukiln.core.problems import RefusedError
from cukiln.core.request import BuildRequest
from cukiln.core.toolchains.lock import PinnedWheel, PythonEnvironment
from cukiln.core.wheels.failures import lacking_requirements
from cukiln.core.wheels.names import flavour_of, variant_in_version
from cukiln.core.wheels.pinning import Query, suiting, torchs_cuda
from cukiln.pypi.indexes import default_index, pips_limits_on_torch
from cukiln.pypi.programs.nvidia_wheels import provider_of
from cukiln.settings import Settings
from cukiln.store.blobs import BlobStore

PLAIN = {"setup.py": "import setuptools\n", "k.cu": "// a kernel\n"}
SCIKIT = (
    '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
)


@pytest.fixture
def resolved(tmp_path):
    blobs = BlobStore(tmp_path)

    def resolve_files(files=PLAIN, untrusted=False, **asked):
        request = BuildRequest.model_validate({"source": {"files": files}, "wheel": {}} | asked)
        stored = resolve(blobs, request, untrusted=untrusted)
        next_plan(blobs, stored, {})
        return stored

    return resolve_files


def environment(*files, version="3.12"):
    wheels = [PinnedWheel(file=f"{file}-py3-none-any.whl", sha256="0" * 64) for file in files]
    return PythonEnvironment(version=version, packages=(), wheels=wheels)


@pytest.mark.parametrize(
    ("files", "asked", "code", "words"),
    [
        ({"k.cu": ""}, {}, "no-build-file", "`cukiln build`"),
        ({"python/setup.py": "", "k.cu": ""}, {}, "no-build-file", "--folder python"),
        ({"setup.py": ""}, {}, "no-gpu-code", "no .cu file"),
        (PLAIN | {"pyproject.toml": "[build-system"}, {}, "bad-pyproject", "Expected"),
        (PLAIN | {"pyproject.toml": "build-system = 1"}, {}, "bad-pyproject", "not a table"),
        (
            PLAIN | {"pyproject.toml": "build-system.requires = ['-e .']"},
            {},
            "bad-pyproject",
            "508",
        ),
        (
            PLAIN | {"pyproject.toml": "build-system.requires = ['k @ file:///k']"},
            {},
            "bad-pyproject",
            "URL",
        ),
        (PLAIN | {"cukiln.toml": "[wheel]\npython = 3.10"}, {}, "bad-recipe", "in quotes"),
        (
            PLAIN | {"cukiln.toml": "[wheel]\npython = '3.13t'"},
            {},
            "bad-recipe",
            "not free-threaded",
        ),
        (PLAIN, {"toolchain": "cuda-13.0,cuda-9"}, "unknown-toolchain", "cuda-9"),
        (PLAIN, {"toolchain": "12.4,12.6", "archs": "100"}, "empty-matrix", "12.6 is skipped"),
        (PLAIN, {"targets": "all"}, "bad-request", "--target"),
        (PLAIN, {"wheel": None, "archs": "80", "publish": "main"}, "bad-request", "Only wheels"),
        (
            PLAIN | {"pyproject.toml": "project.requires-python = '>=3.12'"},
            {"wheel": {"python": "3.10"}},
            "python-not-supported",
            ">=3.12",
        ),
    ],
)
def test_bad_input_is_refused_at_once(resolved, files, asked, code, words):
    with pytest.raises(RefusedError) as caught:
        resolved(files, **asked)
    assert (caught.value.code, words in str(caught.value)) == (code, True), caught.value


def test_forgotten_requirements_are_added_and_said(resolved):
    setup_py = (
        "from packaging.version import parse\ntry:\n    import torch\n    import numpy\n"
        "except ImportError: pass\nfrom torch.utils import cpp_extension\nimport own_module\n"
        'setup(setup_requires=["psutil", "cython>=3,<4"])\n'
    )
    request = resolved(PLAIN | {"setup.py": "\ufeff" + setup_py.replace("\n", "\r\n")})
    assert request.recipe.wheel.requires == (
        *("setuptools>=40.8.0", "psutil", "cython<4,>=3"),
        *("packaging", "torch", "ninja"),
    )
    assert [each.code for each in request.warnings] == ["requirement-added"]


def test_the_usual_python_gives_way_to_the_project_and_to_the_recipe(resolved):
    def python(files):
        return resolved(PLAIN | files, wheel={"usual_python": "3.10"}).recipe.wheel.python

    assert python({}) == ("3.10",)
    assert python({"pyproject.toml": "project.requires-python = '>=3.13'"}) == ("3.13",)
    assert python({"cukiln.toml": "[wheel]\npython = 'cp311'"}) == ("3.11",)


@pytest.mark.parametrize(
    ("cmake", "asked", "variables"),
    [
        ('option(USE_CUDA "On the GPU" OFF)', {}, {"USE_CUDA": True}),
        ('option(USE_CUDA "On the GPU" OFF)', {"variables": {"USE_CUDA": "0"}}, {"USE_CUDA": "0"}),
        ('option(USE_CUDA "On the GPU" ON)', {}, {}),
        ('option(USE_CUDA_GRAPHS "Faster" OFF)', {}, {}),
        ('project(k CXX CUDA)\noption(STATIC_CUDA "Link it in" OFF)', {}, {}),
    ],
)
def test_cmakes_option_for_cuda_is_turned_on_unless_chosen(resolved, cmake, asked, variables):
    request = resolved({"pyproject.toml": SCIKIT, "CMakeLists.txt": cmake}, **asked)
    assert request.recipe.wheel.variables == variables


def test_a_recipe_may_hold_a_wheel_beside_another_build(resolved):
    recipe = "[make]\n[wheel.config-settings]\nkey = ['a', 'b']\n"
    files = PLAIN | {"Makefile": "", "cukiln.toml": recipe}
    as_wheel, as_make = resolved(files).recipe, resolved(files, wheel=None).recipe
    assert (as_wheel.make, as_wheel.wheel.config_settings) == (None, {"key": ("a", "b")})
    assert (bool(as_make.make), as_make.wheel) == (True, None)


def test_a_matrix_has_no_axis_for_a_torch_that_is_not_used(resolved):
    asked = {"wheel": {"python": "3.11, 3.12,3.11", "torch": ["2.8", "2.9"]}}
    labels = [each.label for each in resolved(**asked).matrix.combinations]
    assert labels == ["py3.11", "py3.12"]
    files = PLAIN | {"setup.py": "import helper", "helper.py": "import torch"}
    assert len(resolved(files, **asked).matrix.combinations) == 4


def test_neither_a_forks_build_nor_a_draft_is_published(resolved, service):
    assert resolved(publish="main").publish == "main"
    assert resolved(publish="main", untrusted=True).publish is None
    files = PLAIN | {"k.cu": kernel()}
    assert service.refusal(files, wheel={}, publish="main", draft=True)["code"] == "draft-published"


@pytest.mark.parametrize(
    ("wheels", "toolchain"),
    [
        (("torch-2.9.1", "nvidia_cuda_runtime_cu12-12.8.90"), "cuda-12.8"),
        (("torch-2.11.0", "nvidia_cuda_runtime-13.1.5"), "cuda-13.0"),
        (("torch-2.4.0+cu121",), "cuda-12.4"),
    ],
)
def test_the_toolchain_suits_torchs_cuda(wheels, toolchain):
    assert suiting(torchs_cuda(environment(*wheels)), catalog.toolchains(), "It") == toolchain


@pytest.mark.parametrize(
    ("asked", "is_met"),
    [
        ({}, True),
        ({"requires": ["Ninja>=1", "tomli; python_version < '3.11'"]}, True),
        ({"torch": "2.9+cu128", "cuda": (12, 9)}, True),
        ({"python": "3.11"}, False),
        ({"requires": ["ninja>2"]}, False),
        ({"requires": ["numpy"]}, False),
        ({"torch": "2.9.0"}, False),
        ({"torch": "2.9+cu126"}, False),
        ({"cuda": (13, 0)}, False),
    ],
)
def test_a_locked_environment_serves_only_what_it_meets(asked, is_met):
    query = Query.model_validate({"python": "3.12", "requires": []} | asked)
    assert query.is_met_by(environment("torch-2.9.1+cu128", "ninja-1.13")) == is_met


def test_variants_that_differ_in_a_sign_or_a_zero_get_versions_of_their_own():
    names = ("offset_1", "offset_-1", "offset_+1", "offset_01", "offset_1.5", "offset_1_5")
    versions = {Version(f"1+{'.'.join(variant_in_version(name))}") for name in names}
    assert len(versions) == len(names)


def test_only_what_a_build_left_is_taken_from_the_sources(tmp_path):
    kept, dropped = "build/scripts/gen.py", "build/lib.linux-x86_64-cpython-312/k.so"
    blobs, files = BlobStore(tmp_path), PLAIN | {kept: "", dropped: ""}
    request = resolve(blobs, BuildRequest.model_validate({"source": {"files": files}, "wheel": {}}))
    plan = next_plan(blobs, with_environment(blobs, request, environment()), {})
    tree = plan.trees[plan.steps["default/wheel"].action.tree]
    assert (kept in tree, dropped in tree) == (True, False)


def test_a_log_adds_only_known_packages_and_each_only_once():
    log = "ModuleNotFoundError: No module named 'numpy'\nModuleNotFoundError: No module named 'x'"
    assert list(lacking_requirements(log, ["setuptools"])) == ["numpy"]
    assert not lacking_requirements(log, ["NumPy>=2"])
    assert not lacking_requirements("cukiln: the backend requires k @ file:///k", [])


@given(
    own=st.sampled_from(["1.0+", "1.0.dev3+g12ab.d20240101.", "2+cu118."]),
    flavour=st.from_regex(r"cu1[23][0-9](torch2\.[0-9]{1,2})?(\.tile\.[0-9]{2})?", fullmatch=True),
)
def test_the_flavour_is_found_after_any_local_version_of_the_projects(own, flavour):
    assert flavour_of(own + flavour) == flavour


@pytest.mark.parametrize(
    ("soname", "cuda", "provider"),
    [
        ("libcublasLt.so.12", 12, ("nvidia-cublas-cu12", "nvidia/cublas/lib", "")),
        ("libcufft.so.12", 13, ("nvidia-cufft", "nvidia/cu13/lib", "==12.*")),
        ("libnccl.so.2", 13, ("nvidia-nccl-cu13", "nvidia/nccl/lib", "")),
        ("libcurl.so.4", 13, None),
    ],
)
def test_a_cuda_library_is_traced_to_its_wheel(soname, cuda, provider):
    assert provider_of(soname, cuda) == provider


def test_the_index_is_cukilns_own_or_else_pips(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pip.conf").write_text("[install]\nindex-url = file:///of%20pip\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert default_index(Settings()) == "file:///of%20pip"
    assert default_index(Settings(python_index="file:///own")) == "file:///own"


def test_pips_constraints_limit_the_default_torch(tmp_path, monkeypatch):
    lines = ["torchvision<1", "torch>=2.4, <2.9  # for now", "torch==2.8.0a0+nv", "torch==2.8.*"]
    (tmp_path / "limits.txt").write_text("\r\n".join(lines))
    monkeypatch.setenv("PIP_CONSTRAINT", f"{tmp_path}/absent.txt {tmp_path}/limits.txt")
    assert pips_limits_on_torch() == ["torch>=2.4, <2.9", "torch==2.8.*"]
