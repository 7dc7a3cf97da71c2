"""A JSON body is read as JSON's own rules say, and no byte of a source is changed on the way."""

import json

import httpx
import pytest
from support.service import TOOLCHAIN

from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry, Tree

SOURCE = "\ufeff// café 🙂\r\n__global__ void k() {}\r\n"
BODY = {
    "source": {"files": {"k.cu": SOURCE}},
    "archs": ["80"],
    "toolchain": TOOLCHAIN,
    "flags": {"TILE": 64},
    "dry_run": True,
}
TEXT = json.dumps(BODY, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_body_in_any_form_of_unicode_gives_the_same_sources(service, encoding):
    answer = service.http.post("/builds", content=TEXT.encode(encoding)).raise_for_status()
    file = Entry("file", digest_of(SOURCE.encode()), len(SOURCE.encode()))
    assert answer.json()["source"]["digest"] == Tree({"k.cu": file}).digest


@pytest.mark.parametrize(
    ("old", "new", "cause", "remedy"),
    [
        (b"void", b"\xb5 void", r"0xb5 in '", "UTF-8"),
        (b"void", rb"\udce9 void", r"\udce9 void", "UTF-8"),
        (b"void", b"\xed\xb3\xa9 void", "half of a surrogate pair", "UTF-8"),
        (b"k.cu", rb"\ud800.cu", "half of a surrogate pair", "UTF-8"),
        (b"64", b"NaN", "NaN or infinite", "finite"),
        (b"64", b"[1, -Infinity]", "NaN or infinite", "finite"),
        (b"64", b"1e999", "NaN or infinite", "finite"),
        (b"64", b"64,", "line 1 column", "syntax"),
        pytest.param(b"64", b"[" * 100_000, "recursion", "syntax", id="deep"),
    ],
)
def test_what_json_cannot_hold_is_refused(service, old, new, cause, remedy):
    answer = service.http.post("/builds", content=TEXT.encode().replace(old, new))
    assert answer.status_code == 422
    assert cause in answer.json()["cause"]
    assert remedy in answer.json()["remedy"]


@pytest.mark.parametrize("byte", [b"%E9", b"\xe9"])
def test_the_form_refuses_a_pasted_source_that_is_not_utf8(service, byte):
    form = b"origin=paste&arch=sm_80&code=//caf" + byte
    answer = httpx.post(f"{service.url}/new", content=form, headers=service.http.headers)
    assert answer.status_code == 422
    assert "0xe9, which is not UTF-8" in answer.text
