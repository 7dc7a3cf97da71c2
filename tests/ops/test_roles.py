"""Every route of the API and the dashboard, with every role. A new route must be listed here."""

import re

import httpx
from fastapi.openapi.utils import get_openapi

from cukiln.api.application import create_app
from cukiln.web.application import create_dashboard

ROLES = ["nobody", "viewer", "builder", "admin"]
OPEN = """
    GET /healthz  GET /readyz  GET /signing-key.pem  GET /badges/*.svg  POST /hooks/*
    GET /sign-in  POST /sign-in  GET /docs
"""
# Any other GET is a viewer's.
LOWEST = {
    "nobody": OPEN,
    "viewer": """
        POST ~/builds/*/artifacts/pack  POST ~/builds/*/sandbox/pack
        POST ~/builds/*/compile-commands/pack  POST ~/sign-in-codes  POST /sign-out
    """,
    "builder": """
        POST ~/sources  POST ~/sources/trees  POST ~/sources/blobs  POST ~/recipes/flags
        POST ~/builds  POST ~/builds/*/cancel  POST ~/builds/*/tests  POST ~/rebuilds
        POST ~/builds/*/verifications  POST ~/builds/*/kernels/spills
        PUT ~/builds/*/pin  DELETE ~/builds/*/pin  POST ~/projects/*/deliveries/*/replay
        GET /new  POST /new  POST /new/preview  POST /new/upload
        POST /builds/*/cancel  POST /builds/*/rebuild  POST /builds/*/kernels/spills
        POST /compare/spills
        POST /builds/*/tests  POST /builds/*/verify
        POST /builds/*/benchmarks  POST ~/builds/*/benchmarks
    """,
    "admin": """
        GET ~/tokens  POST ~/tokens  DELETE ~/tokens/*  GET ~/audit
        POST ~/projects  PATCH ~/projects/*  DELETE ~/projects/*
        POST ~/store/gc  POST ~/store/check
        GET /tokens  POST /tokens  POST /tokens/*/revoke
        GET /projects  POST /projects  GET /projects/*  POST /projects/*
        POST /projects/*/remove  POST /projects/*/deliveries/*/replay
    """,
}
LISTED = {
    (method, path.replace("~", "/api/v1")): role
    for role, text in LOWEST.items()
    for method, path in re.findall(r"(\w+) (\S+)", text)
}


def routes():
    api = create_app(None)
    pages = get_openapi(title="pages", version="0", routes=create_dashboard(api)._app.routes)
    return {
        (method.upper(), re.sub(r"\{.*?\}", "*", path))
        for described in (api.openapi(), pages)
        for path, methods in described["paths"].items()
        for method in methods
    }


def test_the_api_says_which_role_each_route_needs():
    for path, operations in create_app(None).openapi()["paths"].items():
        for method, operation in operations.items():
            route = (method.upper(), re.sub(r"\{.*?\}", "*", path))
            assert operation.get("x-role", "nobody") == LISTED.get(route, "viewer"), route


def test_every_route_admits_its_role_and_no_lower_one(service, bearer):
    found = routes()
    assert LISTED.keys() <= found
    assert [route for route in found - LISTED.keys() if route[0] != "GET"] == []
    headers = {"nobody": {}} | {role: bearer(service, role)[1] for role in ROLES[1:]}
    build = service.submit({"k.cu": "// cancelled"})
    service.http.post(f"/builds/{build['id']}/cancel").raise_for_status()
    wrong = []
    with httpx.Client(base_url=service.url, timeout=120) as client:
        for method, path in sorted(found):
            lowest = LISTED.get((method, path), "viewer")
            for role in ROLES:
                is_too_low = ROLES.index(role) < ROLES.index(lowest)
                # Those who are let in name nothing real and send no valid body, so change nothing.
                url = path.replace("*", build["id"] if is_too_low else "0")
                answer = client.request(method, url, headers=headers[role], content="[")
                if is_too_low:
                    is_right = answer.status_code == (401 if role == "nobody" else 403)
                elif (method, path) == ("POST", "/sign-in"):
                    is_right = answer.status_code == 401
                else:
                    is_right = answer.status_code not in (401, 403) and answer.status_code < 500
                if not is_right:
                    wrong.append((method, path, role, answer.status_code))
    assert wrong == []
