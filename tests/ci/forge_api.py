"""The status and comment routes of GitHub and GitLab on loopback, with their documented rules."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

TOKEN = "forge-token-of-the-tests"
_STATES = {
    "github": ("error", "failure", "pending", "success"),
    "gitlab": ("pending", "running", "success", "failed", "canceled", "skipped"),
}
_ROUTES = {
    "github": (
        r"/repos/[^/]+/[^/]+/",
        {
            "POST statuses/([0-9a-f]{40})": "set_status",
            r"GET issues/(\d+)/comments": "list_comments",
            r"POST issues/(\d+)/comments": "add_comment",
            r"PATCH issues/comments/(\d+)": "edit_comment",
        },
    ),
    "gitlab": (
        r"/api/v4/projects/[^/]+%2F[^/]+/",
        {
            "POST statuses/([0-9a-f]{40})": "set_status",
            r"GET merge_requests/(\d+)/notes": "list_comments",
            r"POST merge_requests/(\d+)/notes": "add_comment",
            r"PUT merge_requests/\d+/notes/(\d+)": "edit_comment",
        },
    ),
}


class ForgeApi:
    def __init__(self, forge, port):
        self.forge = forge
        self.url = f"http://127.0.0.1:{port}{'/api/v4' if forge == 'gitlab' else ''}"
        self.statuses, self.comments, self.times = [], {}, []
        self.faults = []
        """Answers for the next requests: status, headers and message."""
        self.lost_answers = []
        """Routes whose next request takes effect, and is answered 502."""
        self.is_down = False

    def states(self, commit):
        return [status["state"] for status in self.statuses if status["commit"] == commit]

    def answer(self, method, path, authorization, fields):
        self.times.append(time.time())
        if self.is_down or self.faults:
            status, headers, message = (503, {}, "Down") if self.is_down else self.faults.pop(0)
            return status, {"message": message}, headers
        if authorization != f"Bearer {TOKEN}":
            return 401, {"message": f"Bad credentials: {authorization}"}
        prefix, routes = _ROUTES[self.forge]
        for route, name in routes.items():
            if found := re.fullmatch(route.replace(" ", f" {prefix}"), f"{method} {path}"):
                answer = getattr(self, name)(found[1], fields)
                if name in self.lost_answers:
                    self.lost_answers.remove(name)
                    return 502, {"message": "Bad Gateway"}
                return answer
        return 404, {"message": "Not Found"}

    def set_status(self, commit, fields):
        is_gitlab = self.forge == "gitlab"
        if fields["state"] not in _STATES[self.forge] or len(fields["description"]) > 140:
            return 400 if is_gitlab else 422, {"message": "Validation Failed"}
        if is_gitlab and self.states(commit)[-1:] == [fields["state"]] == ["pending"]:
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}
        if is_gitlab and not fields.get("ref"):
            return 404, {"message": "404 References for commit Not Found"}
        context = fields["name" if is_gitlab else "context"]
        self.statuses.append(fields | {"commit": commit, "context": context})
        return 201, {"id": len(self.statuses)}

    def list_comments(self, _number, fields):
        size, page = min(int(fields.get("per_page", 20)), 100), int(fields.get("page", 1))
        found = [{"id": key, "body": body} for key, body in self.comments.items()]
        return 200, found[size * (page - 1) : size * page]

    def add_comment(self, _number, fields):
        if len(fields["body"]) > 65536:
            return 422, {"message": "Body is too long"}
        key = 2**32 + len(self.times)
        self.comments[key] = fields["body"]
        return 201, {"id": key}

    def edit_comment(self, key, fields):
        if int(key) not in self.comments:
            return 404, {"message": "Not Found"}
        self.comments[int(key)] = fields["body"]
        return 200, {"id": int(key)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fields = json.loads(body) if body else dict(parse_qsl(query))
        authorization = self.headers["Authorization"]
        status, document, *more = self.server.api.answer(self.command, path, authorization, fields)
        content = json.dumps(document).encode()
        self.send_response(status)
        for name, value in (dict(*more) | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running_api(forge):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.api = ForgeApi(forge, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.api
        server.shutdown()
