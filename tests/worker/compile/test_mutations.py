"""Pairs of sources that differ in one way, which no shortcut may confuse.

`make mutations` runs all of them on each bundled lock, and writes the verdicts that workers obey.
"""

import json
import os
import tomllib
from pathlib import Path

import pytest
from support.service import TOOLCHAIN, running_service

from cukiln.core.compilers.shortcuts import MUTATION_TESTED, Shortcut
from cukiln.core.digest import key_of
from cukiln.folders import recipes_folder
from cukiln.settings import Settings
from cukiln_worker.compile.nvcc.dryrun import parse_dryrun
from cukiln_worker.compile.nvcc.shortcuts import VERDICTS, allowed

PAIRS = {
    name: pair
    for file in sorted(Path(__file__).with_name("mutations").glob("*.toml"))
    for name, pair in tomllib.loads(file.read_text()).items()
}
PAIRS_DIGEST = key_of(PAIRS)[:16]
LOCKS = {
    file.stem: json.loads(file.read_text())["nvcc"]
    for file in sorted((recipes_folder() / "locks").glob("*.json"))
}
OPTIONS = ["-std=c++20", "--extended-lambda", "--expt-relaxed-constexpr"]
ARCHS = ["9.0+PTX"]
"""Some edits change the PTX and not the cubin."""
TABLES = {
    "fatbin": {"outputs": ["fatbin"]},
    "object": {"outputs": ["object"]},
    "relocatable": {"outputs": ["object"], "rdc": True},
}
ASKED = os.environ.get("MUTATIONS", "")
IN_CI_ONE_OF = 4


def numbers(version):
    return tuple(map(int, version.split(".")))


def outcomes(service, toolchain, pairs, side, **request):
    """Each pair's hash and shortcuts, by its name."""
    kinds = {name: pair.get("output", "fatbin") for name, pair in pairs.items()}
    files = {
        f"{kinds[name]}/{name}.cu": pair["source"].replace("@@", pair[side])
        for name, pair in pairs.items()
    }
    tables = {
        kind: {"sources": f"{kind}/*.cu", "nvcc": OPTIONS} | TABLES[kind] for kind in kinds.values()
    }
    request |= {"recipe": {"kernels": tables}, "archs": ARCHS, "toolchain": toolchain}
    build = service.build(files, **request)
    hashes, steps = service.hashes(build), service.steps(build).values()
    assert not [step for step in steps if step["replay_fault"]]
    return {
        Path(step["source"]).stem: (hashes[step["name"]], MUTATION_TESTED & {*step["shortcuts"]})
        for step in steps
        if step["kind"] == "compile"
    }


def confused(home, toolchain, names):
    """The pairs on which each shortcut gave other bytes than plain nvcc."""
    version = numbers(LOCKS[toolchain])
    pairs = {n: PAIRS[n] for n in names if numbers(PAIRS[n].get("since", "0")) <= version}
    with running_service(home, shortcuts=",".join(Shortcut), draft_misses=len(pairs)) as service:
        before = outcomes(service, toolchain, pairs, "before", draft=True)
        after = outcomes(service, toolchain, pairs, "after", draft=True)
        reused = {name: pairs[name] for name in pairs if after[name][1]}
        plain = outcomes(service, toolchain, reused, "after", no_cache=True)
    traps = [name for name in pairs if before[name][0] != after[name][0]]
    served = {each: [name for name in reused if each in after[name][1]] for each in MUTATION_TESTED}
    counts = ", ".join(f"{len(names)} by {each}" for each, names in sorted(served.items()))
    print(f"\n{toolchain}: {len(pairs)} pairs; {len(traps)} change the bytes; served: {counts}")
    assert len(traps) > len(pairs) / 2
    assert all(served.values()), "a shortcut that serves nothing cannot be found wrong"
    return {
        each: [name for name in names if after[name][0] != plain[name][0]]
        for each, names in served.items()
    }


@pytest.mark.system
def test_no_shortcut_confuses_a_pair(tmp_path):
    found = confused(tmp_path, TOOLCHAIN, list(PAIRS)[::IN_CI_ONE_OF])
    assert not any(found.values()), found


if ASKED:

    @pytest.mark.parametrize("toolchain", list(LOCKS) if ASKED == "all" else ASKED.split(","))
    def test_every_pair_and_write_the_verdict(tmp_path, toolchain):
        found = confused(tmp_path, toolchain, PAIRS)
        # A draft knows a text that it has seen by the blind key, so it needs both.
        passed = [] if found[Shortcut.LINE_BLIND] else sorted(s for s in found if not found[s])
        verdicts = json.loads(VERDICTS.read_text())
        verdicts[LOCKS[toolchain]] = {"pairs": PAIRS_DIGEST, "passed": passed}
        VERDICTS.write_text(json.dumps(verdicts, indent=2, sort_keys=True) + "\n")
        assert not any(found.values()), found


def test_every_lock_has_a_verdict_on_all_the_pairs():
    verdicts = json.loads(VERDICTS.read_text())
    tested = {version: verdict["pairs"] for version, verdict in verdicts.items()}
    assert tested == dict.fromkeys(LOCKS.values(), PAIRS_DIGEST), "run `make mutations`"


@pytest.mark.parametrize(("build", "is_tested"), [("88", True), ("89", False)])
def test_an_nvcc_with_no_verdict_gets_neither_shortcut(build, is_tested):
    version = f"-D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0 -D__CUDACC_VER_BUILD__={build}"
    dryrun = parse_dryrun(f"#$ gcc -E {version} k.cu -o k.ii\n#$ cicc k.ii\n")
    left_out = set(Shortcut) - allowed(Settings(), dryrun)
    assert left_out == (set() if is_tested else MUTATION_TESTED)
    assert allowed(Settings(shortcuts="none"), dryrun) == set()
