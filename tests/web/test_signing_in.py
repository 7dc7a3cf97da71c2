import os
import pty
import re
import subprocess
import sys

import httpx
import pytest
from support.service import TOOLCHAIN, clean_environment, kernel

HTML = {"Accept": "text/html"}


@pytest.fixture
def stranger(service):
    with httpx.Client(base_url=service.url, headers=HTML, timeout=900) as client:
        yield client


def sign_in(client, secret):
    """Returns the session's CSRF token."""
    assert client.post("/sign-in", data={"token": secret}).status_code == 303
    return re.search(r'name="csrf" value="(\w+)"', client.get("/").text)[1]


def test_pages_and_files_need_a_session_or_a_bearer_token(stranger, pages, built):
    build = f"/builds/{built['id']}"
    for path in ("/", "/fleet", build, f"{build}/log.txt", f"{build}/bundle"):
        assert stranger.get(path).headers["location"].startswith("/sign-in?")
        assert stranger.get(path, headers={"Accept": "*/*"}).status_code == 401
        assert pages.get(path).status_code == 200


def test_the_cookie_is_hidden_from_scripts_and_is_not_the_token(stranger, service):
    cookie = stranger.post("/sign-in", data={"token": f" {service.token}\n"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert service.token not in cookie
    assert stranger.get("/").status_code == 200
    assert stranger.get("/api/v1/builds").status_code == 401


def test_a_wrong_token_is_told_so_and_gets_no_cookie(stranger):
    answer = stranger.post("/sign-in", data={"token": "ckl_mistyped"})
    assert answer.status_code == 401 and "is not known" in answer.text
    assert not stranger.cookies


def test_signing_in_leads_back_only_to_a_page_of_ours(stranger, service):
    def lands(wanted):
        form = {"token": service.token, "next": wanted}
        return stranger.post("/sign-in", data=form).headers["location"]

    assert lands("/fleet?a=1") == "/fleet?a=1"
    for elsewhere in ("//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/x"):
        assert lands(elsewhere) == "/"


def test_a_session_ends_with_its_token_or_on_signing_out(stranger, service, new_token):
    token = new_token("viewer")
    csrf = sign_in(stranger, token["secret"])
    kept = dict(stranger.cookies)
    stranger.post("/sign-out", data={"csrf": csrf})
    assert httpx.get(service.url, cookies=kept, timeout=900).status_code == 401
    sign_in(stranger, token["secret"])
    service.http.delete(f"/tokens/{token['id']}").raise_for_status()
    assert stranger.get("/").status_code == 303


def test_a_form_needs_the_csrf_token_and_our_own_origin(stranger, service, built):
    csrf, url = sign_in(stranger, service.token), f"/builds/{built['id']}/rebuild"
    foreign = {"Sec-Fetch-Site": "same-site"}
    assert stranger.post(url).status_code == 403
    assert stranger.post(url, data={"csrf": "é"}).status_code == 403
    assert stranger.post(url, data={"csrf": csrf}, headers=foreign).status_code == 403
    assert stranger.post("/new/upload?name=k.cu", content=b"").status_code == 403
    signing_in = stranger.post("/sign-in", data={"token": service.token}, headers=foreign)
    assert signing_in.status_code == 403
    assert stranger.post(url, data={"csrf": csrf}).status_code == 303


def test_a_role_reaches_no_further_than_in_the_api(stranger, built, new_token):
    form = {"csrf": sign_in(stranger, new_token("viewer")["secret"]), "sample": "attention"}
    actions = ("cancel", "rebuild", "verify", "tests", "benchmarks", "kernels/spills")
    paths = ("/new", "/new/preview", "/compare/spills")
    for path in (*paths, *(f"/builds/{built['id']}/{name}" for name in actions)):
        assert "needs the role builder" in stranger.post(path, data=form).text
    form = {"csrf": sign_in(stranger, new_token("builder")["secret"]), "name": "mine"}
    for path in ("/tokens", "/projects"):
        assert stranger.get(path).status_code == stranger.post(path, data=form).status_code == 403


def test_a_code_signs_in_once_and_leaves_the_address(stranger, service):
    code = service.http.post("/sign-in-codes").json()["code"]
    assert stranger.get(f"/?q=x&code={code}").headers["location"] == "/?q=x"
    assert stranger.get("/").status_code == 200
    stranger.cookies.clear()
    assert "already used" in stranger.get(f"/?code={code}", follow_redirects=True).text
    assert not stranger.cookies


def test_a_code_signs_in_its_own_token_in_place_of_another(stranger, service, new_token):
    sign_in(stranger, new_token("viewer")["secret"])
    code = service.http.post("/sign-in-codes").json()["code"]
    assert stranger.get(f"/tokens?code={code}", follow_redirects=True).status_code == 200


@pytest.mark.parametrize("action", ["rebuild", "verify"])
def test_a_form_that_is_sent_twice_is_acted_on_once(stranger, service, built, action):
    def send(once):
        answer = stranger.post(f"{page}/{action}", data=form | {"once": once}, headers=sender)
        service.finish(newest := next(service.items("/builds")))
        return newest["id"], answer.headers["location"]

    form, page = {"csrf": sign_in(stranger, service.token)}, f"/builds/{built['id']}"
    sender = {"Referer": service.url + page}
    started, _ = send("a")
    assert send("a") == (started, page)
    assert send("b")[0] != started


def test_a_refused_form_is_refused_again_with_its_reason(stranger, service, built):
    form = {"csrf": sign_in(stranger, service.token), "once": "a"}
    for _ in range(2):
        assert "has no tests" in stranger.post(f"/builds/{built['id']}/tests", data=form).text


@pytest.mark.system
def test_the_local_link_opens_signed_in_but_only_a_terminal_gets_it(tmp_path):
    (tmp_path / "k.cu").write_text(kernel())
    env = clean_environment() | {"CUKILN_HOME": str(tmp_path / "home")}

    def cukiln(*words, stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "cukiln", *words]
        options = {"cwd": tmp_path, "env": env, "text": True, "check": True}
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, **options)

    build = ("build", "k.cu", "--arch", "80", "--toolchain", TOOLCHAIN)
    screen, terminal = pty.openpty()
    try:
        assert "code=" not in cukiln(*build).stderr
        build_id = cukiln(*build, "--detach", stderr=terminal).stdout.strip()
        printed = re.search(r"http://\S+", os.read(screen, 4096).decode())[0]
        for link in (printed, cukiln("dashboard", build_id).stdout.strip()):
            page = httpx.get(link, follow_redirects=True, timeout=900)
            assert page.url.path == f"/builds/{build_id}" and "Succeeded" in page.text
    finally:
        os.close(screen)
        os.close(terminal)
        cukiln("stop")
