"""A recipe's `[paths]` reach its compiles, and hide no edit from the caches."""

from support.service import kernel

RECIPE = """
[paths]
"/workspace" = "/src"

[kernels.k]
sources = ["k.cu"]
outputs = ["ptx"]
"""


def test_an_edit_behind_a_mapped_path_is_compiled(service):
    source = '#include "/workspace/answer.h"\n' + kernel("*(int*)out = ANSWER;")
    for answer in (41, 42):
        files = {"k.cu": source, "answer.h": f"#define ANSWER {answer}\n", "cukiln.toml": RECIPE}
        build = service.build(files)
        (path,) = service.hashes(build)
        assert f", {answer};" in service.read(build, path).decode()


def test_a_bad_map_is_refused_at_once(service):
    files = {"k.cu": kernel(), "cukiln.toml": RECIPE.replace("/workspace", "/tmp/x")}
    assert "the sandbox reserves /tmp" in service.refusal(files)["detail"]
