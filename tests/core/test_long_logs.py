"""Diagnosis reads a bounded part of a log, in linear time.

The generated logs are large enough that a quadratic search would run into the tests' timeout.
"""

import pytest

from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.binaries.ptxas_log import read_log
from cukiln.core.diagnosis import layout, missing, probes
from cukiln.core.diagnosis.excerpts import excerpt, lines_of
from cukiln.store.blobs import BlobStore

FILLER = b"[ 1%] Building a file\n" * 100_000


@pytest.fixture
def read(tmp_path):
    blobs = BlobStore(tmp_path)
    return lambda log, failures=1: read_for_diagnosis(blobs, blobs.put(log).digest, failures)


def test_a_long_log_keeps_its_ends_and_the_first_error_between_them(read):
    kept = read(b"first\n" + FILLER + b"k.cu(3): error: no\n" + FILLER + b"last\n")
    lines = lines_of(kept)
    assert len(kept) < 525_000
    assert (lines[0], lines[-1]) == ("first", "last")
    assert excerpt(lines).startswith("k.cu(3): error: no\n")


def test_a_short_log_is_kept_whole(read):
    assert read(FILLER[:500_000]) == FILLER[:500_000]


def test_many_failures_share_one_allowance(read):
    assert 1000 * len(read(FILLER, failures=1000)) < 9_000_000


def test_blank_lines_after_a_cmake_error_reach_no_rule():
    assert len(lines_of(b"CMake Error at x:1 (message):" + b"\n" * 45_000 + b"x")) == 2


def test_unclosed_quotes_are_not_searched_to_the_logs_end():
    assert not layout._MISSING_TARGET.search("No rule to make target `k\n" * 200_000)


def test_a_repeated_complaint_is_looked_into_once():
    log = "k.cu:1: fatal error: nccl.h: No such file\n" * 5000
    assert len(list(missing.needs_in_log(log))) == 1


def test_the_drivers_log_is_gone_through_once_however_many_compiles_failed(monkeypatch):
    compiles = {f"{n}.o": [f"{n}.cu(1): error: no"] for n in range(300)}
    driver = [*(log[0] for log in compiles.values()), *["going on"] * 300]
    looked_at = []
    monkeypatch.setattr(probes, "_is_another_error", lambda line: bool(looked_at.append(line)))
    assert probes.find_blamed(driver, compiles)[0] == set(compiles)
    assert len(looked_at) <= 2 * len(driver)


def test_a_kernel_gets_a_bounded_number_of_notes_from_ptxas():
    entry = "ptxas info : Compiling entry function 'k' for 'sm_80'\n"
    notes = "".join(f"ptxas warning : number {n} in 'k'\n" for n in range(1000))
    many_names = "ptxas warning : " + " ".join(f"'n{n}'" for n in range(100_000))
    assert len(read_log(entry + notes + many_names)["sm_80", "k"].notes) == 32
