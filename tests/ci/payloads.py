"""Deliveries as each forge shapes and proves them, with only the fields that matter."""

import hmac
import json
import uuid
from urllib.parse import urlencode

SECRET = "hook-secret-of-the-tests"
ZERO = "0" * 40


def push(forge, commit, ref="refs/heads/main", changed=("k.cu",), **more):
    commits = [{"id": commit, "added": [], "modified": list(changed), "removed": []}]
    payload = {"ref": ref, "before": "1" * 40, "after": commit, "commits": commits}
    if forge == "gitlab":
        payload |= {"object_kind": "tag_push" if ref.startswith("refs/tags/") else "push"}
        payload |= {"checkout_sha": commit, "project": {"default_branch": "main"}}
        return "Push Hook", payload | more
    payload |= {"head_commit": commits[0], "repository": {"default_branch": "main"}}
    return "push", payload | more


def pull(forge, commit, *, fork=False, closed=False, reopened=False, branch="topic", minute=0):
    if forge == "gitlab":
        attributes = {
            "iid": 7,
            "action": "close" if closed else "reopen" if reopened else "update",
            "oldrev": "1" * 40,
            "last_commit": {"id": commit},
            "source_branch": branch,
            "target_branch": "main",
            "source_project_id": 2 if fork else 1,
            "target_project_id": 1,
            "updated_at": f"2030-01-01 10:{minute:02}:00 UTC",
        }
        return "Merge Request Hook", {
            "object_kind": "merge_request",
            "object_attributes": attributes,
        }
    request = {
        "number": 7,
        "head": {"ref": branch, "sha": commit, "repo": {"id": 2 if fork else 1}},
        "base": {"ref": "main", "repo": {"id": 1, "default_branch": "main"}},
        "updated_at": f"2030-01-01T10:{minute:02}:00Z",
    }
    pushed = "synchronize" if forge == "github" else "synchronized"
    action = "closed" if closed else "reopened" if reopened else pushed
    return "pull_request", {"action": action, "pull_request": request}


def merge_group(commit, destroyed=None):
    """`destroyed` is the reason, if the group has left the queue."""
    head = f"refs/heads/gh-readonly-queue/main/pr-7-{'1' * 40}"
    group = {"head_sha": commit, "head_ref": head, "base_ref": "refs/heads/main"}
    payload = {"merge_group": group, "repository": {"default_branch": "main"}}
    action = {"action": "destroyed", "reason": destroyed}
    return "merge_group", payload | (action if destroyed else {"action": "checks_requested"})


def delivery(forge, event, secret=SECRET, as_form=False):
    """The headers and the body."""
    name, payload = event
    text = json.dumps(payload).encode()
    body = urlencode({"payload": text}).encode() if as_form else text
    signature = hmac.digest(secret.encode(), text if forge == "gitea" else body, "sha256").hex()
    headers = {
        "github": ("x-github-event", "x-github-delivery", "x-hub-signature-256"),
        "gitlab": ("x-gitlab-event", "idempotency-key", "x-gitlab-token"),
        "gitea": ("x-gitea-event", "x-gitea-delivery", "x-gitea-signature"),
    }
    proof = {"github": f"sha256={signature}", "gitlab": secret, "gitea": signature}[forge]
    return dict(zip(headers[forge], (name, str(uuid.uuid4()), proof), strict=True)), body
