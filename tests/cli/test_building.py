import io
import os
import pty
import re
import shutil
import signal
from contextlib import suppress

import pytest
import typer
from cli.commandline import BUILD, SLOW_RECIPE
from support.service import kernel

from cukiln.cli.following import follow


def test_a_folder_builds_to_a_subfolder_for_each_variant_and_can_be_looked_up_again(shell):
    shell.write({"my kernels/é k.cu": kernel("#ifdef TWO\n*out = 2;\n#endif")})
    build = shell.json(*BUILD, "my kernels", "--flag", "TWO=on,off")
    assert build["compiles"] == {"total": 2, "done": 2, "reused": 0}
    assert shell.files("cukiln-out/two") == shell.files("cukiln-out/default") == ["é k.cubin"]
    assert build["id"] in shell.run("list").stdout
    shown = shell.run("show", build["id"][:8]).stdout
    assert "nvcc" in shown and "-DTWO" in shown
    assert "ptxas info" in shell.run("logs", build["id"]).stdout
    assert "2 artifacts" in shell.run("get", build["id"], "--out", "again").stdout
    assert shell.files("again") == shell.files()


def test_a_compile_error_shows_once_with_the_users_path_and_cannot_drive_the_terminal(shell):
    shell.write({"p/src/bad.cu": '#include "h.cuh"\n', "p/src/h.cuh": "#error [red]oops\x1b[2J\n"})
    failed = shell.run(*BUILD, "p", "--arch", "90", status=1)
    assert "p/src/bad.cu failed for sm_80, sm_90" in failed.stderr
    assert failed.stderr.count("\np/src/h.cuh:1:2: error: #error [red]oops") == 1
    assert "\x1b" not in failed.stderr + failed.stdout


def test_a_refusal_exits_2_with_a_problem_document(shell):
    shell.write({"k.cu": kernel()})
    for arguments, code in [
        (("--arch", "81"), "unknown-arch"),
        (("--recipe", "atention"), "unknown-recipe"),
        (("nowhere",), "no-source"),
        (("--out", "k.cu/out"), "output-not-writable"),
    ]:
        problem = shell.json(*BUILD, *arguments, status=2)
        assert (problem["code"], bool(problem["remedy"])) == (code, True)
    assert (
        shell.json(*BUILD, "--arch", "native", env={"PATH": ""}, status=2)["code"] == "native-arch"
    )


def test_a_refusal_that_shows_only_after_a_generator_also_exits_2(shell):
    shell.write({"cukiln.toml": SLOW_RECIPE.replace("sleep 600", "mkdir made; touch made/a.txt")})
    assert shell.json(*BUILD, status=2)["refused"]


def test_a_dry_run_takes_a_bundled_sample_or_a_recipe_file_as_windows_saves_it(shell):
    sample = shell.json("build", "--recipe", "attention", "--arch", "8.0;9.0a", "--dry-run")
    assert sample["archs"] == ["sm_80", "sm_90a"]
    shell.write({"p/k.cu": kernel()})
    recipe = 'archs = [86]\r\n[kernels.k]\r\nsources = ["k.cu"]\r\n'
    (shell.folder / "other.toml").write_text(recipe, encoding="utf-16")
    assert "sm_86" in shell.run("build", "p", "--recipe", "other.toml", "--dry-run").stdout
    assert shell.files() == []


def test_one_file_builds_alone_with_what_it_includes(shell):
    shell.write(
        {
            "k/k[1].cu": '#include "../common/a.cuh"\n' + kernel("*out = B;"),
            "common/a.cuh": '#include "part.cu"\n',
            "common/part.cu": "#define B 3\n",
            "k/broken.cu": "nonsense",
        }
    )
    shell.run(*BUILD, "k/k[1].cu")
    assert shell.files() == ["k[1].cubin"]


def test_init_writes_a_recipe_that_resolves_and_never_overwrites_one(shell):
    shell.write({"p/src/k.cu": kernel(), "p/WORKSPACE/notes.txt": ""})
    shell.run("init", "p", "--arch", "8.6")
    assert "[kernels.main]" in (shell.folder / "p/cukiln.toml").read_text()
    shell.run("init", "p", status=2)
    for kind in ("gztar", "zip"):
        archive = shutil.make_archive(shell.folder / "packed", kind, shell.folder, "p")
        assert shell.json("build", archive, "--dry-run")["archs"] == ["sm_86"]


