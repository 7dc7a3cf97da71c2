"""The status and comment routes of GitHub and GitLab on loopback, with their published rules.

GitLab's choice of a pipeline follows its CreateCommitStatusService and
PipelinesForMergeRequestFinder.
"""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

TOKEN = "forge-token-of-the-tests"
OWN, FORK = 1, 2
"""GitLab's ids for the project and for a fork of it."""


class _Api:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}{self.root}"
        self.repository = None
        self.statuses, self.comments, self.times = [], {}, []
        self.faults = []
        """Answers for the next requests: status, headers and message."""
        self.lost_answers = []
        """Routes whose next request takes effect, and is answered 502."""
        self.is_down = False

    def states(self, commit):
        return [status["state"] for status in self.statuses if status["commit"] == commit]

    def answer(self, method, path, headers, fields):
        self.times.append(time.time())
        if self.is_down or self.faults:
            status, more, message = (503, {}, "Down") if self.is_down else self.faults.pop(0)
            return status, {"message": message}, more
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": f"Bad credentials: {headers['Authorization']}"}
        for route, name in self.routes.items():
            if found := re.fullmatch(route.replace(" ", f" {self.prefix}"), f"{method} {path}"):
                fields = fields | {"project": self.project_named(unquote(found[1]))}
                if fields["project"] is None:
                    break
                answer = self.refusal(name, method) or getattr(self, name)(found[2], fields)
                if name in self.lost_answers:
                    self.lost_answers.remove(name)
                    return 502, {"message": "Bad Gateway"}
                return answer
        return 404, {"message": "Not Found"}

    def project_named(self, name):
        return OWN if self.repository.url.endswith(f"/{name}.git") else None

    def parents(self, commit):
        """None for a commit that the repository lacks."""
        listed = self.repository.git("rev-list", "--ignore-missing", "--parents", "-1", commit)
        return listed.split()[1:] if listed else None

    def page(self, items, fields, default_size):
        size, page = min(int(fields.get("per_page", default_size)), 100), int(fields.get("page", 1))
        following = page + 1 if size * page < len(items) else None
        link = {"Link": f'<{self.url}/elsewhere?page={following}>; rel="next"'} if following else {}
        return items[size * (page - 1) : size * page], link, following

    def add_comment(self, _number, fields):
        if len(fields["body"]) > self.longest_comment:
            return 422, {"message": "Body is too long"}
        key = 2**32 + len(self.times)
        self.comments[key] = fields["body"]
        return 201, {"id": key}

    def edit_comment(self, key, fields):
        if int(key) not in self.comments:
            return 404, {"message": "Not Found"}
        self.comments[int(key)] = fields["body"]
        return 200, {"id": int(key)}


class GitHub(_Api):
    forge, root, prefix, longest_comment = "github", "", r"/repos/([^/]+/[^/]+)/", 65_536
    routes = {
        "POST statuses/([0-9a-f]{40})": "set_status",
        r"GET issues/(\d+)/comments": "list_comments",
        r"POST issues/(\d+)/comments": "add_comment",
        r"PATCH issues/comments/(\d+)": "edit_comment",
    }
    scopes = frozenset({"statuses", "pull_requests"})
    is_classic = False
    """A classic token that lacks a scope is told 404, and a fine-grained one 403."""

    def refusal(self, route, _method):
        needed = "statuses" if route == "set_status" else "pull_requests"
        if needed in self.scopes:
            return None
        if self.is_classic:
            return 404, {"message": "Not Found"}
        headers = {"X-Accepted-GitHub-Permissions": f"{needed}=write", "X-RateLimit-Remaining": 99}
        return 403, {"message": "Resource not accessible by personal access token"}, headers

    def set_status(self, commit, fields):
        if self.parents(commit) is None:
            return 422, {"message": f"No commit found for SHA: {commit}"}
        same = [
            s for s in self.statuses if (s["commit"], s["context"]) == (commit, fields["context"])
        ]
        is_known = fields["state"] in ("error", "failure", "pending", "success")
        if not is_known or len(fields["description"]) > 140 or len(same) >= 1000:
            return 422, {"message": "Validation Failed"}
        self.statuses.append(fields | {"commit": commit})
        return 201, {"id": len(self.statuses)}

    def list_comments(self, _number, fields):
        oldest_first = [{"id": key, "body": body} for key, body in self.comments.items()]
        return 200, *self.page(oldest_first, fields, 30)[:2]


