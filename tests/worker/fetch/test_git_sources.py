import json
import shutil
import subprocess
import sys

from support.forge import lfs_pointer
from support.service import kernel

KERNEL = kernel()
LFS_HEADERS = "*.h filter=lfs diff=lfs merge=lfs -text\n"


def digest_of(service, files):
    return service.post(files, dry_run=True).json()["source"]["digest"]


def test_a_branch_a_tag_and_a_commit_each_build_their_own_files(fetcher, forge):
    repository = forge.repository({"k.cu": KERNEL})
    repository.git("tag", "--annotate", "--message=First", "v1")
    repository.git("checkout", "-b", "topic/x")
    topic = repository.commit({"notes": "topic"})
    repository.git("checkout", "main")
    middle = repository.commit({"notes": "middle"})
    head = repository.commit({"notes": "head"})
    for ref, commit, more in [
        (None, head, {"notes": "head"}),
        ("v1", repository.head, {}),
        ("topic/x", topic, {"notes": "topic"}),
        (middle, middle, {"notes": "middle"}),
        (middle[:9], middle, {"notes": "middle"}),
    ]:
        source = fetcher.build(source=repository.source(ref))["source"]
        assert (source["url"], source["ref"], source["commit"]) == (repository.url, ref, commit)
        assert source["digest"] == digest_of(fetcher, {"k.cu": KERNEL} | more)


def test_a_branch_is_looked_up_each_time_and_a_known_commit_needs_no_server(fetcher, forge):
    repository = forge.repository({"k.cu": KERNEL})
    assert fetcher.build(source=repository.source("main"))["source"]["commit"] == repository.head
    moved = repository.commit({"notes": ""})
    assert fetcher.build(source=repository.source("main"))["source"]["commit"] == moved
    shutil.rmtree(repository.folder)
    again = fetcher.build(source=repository.source("main", commit=repository.head))
    assert (again["source"]["commit"], again["compiles"]["reused"]) == (repository.head, 1)


def test_nested_submodules_and_lfs_files_are_part_of_the_sources(fetcher, forge):
    header = b"#define VALUE 7\n"
    inner_files = {".gitattributes": LFS_HEADERS, "sample.txt": lfs_pointer(b"only a sample")}
    inner = forge.repository(inner_files | {"value.h": forge.in_lfs(header)})
    middle = forge.repository({"all.h": '#include "inner/value.h"\n'})
    pinned = middle.add_submodule("inner", f"../{inner.name}", inner.head)
    middle.commit({"all.h": "#error not the pinned commit\n"})
    outer = forge.repository({"k.cu": '#include "third/all.h"\n' + kernel("*out = VALUE;")})
    outer.add_submodule("third", middle.url, pinned)
    build = fetcher.build(source=outer.source())
    assert "hidden" not in fetcher.log(build)
    asked = len(forge.requests_for(inner.url))
    assert fetcher.build(source=outer.source())["compiles"]["reused"] == 1
    assert len(forge.requests_for(inner.url)) == asked


def test_a_local_repository_gives_the_files_that_git_lfs_stored(fetcher, forge):
    repository = forge.repository({".gitattributes": LFS_HEADERS}, under="local")
    repository.git("lfs", "install", "--local")
    files = {"k.cu": KERNEL, "value.h": "#define VALUE 8\n"}
    repository.commit(files)
    assert repository.git("show", "HEAD:value.h").startswith("version ")
    build = fetcher.build(source={"git": {"url": f"file://{repository.folder}"}})
    assert build["source"]["digest"] == digest_of(fetcher, files | {".gitattributes": LFS_HEADERS})


def test_git_describe_works_and_other_branches_do_not_change_the_sources(fetcher, forge):
    recipe = """
        git.describe = true
        [generate.version]
        run = ["sh", "-c", "(git describe --dirty; git rev-list --count HEAD) > version"]
        inputs = ["**"]
        outputs = ["version"]
        artifacts = ["version"]
    """
    lfs = {".gitattributes": LFS_HEADERS, "include/a.h": forge.in_lfs(b"// a\n")}
    repository = forge.repository({"k.cu": KERNEL, "cukiln.toml": recipe} | lfs)
    repository.git("tag", "--annotate", "--message=First", "v1.2")
    repository.commit({"notes": ""})
    expected = f"{repository.git('describe')}\n2\n"
    first = fetcher.build(source=repository.source("main"))
    assert fetcher.read(first, "default/version").decode() == expected

    repository.git("checkout", "-b", "later")
    repository.commit({"notes": "later"})
    repository.git("tag", "v2")
    repository.git("gc", "--aggressive")
    shutil.rmtree(fetcher.home / "fetched")
    assert fetcher.build(source=repository.source("main"))["source"] == first["source"]


