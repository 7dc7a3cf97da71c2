import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.problems import RefusedError
from cukiln.core.sources.urls import AllowList, Credentials, Url

PUBLIC = "93.184.215.14"


def verdict(setting, url, addresses=(PUBLIC,)):
    try:
        AllowList(setting).check(Url.parse(url), lambda host: addresses)
    except RefusedError as error:
        return error.code
    return "allowed"


@pytest.mark.parametrize(
    "url",
    [
        "http://example.org/a",
        "git://example.org/a",
        "git@example.org:a/b",
        "file:///srv/a",
        "/srv/a",
        "https://localhost/a",
        "https://a.localhost./a",
        "https://127.1/a",
        "https://0x7f000001/a",
        "https://10.0.0.1/a",
        "https://[::1]/a",
    ],
)
def test_by_default_only_public_https_is_allowed(url):
    assert verdict(None, "https://example.org/a") == "allowed"
    assert verdict(None, url) == "url-not-allowed"


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "192.168.0.9",
        "169.254.0.9",
        "100.64.0.9",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_a_name_with_any_private_address_is_refused_unless_it_is_listed(address):
    url = "https://example.org/a"
    assert verdict(None, url, (PUBLIC, address)) == "url-not-allowed"
    assert verdict("https://example.org/", url, (address,)) == "allowed"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.org/team/a.git", "allowed"),
        ("https://EXAMPLE.org:443/team.git/info/lfs", "allowed"),
        ("git@example.org:keys/a", "allowed"),
        ("/srv/git/a", "allowed"),
        ("https://example.org/team-b/a", "url-not-allowed"),
        ("https://example.org.example.net/team/a", "url-not-allowed"),
        ("https://example.org:8443/team/a", "url-not-allowed"),
        ("https://example.net/team/a", "url-not-allowed"),
        ("file:///srv/github/a", "url-not-allowed"),
        ("https://example.org/team/../b", "bad-url"),
        ("https://example.org/team/%2e%2e%2fb", "bad-url"),
        ("file:///srv/git/a?/../../b", "bad-url"),
        ("ext::sh", "bad-url"),
        ("https://example.org@example.net/team/a", "credentials-in-url"),
    ],
)
def test_a_prefix_covers_whole_names_only(url, expected):
    assert verdict("https://example.org/team, git@example.org:keys/,/srv/git", url) == expected


def test_the_longest_prefix_gives_the_credential():
    credentials = Credentials("https://example.org=a:1,https://example.org/team=b:2")
    found = [
        credentials.authorization(Url.parse(url))
        for url in ("https://example.org/x", "https://example.org/team/x", "http://example.org/x")
    ]
    assert found == ["Basic YTox", "Basic Yjoy", None]


@pytest.mark.parametrize("base", ["https://example.org/team/", "git@example.org:team/", "/srv/"])
def test_a_relative_submodule_lies_beside_its_repository(base):
    assert Url.parse(f"{base}a.git").relative("../b.git").text == f"{base}b.git"


@given(st.sampled_from(["", "https://", "ssh://", "file://", "a@"]), st.text("ab1.:/@[]%?#- é"))
def test_any_text_is_a_url_or_a_refusal(start, rest):
    codes = {"allowed", "bad-url", "credentials-in-url", "url-not-allowed"}
    assert verdict(None, start + rest) in codes
