import re

from support.service import kernel


def test_compare_finds_a_build_that_is_older_than_those_it_offers(pages, service, built):
    files = {"newer.cu": kernel()}
    for _ in range(30):
        service.build(files)
    assert built["id"] not in (page := pages.get("/compare").text) and "search for older" in page
    assert f'value="{built["id"]}:wide"' in pages.get("/compare?q=pair.cu").text


def test_the_arch_filter_offers_archs_that_the_page_lacks(pages):
    page = pages.get("/?q=nothing-is-called-so").text
    assert ">sm_90a</option>" in page and ">compute_80</option>" in page


def test_downloads_are_named_by_what_tells_them_apart(pages, service, built):
    def names(build):
        answers = (pages.get(f"/builds/{build['id']}/files/{p}") for p in service.hashes(build))
        return {re.search('filename="(.*)"', a.headers["content-disposition"])[1] for a in answers}

    assert names(built) == {"default-pair.cubin", "wide-pair.cubin"}
    assert names(service.build({"alone.cu": kernel()})) == {"alone.cubin"}