class GitLab(_Api):
    forge, root, prefix, longest_comment = "gitlab", "/api/v4", r"/api/v4/projects/([^/]+)/", 10**6
    routes = {
        "POST statuses/([0-9a-f]{40})": "set_status",
        "GET repository/commits/([0-9a-f]{40})": "show_commit",
        r"GET merge_requests/(\d+)": "show_merge_request",
        r"GET merge_requests/(\d+)/notes": "list_comments",
        r"POST merge_requests/(\d+)/notes": "add_comment",
        r"PUT merge_requests/\d+/notes/(\d+)": "edit_comment",
    }
    scopes = frozenset({"api"})
    developer_in = frozenset({OWN})
    hidden = frozenset()
    """Notes that the token may not read. They are taken out of a page after it is cut."""

    def __init__(self, port):
        super().__init__(port)
        self.pipelines, self.merge_request = [], None

    def add_pipeline(self, sha, ref, source, project=OWN):
        fields = {"sha": sha, "ref": ref, "source": source, "project_id": project, "jobs": {}}
        self.pipelines.append(fields | {"id": 100 + len(self.pipelines)})
        return self.pipelines[-1]

    def head_pipeline(self):
        """The one that the merge request shows, and whose success it may require."""
        asked = self.merge_request
        branch = (asked["source_project_id"], asked["source_branch"], asked["sha"])
        own = [each for each in self.pipelines if each["source"] == "merge_request_event"]
        others = [p for p in self.pipelines if (p["project_id"], p["ref"], p["sha"]) == branch]
        return next(reversed(own or others), None)

    def project_named(self, name):
        return int(name) if name in (str(OWN), str(FORK)) else super().project_named(name)

    def refusal(self, _route, method):
        if self.scopes & ({"api", "read_api"} if method == "GET" else {"api"}):
            return None
        return 403, {"error": "insufficient_scope", "scope": "api"}

    def show_merge_request(self, _number, _fields):
        return 200, self.merge_request | {"head_pipeline": self.head_pipeline()}

    def show_commit(self, commit, _fields):
        parents = self.parents(commit)
        if parents is None:
            return 404, {"message": "404 Commit Not Found"}
        return 200, {"id": commit, "parent_ids": parents}

    def set_status(self, commit, fields):
        state, name, project = fields["state"], fields["name"], fields["project"]
        if project not in self.developer_in:
            return 403, {"message": "403 Forbidden"}
        if state not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            return 400, {"error": "state does not have a valid value"}
        if any(len(fields.get(key, "")) > 255 for key in ("description", "target_url", "ref")):
            return 400, {"message": "is too long (maximum is 255 characters)"}
        if self.parents(commit) is None:
            return 404, {"message": "404 Commit Not Found"}
        wanted = {"project_id": project, "sha": commit, "ref": fields.get("ref")}
        wanted["id"] = fields.get("pipeline_id")
        matching = [p for p in self.pipelines if all(v in (None, p[k]) for k, v in wanted.items())]
        if not matching and (wanted["id"] or not wanted["ref"]):
            lacking = "Pipeline for pipeline_id, sha and ref" if wanted["id"] else "References"
            return 404, {"message": f"404 {lacking} Not Found"}
        *_, pipeline = matching or [self.add_pipeline(commit, wanted["ref"], "external", project)]
        if pipeline["jobs"].get(name) == state == "pending":
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}
        pipeline["jobs"][name] = state
        self.statuses.append(fields | {"commit": commit, "context": name})
        return 201, {"id": len(self.statuses), "pipeline_id": pipeline["id"]}

    def list_comments(self, _number, fields):
        notes = [{"id": key, "body": body} for key, body in self.comments.items()]
        ordered = notes if fields.get("sort") == "asc" else notes[::-1]
        page, link, following = self.page(ordered, fields, 20)
        shown = [note for note in page if note["id"] not in self.hidden]
        return 200, shown, link | {"X-Next-Page": following or ""}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fields = json.loads(body) if body else dict(parse_qsl(query))
        status, document, *more = self.server.api.answer(self.command, path, self.headers, fields)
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
        server.api = {"github": GitHub, "gitlab": GitLab}[forge](server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.api
        server.shutdown()
