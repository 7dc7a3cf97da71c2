import pytest
from support.service import TOOLCHAIN, kernel

from cukiln import catalog
from cukiln.settings import Settings

pytestmark = pytest.mark.system

RECIPE = 'toolchain = "cuda-13.0"\npackages = ["nlohmann_json"]\n'
FILES = {"k.cu": "#if !__has_include(<nlohmann/json.hpp>)\n#error\n#endif\n" + kernel()}


def test_extra_packages_are_solved_once_or_taken_from_the_lock_file(service, tmp_path):
    solved = service.build(FILES | {"cukiln.toml": RECIPE})
    assert solved["toolchain"]["digest"] != catalog.toolchains()[TOOLCHAIN].digest
    again = service.build(FILES | {"cukiln.toml": RECIPE}, no_cache=True)
    assert service.steps(again)["toolchain"]["reuse"] == "action"

    (tmp_path / "cukiln.toml").write_text(RECIPE)
    lock = catalog.write_recipe_lock(tmp_path / "cukiln.toml", Settings(home=tmp_path)).read_text()
    locked = service.build(FILES | {"cukiln.toml": RECIPE, "cukiln.lock": lock})
    assert "toolchain" not in service.steps(locked)
    assert locked["toolchain"] == solved["toolchain"]

    changed = {"cukiln.toml": RECIPE.replace("nlohmann_json", "fmt"), "cukiln.lock": lock}
    assert service.refusal(FILES | changed)["code"] == "stale-lock"


def test_an_unknown_package_refuses_the_build(service):
    build = service.submit(FILES, wait=600, recipe={"packages": ["no-such-package-anywhere"]})
    assert (build["status"], build["refused"]) == ("failed", True)
    assert "no-such-package-anywhere" in build["problems"][0]["message"]
