import io
import os
import signal
import subprocess
import tarfile
import time
import uuid
from pathlib import Path
from threading import Thread

import pytest
from cli.commandline import Shell
from support.service import eventually, kernel, running_service
from worker.sandbox.mirror import Mirror
from workstation.terminals import in_a_terminal

from cukiln.core.actions.remains import Left
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry
from cukiln.store.blobs import BlobStore
from cukiln_worker.workstation.layout import checked_tree, lay_over

system = pytest.mark.system
PROMPT = r"cukiln:/src\$ "
MAKEFILE = """
all: good.o
\techo details > why.log; echo scratch > /tmp/note; mkdir empty; ln -s why.log link; rm gone.txt
\tprintf 'echo ran' > tool; chmod 750 tool; head -c 3000000 /dev/zero > large
\tfalse
good.o: good.cu
\tnvcc -arch=sm_80 -c good.cu -o good.o
"""


def failing(service, files, **request):
    build = service.submit(files, wait=800, **request)
    assert build["status"] == "failed", build["problems"]
    return build["id"]


def make_project():
    return {"Makefile": MAKEFILE, "good.cu": kernel(), "gone.txt": "x"}


def inside(user, build, script, *options, **how):
    return user.run("shell", build, *options, "--", "sh", "-c", script, **how)


@pytest.fixture(scope="module")
def failed(service):
    return failing(service, make_project())


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=system)])
def under_each_executor(request, user):
    user.env["CUKILN_EXECUTOR"] = request.param
    if request.param == "docker":
        user.env["DOCKER_HOST"] = request.getfixturevalue("docker_host")
    return user


def test_a_terminal_has_ctrl_c_resizing_and_exit(under_each_executor, failed):
    with in_a_terminal(under_each_executor, "shell", failed, rows=30, columns=100) as terminal:
        assert "(failed with status 2), in /src:\r\n  $ make" in terminal.expect(PROMPT)
        terminal.type("cat why.log; stty size\r")
        terminal.expect(rf"(?s)details\r\n30 100\r\n.*{PROMPT}")

        terminal.type("sh -c 'echo started$((1 + 1)); exec sleep 600'\r")
        terminal.expect("started2")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        terminal.type("echo status $?\r")
        terminal.expect("status 130")

        watching = "trap 'stty size; exit' WINCH; echo armed$((1 + 1)); while sleep 0.1; do :; done"
        terminal.type(f"({watching})\r")
        terminal.expect("armed2")
        terminal.resize(41, 133)
        terminal.expect(rf"(?s)41 133\r\n.*{PROMPT}")

        terminal.type("history | head -n 1; exit 5\r")
        terminal.expect(r"1  make")
        assert terminal.process.wait(120) == 5
        assert terminal.settings == terminal.first_settings
    assert list(Path(under_each_executor.env["CUKILN_HOME"], "work").iterdir()) == []


def test_a_failed_drivers_files_are_as_it_left_them(under_each_executor, failed):
    script = (
        "cat link /tmp/note; ./tool; stat -c %a tool; ls -d empty; test -e gone.txt || echo gone; "
        "make -q good.o && echo current; echo to-stderr > /dev/stderr; exit 9"
    )
    ran = inside(under_each_executor, failed, script, status=9)
    assert ran.stdout.split() == ["details", "scratch", "ran", "750", "empty", "gone", "current"]
    assert ran.stderr.endswith("to-stderr\n")


@system
def test_a_command_has_pipes_and_ends_at_a_signal(under_each_executor, failed):
    user, text = under_each_executor, "line\n" * 200_000
    copying = user.start("shell", failed, "--", "cat", stdin=subprocess.PIPE)
    assert copying.communicate(text)[0] == text
    assert (
        "no-such-program" in user.run("shell", failed, "--", "no-such-program", status=127).stderr
    )

    closed = user.start("shell", failed, "--", "cat", preexec_fn=lambda: os.closerange(0, 2))
    assert closed.communicate(timeout=120)[0] == ""
    assert closed.returncode == 0

    with user.start("shell", failed, "--", "yes") as endless:
        endless.stdout.readline()
        endless.stdout.close()
        assert endless.wait(120) == 128 + signal.SIGPIPE
    with user.start("shell", failed, "--", "sh", "-c", "echo up; sleep 600") as sleeping:
        assert sleeping.stdout.readline() == "up\n"
        sleeping.terminate()
        assert sleeping.wait(120) == 128 + signal.SIGTERM
    assert list(Path(user.env["CUKILN_HOME"], "work").iterdir()) == []


