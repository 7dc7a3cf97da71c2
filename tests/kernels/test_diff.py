from kernels.workshop import SPILLING, recipe

from cukiln.binaries.sass import normalised


def test_a_diff_says_what_a_flag_cost(shell, matrix):
    sides = (f"{matrix['id']}:default", f"{matrix['id']}:heavy")
    diff = shell.json("diff", *sides, "--sass")
    assert diff["request"] == [{"what": "flags.HEAVY", "before": False, "after": True}]
    assert [(c["change"], c["after"]["name"], c["after"]["arch"]) for c in diff["kernels"]] == [
        ("changed", "sometimes(float*)", "sm_90"),
        ("added", "extra(float*)", "sm_80"),
        ("added", "extra(float*)", "sm_90"),
    ]
    changed = diff["kernels"][0]
    assert changed["deltas"]["spill_stores"] == changed["after"]["spill_stores"] > 0
    assert changed["code"]["opcodes"]["LDG"] == 48 - 4
    assert "\n+STL" in changed["code"]["text"]
    text = shell.run("diff", *reversed(sides), "--exit-code", status=1).stdout
    assert "1 kernel changed, 0 added, 2 removed, 3 the same" in text


def test_a_kernel_that_only_moved_to_another_file_has_not_changed(service, shell, matrix):
    moved = service.build({"moved.cu": SPILLING}, recipe=recipe(), archs=["80", "90"])
    diff = shell.json("diff", matrix["id"], moved["id"])
    assert (diff["kernels"], diff["unchanged"]) == ([], 4)
    assert [(each["path"], each["change"]) for each in diff["sources"]] == [
        ("k.cu", "removed"),
        ("moved.cu", "added"),
    ]
    assert diff["before"]["unpaired_variants"] == ["heavy"]


def test_spills_that_nobody_measured_are_unknown_until_they_are(service, shell):
    quiet = {"recipe": recipe(nvcc=[]), "archs": ["90"], "flags": {"HEAVY": [True, False]}}
    build = service.build({"k.cu": SPILLING}, **quiet)
    sides = (f"{build['id']}:default", f"{build['id']}:heavy")
    said = shell.run("diff", *sides)
    assert "spills unknown" in said.stdout and " ? " in said.stdout
    assert "2 kernels are not known" in said.stderr and "--measure-spills" in said.stderr
    diff = shell.json("diff", *sides, "--measure-spills")
    assert diff["spills_unknown"] == 0 and diff["deltas"]["spill_stores"] > 0


def test_what_a_failed_build_lacks_has_neither_come_nor_gone(service, shell, matrix):
    failed = service.submit({"k.cu": "broken"}, wait=800, recipe=recipe(), archs=["80", "90"])
    for sides in ((matrix["id"], failed["id"]), (failed["id"], matrix["id"])):
        diff = shell.json("diff", *sides)
        assert (diff["kernels"], diff["artifacts"], diff["not_compared"]) == ([], [], 4)
    text = shell.run("diff", *sides, "--exit-code", status=1).stdout
    assert "ended before all was built" in text and "0 the same, 4 not compared" in text


def test_an_unknown_variant_is_refused_with_the_nearest(shell, matrix):
    said = shell.run("diff", matrix["id"], f"{matrix['id']}:heav", status=2)
    assert "Did you mean heavy?" in said.stderr


def test_sass_is_compared_without_addresses_labels_or_closing_nops():
    def listing(label, start):
        code = ["NOP ", f"@P0  BRA `({label}) ", "NOP"]
        return "\n".join(
            [f"{label}:", *(f" /*{start}{n}*/ {text};" for n, text in enumerate(code))]
        )

    assert normalised(listing(".L_x_1", "000")) == ["NOP", "@P0 BRA (-1)"]
    assert normalised(listing(".L_x_9", "0a0")) == ["NOP", "@P0 BRA (-1)"]
