"""A page shows what is unknown as unknown, and gives advice that fits the build."""

import re
import uuid

import pytest
from kernels.workshop import SPILLING, recipe
from support.service import eventually, kernel

CHECKED = {"gates": {"max_registers": 255}, "tests": {"t": {"run": ["true"]}}}


def text_of(answer):
    return " ".join(re.sub(r"<[^>]*>", " ", answer.raise_for_status().text).split())


def napping():
    script = f"sleep 600 # {uuid.uuid4()}"
    return {"generate": {"nap": {"run": ["sh", "-c", script], "outputs": ["made"]}}}


def cancel(service, build):
    service.http.post(f"/builds/{build['id']}/cancel").raise_for_status()


@pytest.fixture(scope="module")
def failed(service):
    return service.submit({"pair.cu": "broken"}, wait=800, recipe=CHECKED)


def test_a_gate_that_missed_an_arch_is_not_shown_as_passed(pages, service):
    base = service.build({"k.cu": SPILLING}, recipe=recipe())
    gated = {"recipe": recipe({"new_spills": "fail"}), "archs": ["80", "90"]}
    head = service.build({"k.cu": SPILLING}, baseline=base["id"], **gated)
    page = text_of(pages.get(f"/builds/{head['id']}/gates"))
    assert "Not checked new_spills" in page and "Passed" not in page


def test_a_failed_builds_tabs_say_that_it_failed_before_them(pages, failed):
    for tab, event in (("gates", "its gates"), ("tests", "its tests"), ("kernels", "it made any")):
        page = text_of(pages.get(f"/builds/{failed['id']}/{tab}"))
        assert f"The build failed before {event}" in page and "cukiln.toml" not in page


def test_a_cancelled_build_was_stopped_and_is_not_offered_a_verification(pages, service):
    build = service.submit({"k.cu": kernel()}, recipe=napping())
    eventually(lambda: "running" in str(service.steps(build)))
    cancel(service, build)
    assert re.search(r"Stopped \S*nap", text_of(pages.get(f"/builds/{build['id']}/steps")))
    page = text_of(pages.get(f"/builds/{build['id']}/proof"))
    assert "Only a build that has succeeded" in page and "cukiln verify" not in page


def test_a_cached_build_that_a_gate_failed_waits_for_no_worker(pages, service):
    files, strict = {"k.cu": kernel()}, {"gates": {"max_registers": 1}}
    service.build(files)
    page = text_of(pages.get(f"/builds/{service.submit(files, wait=800, recipe=strict)['id']}"))
    assert "1 compile came from the cache" in page and "No worker has started" not in page


def test_a_failed_builds_missing_kernels_are_not_called_removed(pages, built, failed):
    page = text_of(pages.get(f"/compare?before={built['id']}&after={failed['id']}"))
    assert "Added and removed 0 and 0" in page and "1 not compared" in page
    assert "Spill stores Unknown Code Unknown" in page
    assert f"{failed['id']} ended before all was built" in page and "same device code" not in page


def test_two_builds_that_share_a_run_count_as_one_running(pages, service):
    files, shared = {"k.cu": kernel()}, napping()
    twins = [service.submit(files, recipe=shared) for _ in range(2)]
    try:
        for twin in twins:
            eventually(lambda twin=twin: "running" in str(service.steps(twin)))
        assert "Running 1 on 2 slots" in text_of(pages.get("/fleet"))
    finally:
        for twin in twins:
            cancel(service, twin)


def test_storage_is_counted_again_after_a_build_and_says_when(pages, service):
    def files():
        counted = re.search(r"([\d,]+) files?, counted just now", text_of(pages.get("/fleet")))
        return int(counted[1].replace(",", ""))

    service.build({"k.cu": kernel()})
    before = files()
    service.build({"k.cu": kernel()})
    assert files() > before


def test_a_tests_output_loses_its_colour_codes(pages, service):
    failure = '<failure message="#x1B[31mpytest#x1B[0m">[NON-XML-CHAR-0x1B][1;31mctest</failure>'
    report = f'<testsuite><testcase name="c">{failure}</testcase></testsuite>'
    tests = {
        "plain": {"run": ["sh", "-c", r"printf '\033[31mred\033[0m alert'; false"]},
        "reporting": {"run": ["cp", "r.txt", "r.xml"], "report": "r.xml"},
    }
    build = service.submit({"k.cu": kernel(), "r.txt": report}, wait=800, recipe={"tests": tests})
    page = text_of(pages.get(f"/builds/{build['id']}/tests"))
    assert "red alert" in page and "pytest ctest" in page
    assert "31m" not in page + str(build["problems"])


def test_no_measuring_is_offered_of_a_kernel_that_came_compiled(pages, service, built):
    cubin = service.read(built, next(iter(service.hashes(built))))
    files = {
        "k.hex": cubin.hex(),
        "Makefile": "all:\n\ttr a-f A-F < k.hex | basenc -d --base16 > k.cubin\n",
    }
    page = text_of(pages.get(f"/builds/{service.build(files)['id']}/kernels"))
    assert "cannot be measured" in page and "Measure them" not in page