@system
def test_it_runs_here_and_nothing_done_there_lasts(service, user, failed):
    builds, text = len(list(service.items("/builds"))), kernel()
    changing = f"echo x > why.log; echo '{text}' > good.cu; nvcc -arch=sm_80 -c good.cu -o new.o"
    inside(user, failed, f"{changing}; ! touch /opt/toolchain/x")
    assert (
        inside(user, failed, "cat why.log; make -B good.o >&2; ls *.o").stdout
        == "details\ngood.o\n"
    )
    assert inside(user, failed, "ls", "--fresh").stdout.split() == [
        "Makefile",
        "gone.txt",
        "good.cu",
    ]
    assert len(list(service.items("/builds"))) == builds
    rules = "all:\n\tnvcc -arch=sm_80 -c good.cu -o new.o\n"
    assert service.build({"Makefile": rules, "good.cu": f"{text}\n"})["compiles"]["reused"] == 0


@system
def test_a_failed_compile_has_its_own_command_and_inputs_among_the_drivers_files(service, user):
    rules = (
        "all:\n\t-nvcc -arch=sm_80 -c probe.cu\n\techo '#error made' > made.h; echo why > why.log\n"
        "\tcd sub; WORD=own nvcc -arch=sm_80 -I.. -c bad.cu || (rm ../made.h; false)\n"
    )
    sources = {"probe.cu": "not code", "sub/bad.cu": '#include "made.h"\n' + kernel()}
    build = failing(service, {"Makefile": rules, **sources})
    ran = inside(user, build, "pwd; cat ../why.log; nvcc -I.. -c bad.cu", status=1)
    assert ran.stdout == "/src/sub\nwhy\n"
    assert "$ nvcc -arch=sm_80 -I.. -c bad.cu" in ran.stderr
    assert "#error made" in ran.stderr
    assert inside(user, build, "test -e made.h", "--step", "default/make", status=1)
    assert (
        "Did you mean default/make?"
        in user.run("shell", build, "--step", "default/mak", status=2).stderr
    )


@system
def test_a_steps_own_command_gives_the_builds_bytes_there(service, user):
    recipe = '[kernels.k]\nsources = ["k.cu"]\noutputs = ["cubin", "archive"]\n'
    build = service.build({"k.cu": kernel(), "cukiln.toml": recipe})
    for path, digest in service.hashes(build).items():
        command = service.steps(build)[path]["command"]
        script = f'"$@" && sha256sum /out/*{Path(path).suffix}'
        ran = user.run(
            "shell",
            build["id"],
            "--step",
            path,
            "--fresh",
            "--",
            "sh",
            "-c",
            script,
            "sh",
            *command,
        )
        assert ran.stdout.split()[0] == digest