@pytest.mark.parametrize(
    ("file", "system"), [("Makefile", "make"), ("CMakeLists.txt", "cmake"), ("WORKSPACE", "bazel")]
)
def test_init_keeps_a_projects_own_build(shell, file, system):
    shell.write({"k.cu": kernel(), file: "\n"})
    assert f"own {system} build" in shell.run("init").stdout
    resolved = shell.json("build", "--dry-run")
    assert (resolved["build_system"], resolved["archs"]) == (system, [])

    recipe = shell.folder / "cukiln.toml"
    uncommented = re.sub(r"(?m)^# (?=\[|(?!packages)\w+ =)", "", recipe.read_text())
    recipe.write_text(uncommented)
    assert shell.json("build", "--dry-run", "--flag", "FAST_PATH")["archs"] == ["sm_80", "sm_90"]


def test_one_file_of_a_project_says_that_the_recipe_is_not_read(shell):
    shell.write({"p/src/k.cu": kernel(), "p/cukiln.toml": '[kernels.k]\nsources = "src/*.cu"'})
    warned = shell.run(*BUILD, "p/src/k.cu", "--dry-run").stderr
    assert "`cukiln build p --only src/k.cu`" in warned
    assert "build .. --only src/k.cu" in shell.run(*BUILD, "k.cu", "--dry-run", cwd="p/src").stderr
    assert not shell.run(*BUILD, "p", "--only", "src/k.cu", "--dry-run").stderr


def test_with_no_recipe_the_include_folder_is_searched(shell):
    shell.write(
        {"src/k.cu": '#include "a.h"\n' + kernel("*out = A;"), "include/a.h": "#define A 1"}
    )
    shell.run(*BUILD)
    assert shell.files() == ["k.cubin"]


def test_ctrl_c_detaches_and_the_build_can_be_cancelled_and_watched(shell, client):
    shell.write({"cukiln.toml": SLOW_RECIPE.format(marker=shell.folder)})
    # Under `make test &` this process ignores SIGINT, and the command would inherit that.
    with shell.start(
        *BUILD, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as cli:
        build_id = cli.stderr.readline().split()[1]
        try:
            cli.send_signal(signal.SIGINT)
            assert f"cukiln watch {build_id}" in cli.communicate(timeout=60)[1]
            assert cli.returncode == 130
            assert not client.build(build_id).is_final
        finally:
            shell.run("cancel", build_id)
    assert shell.json("watch", build_id, status=1)["status"] == "cancelled"


def test_on_a_terminal_progress_is_a_bar_and_stdout_stays_clean(shell):
    recipe = SLOW_RECIPE.replace("sleep 600", "sleep 1; mkdir made; touch made/k.cu")
    shell.write({"cukiln.toml": recipe.format(marker=shell.folder)})
    ours, theirs = pty.openpty()
    drawn = b""
    with shell.start(*BUILD, "--json", stderr=theirs, env={"TERM": "xterm"}) as cli:
        os.close(theirs)
        with suppress(OSError):  # How a terminal says that the other side has closed.
            while chunk := os.read(ours, 4096):
                drawn += chunk
        os.close(ours)
        assert cli.stdout.read().startswith("{")
    assert cli.returncode == 0
    assert b"\x1b[?25l" in drawn and b"\x1b[?25h" in drawn


def test_an_unchanged_build_loads_no_library_that_it_does_not_need(shell):
    shell.write({"k.cu": kernel(), ".gitignore": "*.o\n"})
    shell.run(*BUILD)
    imports = shell.run(*BUILD, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "cukiln.client" in loaded
    assert not loaded & {"rich", "httpx", "pathspec", "tarfile", "sqlalchemy", "pydantic"}


def test_a_toolchain_can_be_installed_ahead_of_time(shell):
    assert "cuda-13.0 is installed" in shell.run("toolchain", "install", "cuda-13.0").stdout


def test_a_ctrl_c_that_python_drops_in_a_finaliser_still_detaches(shell, client, monkeypatch):
    class Response(io.IOBase):
        def close(self):
            signal.raise_signal(signal.SIGINT)

    def interrupted_poll(*arguments, **options):
        monkeypatch.undo()
        Response()
        return client.build(*arguments, **options)

    recipe = SLOW_RECIPE.replace("sleep 600", "sleep 20")
    shell.write({"cukiln.toml": recipe.format(marker=shell.folder)})
    build = client.build(shell.run(*BUILD, "--detach").stdout.strip())
    monkeypatch.setattr(client, "build", interrupted_poll)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(typer.Exit) as ended:
            follow(client, build, None, as_json=False)
    finally:
        signal.signal(signal.SIGINT, before)
        client.cancel(build.id)
    assert ended.value.exit_code == 130
