import shutil
from pathlib import Path

from support.service import kernel


def test_a_compile_error_is_shown_once_with_its_place_and_finished_units_are_kept(service):
    files = {"good.cu": kernel(), "src/bad.cu": kernel("*out = missing;")}
    recipe = {"kernels": {"k": {"sources": ["**/*.cu"], "outputs": ["cubin", "cubin-archive"]}}}
    build = service.submit(files, wait=300, archs=["80", "86"], recipe=recipe)

    assert (build["status"], build["refused"]) == ("failed", False)
    (problem,) = build["problems"]
    assert "src/bad.cu failed for sm_80, sm_86 in variant default" in problem["message"]
    assert problem["message"].count('src/bad.cu(2): error: identifier "missing"') == 1
    assert set(service.hashes(build)) == {f"default/k/{a}/good.cubin" for a in ("sm_80", "sm_86")}
    assert service.steps(build)["default/k/libk_cubin.a"]["state"] == "skipped"

    again = service.submit(files, wait=300, archs=["80", "86"], recipe=recipe)
    assert again["status"] == "failed"
    assert again["compiles"] == {"total": 4, "done": 2, "reused": 2}


def test_a_flag_that_no_source_mentions_is_named_with_the_macro_that_was_meant(service):
    source = "#ifdef HALF_ACCUMULATION_FOR_FLASH // HALF_ACCUMULATION\n#endif\n" + kernel()
    (warning,) = service.build({"k.cu": source}, flags=["HALF_ACCUMULATION"])["problems"]
    assert (warning["severity"], warning["code"]) == ("warning", "flag-had-no-effect")
    assert "HALF_ACCUMULATION_FOR_FLASH" in warning["remedy"]


def test_a_flag_that_names_a_makefiles_variable_says_how_to_set_that(service):
    makefile = "DEBUG ?= 0\nk.cubin: k.cu\n\tnvcc -arch=sm_80 -cubin -o $@ $<\n"
    build = service.build({"k.cu": kernel(), "Makefile": makefile}, flags=["DEBUG=1"])
    (warning,) = build["problems"]
    assert "only Makefile mentions DEBUG" in warning["message"]
    assert '[flags.DEBUG] with variable = "DEBUG"' in warning["remedy"]


def test_only_the_flag_that_changes_no_artifact_is_warned_of(service):
    source = "#ifdef IDLE\n#endif\n" + kernel("*out = BUSY;")
    (warning,) = service.build({"k.cu": source}, flags=["IDLE=on,off", "BUSY=1,2"])["problems"]
    assert "IDLE" in warning["message"]


def test_a_generator_that_does_not_write_its_output_fails_though_an_old_one_is_there(service):
    recipe = {"generate": {"g": {"run": ["true"], "inputs": ["**"], "outputs": ["made"]}}}
    build = service.submit({"made/old.cu": kernel(), "x": ""}, wait=300, recipe=recipe)
    assert [problem["code"] for problem in build["problems"]] == ["missing-output"]


def test_a_utf16_source_is_told_so(service, tmp_path):
    (tmp_path / "k.cu").write_text(kernel(), encoding="utf-16")
    archive = shutil.make_archive(tmp_path / "a", "tar", tmp_path, "k.cu")
    digest = service.http.post("/sources", content=Path(archive).read_bytes()).json()["digest"]
    (problem,) = service.submit(source={"digest": digest}, wait=300)["problems"]
    assert "UTF-8" in problem["remedy"]