@system
def test_a_program_runs_with_its_own_library_among_the_artifacts(service, user):
    rules = (
        "app: libk.so\n\tgcc main.c -L. -lk -Wl,-rpath,'$$ORIGIN' -o app\n"
        "libk.so:\n\tgcc -shared -fPIC -Wl,-soname,libk.so.1 k.c -o libk.so.1; ln -s libk.so.1 $@\n"
    )
    sources = {"k.c": "int k(void) { return 42; }", "main.c": "int k(); int main() { return k(); }"}
    build = service.build({"Makefile": rules, **sources})["id"]
    script = (
        "rm -f libk.so* app; readlink /out/artifacts/default/libk.so; /out/artifacts/default/app"
    )
    assert inside(user, build, script, "--artifacts", status=42).stdout == "libk.so.1\n"
    assert "only its artifacts and generated sources" in inside(user, build, "true").stderr
    refused = user.run("shell", build, "--gpu", status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "No GPU is visible" in refused.stderr


@system
def test_a_failed_test_keeps_what_it_wrote(service, user):
    recipe = (
        '[kernels.k]\nsources = ["k.cu"]\n[tests.t]\nrun = ["sh", "-c", "echo 7 > dump; false"]\n'
    )
    build = failing(service, {"k.cu": kernel(), "cukiln.toml": recipe})
    assert inside(user, build, "cat dump; echo $CUKILN_VARIANT").stdout == "7\ndefault\n"


@system
def test_a_farm_supplies_the_toolchain_and_keeps_files_within_its_limits(tmp_path):
    limits = {"remains_mb": 1, "remains_days": 2 / 86400, "gc_grace_seconds": 0}
    with (
        running_service(tmp_path / "farm", keep_packages=True, **limits) as farm,
        Mirror() as empty,
    ):
        Thread(target=empty.serve_forever, args=(0.01,), daemon=True).start()
        old, pinned = (failing(farm, make_project() | {"id": uuid.uuid4().hex}) for _ in range(2))
        farm.http.put(f"/builds/{pinned}/pin").raise_for_status()
        packages = [
            p["sha256"] for p in farm.http.get(f"/builds/{old}/sandbox").json()["lock"]["packages"]
        ]
        eventually(lambda: not BlobStore(farm.home / "blobs").missing(packages))
        viewer = farm.http.post("/tokens", json={"name": "v", "role": "viewer"}).json()["secret"]
        own = {"HOME": tmp_path / "home", "CACHE": tmp_path / "cache", "TOKEN": viewer}
        own |= {"CONDA_MIRROR": empty.url}
        user = Shell(tmp_path, farm.env | {f"CUKILN_{name}": str(v) for name, v in own.items()})

        ran = inside(user, old, "cat why.log; test ! -e large && make -B good.o >&2")
        empty.shutdown()
        assert ran.stdout == "details\n"
        assert "Installing" in ran.stderr
        assert "limit of 1.0 MiB (CUKILN_REMAINS_MB), 1 file could not be kept" in ran.stderr

        time.sleep(2)
        assert eventually(lambda: farm.http.post("/store/gc").json()["removed_blobs"])
        ran = inside(user, old, "test ! -e why.log && test -e gone.txt")
        assert "left are gone" in ran.stderr
        assert inside(user, pinned, "cat why.log").stdout == "details\n"


@system
def test_the_files_of_a_service_in_the_same_home_are_not_copied(service, user, failed):
    ran = inside(user, failed, "cat why.log", env={"CUKILN_HOME": str(service.home)})
    assert ran.stdout == "details\n"
    assert list(service.home.glob("served/??/*")) == []


@system
def test_a_matrix_leads_to_its_failed_build_in_each_store(collectable, tmp_path):
    source = "#if __CUDACC_VER_MAJOR__ == 12\n#error too old\n#endif\n" + kernel()
    files = {"Makefile": "all:\n\techo why > why.log; nvcc -arch=sm_80 -c k.cu\n", "k.cu": source}
    with running_service(**collectable) as own:
        matrix = failing(own, files, toolchain="cuda-13.0,cuda-12.9")
        user = Shell(tmp_path, own.env | {"CUKILN_HOME": str(tmp_path / "user")})
        shown = inside(user, matrix, "cat why.log; nvcc --version").stdout
    assert shown.startswith("why\n")
    assert "release 12.9" in shown


def test_only_the_sandboxs_own_files_are_sent(service, failed):
    other = service.submit({"other.cu": kernel("bad")}, wait=800)["id"]
    foreign = service.http.get(f"/builds/{other}/sandbox").json()["sources"]["other.cu"][1]
    assert (
        service.http.post(f"/builds/{failed}/sandbox/pack", json={"digests": [foreign]}).status_code
        == 404
    )
    sent = service.http.post(f"/builds/{other}/sandbox/pack", json={"digests": [foreign]})
    with tarfile.open(fileobj=io.BytesIO(sent.content)) as pack:
        assert pack.getnames() == [foreign]


def test_no_described_file_lands_outside_the_workspace(tmp_path):
    blobs, root, outside = BlobStore(tmp_path / "blobs"), tmp_path / "work", tmp_path / "outside"
    (root / "src").mkdir(parents=True)
    outside.mkdir(mode=0o700)
    (outside / "kept").write_text("mine")
    (root / "src/old").symlink_to(outside)
    file, link = Entry("file", *blobs.put(b"theirs")), Entry("link", str(outside))
    written = {
        "/src/new": link,
        "/src/new/kept": file,
        "/src/l": link,
        "/etc/x": file,
        "/src": link,
    }
    lay_over(root, ["/src/old/kept"], {p: Left(e, 0o777, 1) for p, e in written.items()}, blobs)
    assert [(p.name, p.read_text()) for p in outside.iterdir()] == [("kept", "mine")]
    assert outside.stat().st_mode & 0o777 == 0o700
    assert [p.name for p in root.iterdir()] == ["src"]
    assert list(checked_tree({"a": link, "a/kept": file})) == ["a"]
    with pytest.raises(RefusedError):
        lay_over(root, [], {"/src/../../outside/kept": Left(file, 0o644, 0)}, blobs)
