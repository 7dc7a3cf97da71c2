import io
import tarfile

from support.forge import sha256
from support.service import kernel


def packed(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(f"project-1.0/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def pinned(forge, content, name="file", **more):
    return {"url": forge.file(content, name), "sha256": sha256(content), **more}


def test_downloads_are_in_place_before_a_generator_runs_and_are_fetched_once(fetcher, forge):
    script = b"#!/bin/sh\nls third/lib downloads > seen\n"
    downloads = {
        "lib": pinned(forge, packed({"lib.h": "#define V 3\n"}), path="third/lib", unpack=True),
        "tool": pinned(forge, script, "list.sh", executable=True),
    }
    look = {"run": ["downloads/list.sh"], "inputs": ["**"], "outputs": "seen", "artifacts": "seen"}
    recipe = {"downloads": downloads, "generate": {"look": look}}
    files = {"k.cu": '#include "third/lib/lib.h"\n' + kernel("*out = V;"), "third/lib/old.h": ""}
    first = fetcher.build(files, recipe=recipe)
    assert fetcher.read(first, "default/seen") == b"downloads:\nlist.sh\n\nthird/lib:\nlib.h\n"
    assert fetcher.build(files, recipe=recipe)["compiles"]["reused"] == 1
    assert [len(forge.requests_for(each["url"])) for each in downloads.values()] == [1, 1]


def test_a_recipe_names_the_source_to_build_when_the_request_names_none(fetcher, forge):
    recipe = {"source": pinned(forge, packed({"theirs.cu": kernel()}))}
    (path,) = fetcher.hashes(fetcher.build(recipe=recipe))
    assert "theirs" in path
    assert fetcher.post({"mine.cu": kernel()}, recipe=recipe, dry_run=True).json()["compiles"][
        "total"
    ]


def test_a_wrong_hash_gives_both_hashes_and_a_lost_file_its_status(forge, refused_late):
    download = pinned(forge, b"changed") | {"sha256": sha256(b"as pinned")}
    error = refused_late({"k.cu": ""}, recipe={"downloads": {"lib": download}})
    assert error["code"] == "wrong-hash" and "download:lib" in error["message"]
    assert sha256(b"changed") in error["message"] and sha256(b"as pinned") in error["message"]
    download["url"] += ".lost"
    assert (
        "HTTP 404" in refused_late({"k.cu": ""}, recipe={"downloads": {"a": download}})["message"]
    )


def test_a_download_needs_a_hash_and_a_place_of_its_own_inside_the_sources(fetcher, forge):
    good = pinned(forge, b"content")
    for downloads in (
        {"a": {"url": good["url"]}},
        {"a": good | {"sha256": "abc"}},
        {"a": good | {"path": "../out"}},
        {"a": good, "b": good},
    ):
        assert (
            fetcher.refusal({"k.cu": ""}, recipe={"downloads": downloads})["code"] == "bad-recipe"
        )


def test_what_cmake_would_fetch_is_named_with_the_recipe_that_replaces_it(fetcher, forge):
    archive = pinned(forge, packed({"CMakeLists.txt": "add_library(w w.c)\n", "w.c": "int w;\n"}))
    public = "https://dependency.invalid/w.tar.gz"
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p C)\ninclude(FetchContent)\n"
        f"FetchContent_Declare(Words URL {public} URL_HASH SHA256={archive['sha256']})\n"
        "FetchContent_MakeAvailable(Words)\n"
    )
    failed = fetcher.submit({"CMakeLists.txt": lists}, wait=800, archs=[])
    (error,) = failed["problems"]
    assert (error["code"], public in error["remedy"]) == ("needs-network", True)
    assert "Retry" not in fetcher.log(failed)
    recipe = error["remedy"].partition("\n")[2].replace(public, archive["url"])
    build = fetcher.build({"CMakeLists.txt": lists, "cukiln.toml": recipe}, archs=[])
    assert [path.rpartition("/")[2] for path in fetcher.hashes(build)] == ["libw.a"]
