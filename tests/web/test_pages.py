import html
import re

import httpx
import pytest
from support.service import kernel

LINES = 30_000


@pytest.fixture(scope="module")
def talkative(service):
    script = f'seq -f "line %g of the log" {LINES}; touch made'
    recipe = {"generate": {"talk": {"run": ["sh", "-c", script], "outputs": ["made"]}}}
    source = "".join(kernel(f"*out = {n};", f"many{n:03}") for n in range(120))
    return service.build({"many.cu": source}, recipe=recipe)


def href(page, label):
    found = re.search(rf'href="([^"]+)"[^>]*>{label}', page)
    return found and html.unescape(found[1])


def test_a_long_log_comes_in_windows_that_lose_no_line(pages, talkative):
    tab = pages.get(f"/builds/{talkative['id']}/log").text
    assert f"line {LINES} of" in tab and len(tab) < 20_000
    url, seen = href(tab[tab.index("talk</a>") :], "All "), []
    while url:
        page = pages.get(url).text
        assert len(page) < 40_000
        seen += map(int, re.findall(r"line (\d+) of the log\n", page))
        url = href(page, "Later")
    assert seen == list(range(1, LINES + 1))


def test_a_search_leads_to_the_line(pages, talkative):
    hits = pages.get(f"/builds/{talkative['id']}/log", params={"q": "LINE 12345 of"}).text
    assert "1 matching line<" in hits
    assert "><mark>line 12345 of</mark> the log\n" in pages.get(href(hits, "12345<")).text


def test_kernels_are_paged_sorted_and_filtered(pages, talkative):
    url, seen = f"/builds/{talkative['id']}/kernels?descending=1", []
    while url:
        page = pages.get(url).text
        seen.append([int(number) for number in re.findall(r">many(\d+)_", page)])
        url = href(page, "Next")
    assert seen == [list(range(top, max(top - 50, -1), -1)) for top in (119, 69, 19)]
    found = pages.get(f"/builds/{talkative['id']}/kernels?search=MANY07").text
    assert len(re.findall(r">many07\d_", found)) == len(re.findall(r">many\d+_", found)) == 10


def test_builds_are_filtered_by_the_address(pages, built, talkative):
    def listed(query):
        ids = set(re.findall(r'id="build-(\w+)"', pages.get(f"/?{query}").text))
        return ids & {built["id"], talkative["id"]}

    assert listed("q=PAIR.cu+cuda-13&status=succeeded&arch=8.0") == {built["id"]}
    assert listed(f"q={talkative['id']}") == {talkative["id"]}
    assert listed("q=pair&arch=90") == listed("q=pair&status=failed") == listed("q=%25") == set()


def test_a_square_of_the_grid_leads_to_its_steps(pages, built):
    page = pages.get(f"/builds/{built['id']}/steps?variant=wide&arch=sm_80").text
    assert re.findall(r">(\w+)/kernels/sm_80/pair.cubin<", page) == ["wide"]
    assert "No step matches" in pages.get(f"/builds/{built['id']}/steps?arch=sm_8").text


def test_the_first_error_comes_with_its_source_line(pages, service):
    files = {"k.cu": '#include "inc/k.h"\n', "inc/k.h": f"// above\n{kernel('*out = lost;')}"}
    page = pages.get(f"/builds/{service.submit(files, wait=800)['id']}").text
    assert "<figcaption>inc/k.h:3</figcaption>" in page and "// above" in page
    assert re.search(r'class="culprit">.*\*out = lost;', page)
    assert "1 failed" in page


def test_an_artifact_is_a_download_under_a_strict_policy(pages, service, built):
    for path in service.hashes(built):
        answer = pages.get(f"/builds/{built['id']}/files/{path}")
        assert answer.content == service.read(built, path)
        assert answer.headers["content-type"] == "application/octet-stream"
        assert answer.headers["content-disposition"].startswith("attachment")
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
        assert "H100" not in (page := pages.get(f"/builds/{built['id']}/artifacts/{path}").text)
        assert "A100" in page


def test_a_bad_address_gets_a_page_that_says_why(pages, built):
    build = f"/builds/{built['id']}"
    for path, status, words in (
        ("/nowhere", 404, "No page answers"),
        ("/builds/000", 404, "No build has the id"),
        ("/?status=lost", 422, "status"),
        ("/?arch=x", 422, "not a GPU arch"),
        (f"{build}/log?cursor=!", 422, "cursor"),
        (f"{build}/step?name=x", 404, "no step"),
        (f"{build}/kernels/{10**30}", 404, "no kernel"),
        (f"/compare?before={built['id']}:x&after={built['id']}", 404, "no variant"),
    ):
        answer = pages.get(path)
        assert (answer.status_code, words in answer.text) == (status, True), path
        assert answer.headers["content-type"].startswith("text/html")
        assert "Sign in" not in answer.text, path
    assert pages.get("/api/v1/nowhere").json()["code"] == "bad-route"


def test_the_reference_has_every_route_and_needs_no_token(service):
    page = httpx.get(f"{service.url}/docs", timeout=900).text
    for path in httpx.get(f"{service.url}/openapi.json", timeout=900).json()["paths"]:
        assert f">{path}<" in page
    assert not re.search(r'(src|href)="(https?:)?//', page)


def test_the_fleet_counts_the_time_that_a_rebuild_saved(pages, service, built):
    def reused():
        return int(
            re.search(r"([\d,]+) steps? reused", pages.get("/fleet").text)[1].replace(",", "")
        )

    before = reused()
    again = pages.post(f"/builds/{built['id']}/rebuild", follow_redirects=True).text
    assert "Everything came from the cache" in again
    assert reused() == before + 2
    assert next(service.items("/workers"))["name"] in pages.get("/fleet").text
