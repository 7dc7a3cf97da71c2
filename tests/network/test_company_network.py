"""Each of our clients, behind a proxy and with a certificate authority of a company's own."""

import json
import subprocess
import sys
import time
from pathlib import Path
from threading import Event

import httpx
import pytest
from support.cable import Cable
from support.company import OUTSIDE, PASSWORD, Authority, Proxy, without_network_settings
from support.forge import running_forge

from cukiln.conda.tools import find_tool
from cukiln.core.problems import CukilnError
from cukiln.core.sources.urls import AllowList, Credentials, Url
from cukiln.network.http_clients import http_client
from cukiln.network.proxies import proxy_for
from cukiln.network.retries import NetworkError, host_down
from cukiln.settings import Settings
from cukiln_worker.fetch.mirror import open_mirror
from cukiln_worker.fetch.network import Network

CLIENTS = Path(__file__).with_name("clients.py")
OURS = ["git", "packages", "cli"]
ALL = [*OURS, "uv", "rattler", "s3"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with running_forge(tmp_path_factory.mktemp("forge")) as started:
        started.commit = started.repository({"a": ""})
        started.files["/file"] = b"{}"
        yield started


@pytest.fixture(scope="module")
def secure(forge, authority):
    with Cable(forge.port, tls=authority.server_context) as cable:
        yield cable


@pytest.fixture
def proxy():
    with Proxy() as started:
        yield started


@pytest.fixture
def set_only(monkeypatch):
    def apply(**variables):
        monkeypatch.setattr("os.environ", without_network_settings() | variables)

    return apply


@pytest.fixture
def errors(forge, tmp_path):
    """Runs some clients in a new process, and gives the errors of those that did not get there."""

    def run(clients, url, variables, within=()):
        forge.seen.clear()
        repository = forge.commit.url.removeprefix(forge.url)
        environment = {k: v for k, v in without_network_settings().items() if k[:3] != "UV_"}
        environment |= {"UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0"} | variables
        command = [*within, sys.executable, CLIENTS, url, repository, tmp_path, *clients]
        said = json.loads(subprocess.check_output(command, env=environment))
        # The forge is no index, channel or bucket, so for those it is enough to arrive.
        arrived = {path.split("/")[1] for path, _ in forge.seen}
        return {name: said[name] for name in clients if said[name] and name not in arrived}

    return run


def network_of(allowed, resolver):
    return Network(AllowList(allowed), Credentials(), Event(), time.monotonic() + 600, resolver)


def test_an_authority_in_the_systems_store_is_trusted(errors, secure, authority, tmp_path):
    (store := tmp_path / "store").mkdir()
    (store / "ca-certificates.crt").write_bytes(authority.file.read_bytes())
    within = [find_tool("bwrap", Settings()), "--dev-bind", "/", "/"]
    assert errors(ALL, secure.url, {}, [*within, "--bind", store, "/etc/ssl/certs"]) == {}


def test_an_unknown_authority_is_refused_with_the_way_to_trust_it(errors, secure):
    found = errors(OURS, secure.url, {})
    assert [name for name in found if "SSL_CERT_FILE" in found[name]] == OURS


@pytest.mark.parametrize(
    ("variable", "kind", "scheme", "clients"),
    [
        ("https_proxy", "http", "https", ALL),
        ("http_proxy", "http", "http", OURS),
        ("ALL_PROXY", "socks5", "https", OURS),
    ],
)
def test_a_host_that_only_the_proxy_knows_is_reached(
    errors, forge, secure, authority, proxy, variable, kind, scheme, clients
):
    url = f"{scheme}://{OUTSIDE}:{secure.port if scheme == 'https' else forge.port}"
    variables = {variable: proxy.url(kind), "NO_PROXY": "fd00::/8,10.0.0.0/8,.corp"}
    assert errors(clients, url, variables | {"SSL_CERT_FILE": str(authority.file)}) == {}


def test_a_proxy_may_speak_tls_and_have_an_unquoted_password(errors, forge, authority, proxy):
    with Cable(proxy.server_address[1], tls=authority.server_context) as front:
        address = front.url.replace("//", f"//me:{PASSWORD}@")
        variables = {"http_proxy": address, "SSL_CERT_FILE": str(authority.file)}
        assert errors(["git", "packages"], f"http://{OUTSIDE}:{forge.port}", variables) == {}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_only_git_is_blamed(secure, proxy, set_only, tmp_path, scheme):
    set_only(all_proxy=proxy.url(password="hush"))
    url = Url.parse(f"{scheme}://{OUTSIDE}:{secure.port}/a.git")
    with open_mirror(url, network_of(f"{scheme}://", lambda _: []), tmp_path) as mirror:
        mirror.home = url
        with pytest.raises(NetworkError, match="The proxy refused") as caught:
            mirror.fetch("main", None)
    assert "hush" not in str(caught.value)


def test_behind_a_proxy_a_fetch_asks_a_silent_name_server_once(forge, proxy, set_only):
    def look_up(host):
        asked.append(host)
        raise host_down("No name server answered.")

    set_only(http_proxy=proxy.url())
    asked, network = [], network_of("http://", look_up)
    for _ in range(3):
        with network.open(Url.parse(f"http://{OUTSIDE}:{forge.port}/file")) as (_, response):
            assert response.is_success
    assert asked == [OUTSIDE]


@pytest.mark.parametrize("kind", ["http", "socks5"])
def test_a_proxys_refusal_is_told_without_its_password(errors, secure, proxy, kind):
    found = errors(OURS, f"https://{OUTSIDE}:{secure.port}", {"all_proxy": proxy.url(kind, "hush")})
    assert [name for name in found if "Correct https_proxy" in found[name]] == OURS
    assert "hush" not in str(found)


def test_libraries_without_socks_say_so(errors, secure, proxy):
    url, variables = f"https://{OUTSIDE}:{secure.port}", {"ALL_PROXY": proxy.url("socks5h")}
    found = errors(["rattler", "s3"], url, variables)
    assert ["cannot use a SOCKS proxy" in said for said in found.values()] == [True, True]


def test_behind_a_proxy_a_host_known_to_be_private_is_still_refused(
    forge, proxy, set_only, tmp_path
):
    set_only(http_proxy=proxy.url())
    url = Url.parse(forge.commit.url.replace("127.0.0.1", OUTSIDE))
    network = network_of("http://", lambda _: ["127.0.0.1"])
    with pytest.raises(CukilnError, match="private"), open_mirror(url, network, tmp_path) as mirror:
        mirror.fetch("main", None)
    assert not proxy.ports


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("", "localhost", "a.org"),
        ("", "127.0.0.2", "10.0.0.1"),
        ("corp.org", "git.corp.org", "notcorp.org"),
        (".corp.org", "CORP.org.", "org"),
        ("x, *.corp.org", "git.corp.org", "a.org"),
        ("a.org:443,b.org:80", "a.org", "b.org"),
        ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("fd00::/8", "fd12::1", "2001:db8::1"),
        ("[fd12::1]:443", "fd12::1", "fd12::2"),
    ],
)
def test_no_proxy_takes_domains_addresses_ranges_and_ports(set_only, entry, exempt, proxied):
    set_only(HTTPS_PROXY="proxy.invalid", no_proxy=entry)
    assert proxy_for("https", exempt) is None
    assert proxy_for("https", proxied).geturl() == "http://proxy.invalid:80"


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"https_proxy": f"socks4://me:{PASSWORD}@proxy.invalid"}, "https_proxy is not the URL"),
        ({"https_proxy": "http://proxy.invalid:port"}, "https_proxy is not the URL"),
        ({"SSL_CERT_FILE": "/nowhere"}, "could be read from /nowhere"),
    ],
)
def test_a_bad_setting_fails_a_request_by_name(set_only, variables, said):
    set_only(**variables)
    with http_client(timeout=1) as client, pytest.raises(httpx.NetworkError, match=said) as caught:
        client.get(f"https://{OUTSIDE}")
    assert PASSWORD not in str(caught.value)
