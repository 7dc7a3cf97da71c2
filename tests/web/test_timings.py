"""The Benchmarks tab, and a kernel's history."""

import pytest
from playwright.sync_api import expect
from support.timed import build_timed


@pytest.fixture(scope="module")
def slower(service):
    return build_timed(service, 120, baseline=build_timed(service, 100)["id"])


def test_the_tab_shows_each_time_beside_the_baselines_and_names_stay_text(pages, slower, built):
    page = pages.get(f"/builds/{slower['id']}/benchmarks").raise_for_status().text
    assert all(words in page for words in ("Slower", "120.0 µs", "100.0 µs", "+20.0%"))
    assert page.count('<g class="other">') == page.count('<g class="own">') == 2
    assert "&lt;b&gt;other" in page and "<b>other" not in page
    assert pages.get(f"/builds/{slower['id']}/benchmarks/1").text.count('<circle cx="') >= 2
    assert pages.get(f"/builds/{slower['id']}/benchmarks/3").status_code == 404
    assert "has no benchmarks" in pages.get(f"/builds/{built['id']}/benchmarks").text


@pytest.mark.system
def test_a_build_is_measured_again_against_another_from_its_tab(visit, service, slower):
    page = visit(f"/builds/{slower['id']}/benchmarks")
    page.get_by_label("The build to compare with").fill(build_timed(service, 150)["id"])
    page.get_by_role("button", name="Measure again").click()
    expect(page.get_by_role("row", name="fill")).to_contain_text("Faster")
    page.get_by_role("link", name="fill").click()
    expect(page.get_by_role("group", name="Time in each build")).to_contain_text("120.0 µs")
