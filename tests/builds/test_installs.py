import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.service import clean_environment

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.system
def test_the_wheel_builds_the_sample_outside_the_checkout(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, check=True, **{"cwd": tmp_path} | options)

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=CHECKOUT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "-q",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    # The libraries are borrowed; their folder's .pth files, which lead to the checkout, are not.
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    env = clean_environment() | {"CUKILN_HOME": str(tmp_path / "home")}
    cukiln = tmp_path / "env/bin/cukiln"
    try:
        run(cukiln, "build", "--recipe", "attention", "--arch", "80", "--only", "*h32.cu", env=env)
    finally:
        run(cukiln, "stop", env=env)
    assert len(list(tmp_path.glob("cukiln-out/default/**/*.cubin"))) == 1
