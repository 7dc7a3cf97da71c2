import tomllib

import jsonschema_rs
import pytest

from cukiln import catalog
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.parsing import parse_recipe
from cukiln.core.recipe.schema import Recipe
from cukiln.core.text import code_page_warnings, decode_text

TEXT = """# café
archs = ["80", 9.0]

[flags.TILE]
default = 64

[kernels.attention]
sources = ["src/*.cu"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_recipe_reads_the_same_however_it_was_saved(encoding, newline):
    recipe = parse_recipe(decode_text(TEXT.replace("\n", newline).encode(encoding)))
    assert recipe == parse_recipe(TEXT)
    assert recipe.archs == ("sm_80", "sm_90")
    assert recipe.flags["TILE"].default == "64"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["é", "°C", "Größe", "µs ±2°", "ÀÉÎ", "€5 “x”", "données/été"])
def test_a_few_accented_letters_in_a_short_recipe_are_read_as_written(word, encoding):
    text = f'description = "{word}"\n'
    assert parse_recipe(decode_text(text.encode(encoding))).description == word


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_stray_byte_that_changes_a_value_gets_a_warning(mark):
    value, stray = 'description = "é"\n'.encode(), b"# \xe9\n"
    (warning,) = code_page_warnings("cukiln.toml", mark + value + stray)
    assert warning.message.endswith('read as windows-1252: description = "Ã©"')
    assert code_page_warnings("cukiln.toml", mark + value) == ()
    assert code_page_warnings("cukiln.toml", mark + stray) == ()


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", "# 畳み込み\u3000核".encode("cp932")])
def test_an_empty_recipe_may_have_a_mark_or_a_comment_in_any_code_page(content):
    assert parse_recipe(decode_text(content)) == Recipe()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("= 64", "= nan", r"line 5.*nan is not a finite number"),
        ("= 64", "= [1, -inf]", r"line 5.*-inf is not a finite number"),
        ("sources", "source", r"line 8.*kernels.attention.source.*Did you mean sources"),
        ("[kernels.", "[kernel.", r"line 7.*Did you mean kernels"),
        ("default", "defualt", r"line 5.*Did you mean default"),
        ('"src/*.cu"', '"../*.cu"', r"line 8.*inside the sources"),
        ("sources =", 'nvcc = ["-arch=sm_90"]\nsources =', r"line 8.*name archs in `archs`"),
        ("= 64", "= ", r"not valid TOML.*line 5"),
        ("sources =", 'nvcc = ["-Xptxas -v"]\nsources =', r"line 8.*several options"),
        ("sources =", 'nvcc = "-DA=\'b c"\nsources =', r"line 8.*No closing quotation"),
        pytest.param("= 64", "= " + "1" * 5000, "not valid TOML", id="endless number"),
        (".attention", ".größe", r"line 7.*in quotes"),
        ('"80", 9.0', "80, 90a", r'line 2.*in quotes: "90a"'),
        ("= 64", "=\u00a064", r"line 5.*no-break space"),
        ("sources =", 'packages = ["nccl"]\nsources =', r"line 8.*above the first \[table\]"),
        ("sources =", 'flags = ["-O3"]\nsources =', r"line 8.*go in `nvcc`"),
        ("archs =", 'sources = ["a.cu"]\narchs =', r"line 2.*under a \[kernels.NAME\]"),
        ("[kernels.attention]", "[kernels]", r"line 8.*Write \[kernels.NAME\]"),
        (".TILE]\ndefault = 64", "]\nTILE = true", r"line 5.*Write \[flags.TILE\]"),
    ],
)
def test_a_bad_key_is_refused_with_its_line(old, new, expected):
    with pytest.raises(RefusedError, match=expected):
        parse_recipe(TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ('"-O3 -lineinfo"', ("-O3", "-lineinfo")),
        ("""'-DNAME="x"'""", ('-DNAME="x"',)),
        ("""'-O3 "-DF(x)=x - 1"'""", ("-O3", "-DF(x)=x - 1")),
        ('["-Xcompiler", "-Wall -Wextra"]', ("-Xcompiler", "-Wall -Wextra")),
        ('["-Xcompiler=-a -b", "-DX=1 - 2", "-Ia b"]', ("-Xcompiler=-a -b", "-DX=1 - 2", "-Ia b")),
    ],
)
def test_options_mean_what_was_written_and_stay_so_when_stored(written, words):
    recipe = parse_recipe(f"{TEXT}nvcc = {written}")
    assert recipe.kernels["attention"].nvcc == words
    assert recipe.model_validate_json(recipe.model_dump_json()) == recipe


def test_a_gpu_named_as_an_arch_is_answered_with_its_arch():
    with pytest.raises(RefusedError, match="Write 90"):
        parse_recipe(TEXT.replace('"80"', '"h100"'))


@pytest.mark.parametrize("name", catalog.recipe_folders())
def test_each_bundled_recipe_is_described_and_pins_its_packages(name):
    folder = catalog.recipe_folder(name)
    recipe = catalog.read_recipe(folder / "cukiln.toml")
    assert recipe.description
    if recipe.packages:
        for lock in catalog.read_lock_file((folder / "cukiln.lock").read_bytes()):
            assert set(lock.extras) >= set(recipe.packages)
            replaced = set(catalog.toolchains()[lock.name].packages) - set(lock.packages)
            may_give_way = {"python", "python_abi", "libpython", "vim", "_openmp_mutex"}
            assert {package.name for package in replaced} <= may_give_way


def test_the_published_schema_admits_what_cukiln_does():
    schema = jsonschema_rs.validator_for(Recipe.model_json_schema())
    for folder in map(catalog.recipe_folder, catalog.recipe_folders()):
        schema.validate(tomllib.loads((folder / "cukiln.toml").read_text()))
    schema.validate({"archs": 80, "kernels": {"k": {"sources": "*.cu", "nvcc": "-O3 -g"}}})
    assert not schema.is_valid({"kernels": {"k": {"sources": []}}})


def test_one_lock_serves_each_choice_of_the_packages_that_it_holds():
    lock = catalog.toolchains()["cuda-13.0"].model_copy(update={"extras": ("a", "b")})
    text = catalog.LockFile(toolchains=[lock]).model_dump_json()
    assert catalog.find_toolchain("cuda-13.0", [], ["a"], text).lock.extras == ("a", "b")
    with pytest.raises(RefusedError, match="toolchain lock"):
        catalog.find_toolchain("cuda-13.0", [], ["a", "c"], text)