def test_a_link_that_leaves_the_repository_is_left_out_with_a_warning(fetcher, forge):
    repository = forge.repository({"k.cu": KERNEL})
    (repository.folder / "data").symlink_to("../elsewhere")
    repository.git("add", "data")
    repository.commit({})
    build = fetcher.build(source=repository.source())
    assert [problem["code"] for problem in build["problems"]] == ["unsafe-link"]
    assert build["source"]["digest"] == digest_of(fetcher, {"k.cu": KERNEL})


def test_a_bad_ref_commit_repository_or_lfs_object_is_named(forge, refused_late):
    repository = forge.repository({".gitattributes": LFS_HEADERS, "a.h": lfs_pointer(b"lost")})
    error = refused_late(source=repository.source("mian"))
    assert (error["code"], error["remedy"]) == ("unknown-ref", "Did you mean main?")
    assert refused_late(source=repository.source("--depth=1"))["code"] == "unknown-ref"
    assert f"no commit {'1' * 40}" in refused_late(source=repository.source("1" * 40))["message"]
    assert "HTTP 404" in refused_late(source={"git": {"url": f"{repository.url}x"}})["message"]
    assert "a.h is kept in Git LFS" in refused_late(source=repository.source())["message"]


def test_a_fault_in_the_fetched_recipe_is_the_problem_that_an_upload_gets(fetcher, forge):
    files = {"k.cu": KERNEL, "cukiln.toml": "arch = 80"}
    repository = forge.repository(files)
    build, at_once = fetcher.submit(source=repository.source(), wait=800), fetcher.refusal(files)
    assert build["refused"] and build["source"]["commit"] == repository.head
    problems = [(each["code"], each["message"], each["remedy"]) for each in build["problems"]]
    assert problems == [(at_once["code"], at_once["cause"], at_once["remedy"])]


def test_what_needs_no_sources_is_refused_at_once(fetcher, forge):
    source = {"git": {"url": f"{forge.url}/public/never-asked"}}
    assert "sm_70" in fetcher.refusal(source=source, archs=["70"])["cause"]
    assert fetcher.refusal(source=source, recipe="fmha-v3")["code"] == "unknown-recipe"
    assert "STORE_P" in fetcher.refusal(source=source, recipe="fmha-v2", flags=["STOREP"])["remedy"]
    dry = fetcher.post(source=source, dry_run=True).json()
    assert (dry["archs"], dry["source"]["digest"]) == (["sm_80"], None)
    assert not forge.requests_for(source["git"]["url"])


def test_the_command_line_builds_a_url_and_shows_its_commit(fetcher, forge, tmp_path):
    repository = forge.repository({"k.cu": KERNEL})

    def build(*words):
        command = [sys.executable, "-m", "cukiln", "build", repository.url, "--arch=80", *words]
        command.append("--toolchain=cuda-13.0")
        return subprocess.run(
            command, env=fetcher.env, cwd=tmp_path, capture_output=True, text=True
        )

    built = build("--ref=main")
    assert built.returncode == 0 and repository.head[:12] in built.stdout + built.stderr
    assert len(list(tmp_path.rglob("k*.cubin"))) == 1
    refused = build("--ref=nothing", "--json")
    assert refused.returncode == 2 and json.loads(refused.stdout)["refused"]


def test_a_makefile_from_git_sees_its_version(fetcher, forge):
    files = {
        "Makefile": "version:\n\tgit describe --tags --dirty > $@\n",
        "cukiln.toml": 'git.describe = true\nmake.artifacts = ["version"]\n',
    }
    repository = forge.repository(files)
    repository.git("tag", "v3")
    build = fetcher.build(source=repository.source(), archs=[])
    assert fetcher.read(build, "default/version") == b"v3\n"
