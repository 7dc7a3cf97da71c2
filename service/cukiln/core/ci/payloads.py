"""Reads each forge's payloads. The URLs in them are never looked at."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from cukiln.core.ci.events import Event, Forge, Kind
from cukiln.core.ci.proofs import Hook
from cukiln.core.problems import RefusedError

MOST_PATHS = 3000
_MOST_GITHUB_COMMITS = 2048
_KINDS: dict[str, Kind] = {"heads": "branch", "tags": "tag"}
_NEW_CODE = ("opened", "reopened", "synchronize", "synchronized")
_Payload = Mapping[str, Any]


def read_event(hook: Hook) -> Event | str:
    """The event, or else why there is nothing to build."""
    try:
        payload = json.loads(hook.payload)
        if not isinstance(payload, dict):
            raise TypeError
        if hook.forge == Forge.GITLAB:
            return _of_gitlab(payload)
        return _of_github_or_gitea(hook.event_name, payload)
    except ValidationError as error:
        fault = f"its {error.errors()[0]['loc'][0]} is not valid"
    except KeyError as error:
        fault = f"it lacks {error}"
    except (ValueError, RecursionError):
        fault = "it is not JSON"
    except (TypeError, AttributeError):
        fault = "a field is of the wrong type"
    raise RefusedError(
        "bad-payload",
        f"The body is not a valid {hook.forge} payload: {fault}.",
        "Send it as JSON, or as a form with the field `payload`.",
    )


def _of_github_or_gitea(name: str, payload: _Payload) -> Event | str:
    if name == "push":
        tagged = (payload.get("head_commit") or {}).get("id")
        return _push(payload, payload.get("repository"), tagged)
    if name == "pull_request":
        return _pull_request(payload)
    if name == "merge_group":
        return _merge_group(payload)
    if name == "ping":
        return "A ping: the webhook works."
    if name == "delete":
        return _deleted(str(payload["ref"]))
    return _other(name)


def _of_gitlab(payload: _Payload) -> Event | str:
    name = str(payload.get("object_kind", ""))
    if name in ("push", "tag_push"):
        return _push(payload, payload.get("project"), payload.get("checkout_sha"))
    return _merge_request(payload) if name == "merge_request" else _other(name)


def _push(payload: _Payload, repository: _Payload | None, tagged: str | None) -> Event | str:
    ref, after = payload["ref"], payload["after"]
    if not after.strip("0"):
        return _deleted(ref)
    folder, _, name = ref.removeprefix("refs/").partition("/")
    if folder not in _KINDS:
        return f"{ref[:200]!r} is neither a branch nor a tag."
    is_tag = folder == "tags"
    return Event(
        kind=_KINDS[folder],
        name=name,
        # For an annotated tag, `after` names the tag object.
        commit=(tagged or after) if is_tag else after,
        default_branch=(repository or {}).get("default_branch") or "",
        changed=None if is_tag else _changed(payload),
    )


def _changed(payload: _Payload) -> list[str] | None:
    """Forges list only so many commits, and none of those that a forced push took away."""
    commits = payload.get("commits") or []
    total = payload.get("total_commits_count") or payload.get("total_commits") or len(commits)
    is_new = not payload.get("before", "").strip("0")
    if is_new or payload.get("forced") or total > len(commits) or total >= _MOST_GITHUB_COMMITS:
        return None
    paths = {
        path
        for commit in commits
        for how in ("added", "modified", "removed")
        for path in commit.get(how) or ()
    }
    is_plain = all(path.isprintable() for path in paths)
    return sorted(paths) if is_plain and 0 < len(paths) <= MOST_PATHS else None


def _pull_request(payload: _Payload) -> Event | str:
    action, pull = payload["action"], payload["pull_request"]
    changes = payload.get("changes") or {}
    is_retargeted = action == "edited" and ("base" in changes or "ref" in changes)
    if action != "closed" and not (action in _NEW_CODE or is_retargeted):
        return _no_new_code(action)
    head, base = pull["head"], pull["base"]
    # A fork that was deleted has no repository. Gitea also takes pull requests pushed by those who
    # may only read (AGit): they name the project's own repository, but no branch of it.
    is_own = (head.get("repo") or {}).get("id") == base["repo"]["id"]
    is_own = is_own and not head["ref"].startswith("refs/pull/")
    return Event(
        kind="pull",
        name=_number(pull["number"]),
        commit=head["sha"],
        default_branch=base["repo"].get("default_branch") or "",
        source_branch=head["ref"],
        target_branch=base["ref"],
        from_fork=not is_own,
        closed=action == "closed" or pull.get("state") == "closed",
        reopened=action == "reopened",
        updated_at=_seconds(pull.get("updated_at")),
    )


def _merge_group(payload: _Payload) -> Event | str:
    action, group = payload["action"], payload["merge_group"]
    if action not in ("checks_requested", "destroyed"):
        return _other(f"merge_group {action}")
    if payload.get("reason") == "merged":
        # Its commit is now the target's, which should not show a cancelled build.
        return "The merge group was merged."
    return Event(
        kind="queue",
        name=group["head_ref"].removeprefix("refs/heads/"),
        commit=group["head_sha"],
        default_branch=(payload.get("repository") or {}).get("default_branch") or "",
        target_branch=group["base_ref"].removeprefix("refs/heads/"),
        closed=action == "destroyed",
    )


def _merge_request(payload: _Payload) -> Event | str:
    pull = payload["object_attributes"]
    action = pull.get("action", "open")
    is_moved = pull.get("oldrev") or "target_branch" in (payload.get("changes") or {})
    if action not in ("open", "reopen", "close", "merge") and not (action == "update" and is_moved):
        return _no_new_code(action)
    return Event(
        kind="pull",
        name=_number(pull["iid"]),
        commit=pull["last_commit"]["id"],
        default_branch=(payload.get("project") or {}).get("default_branch") or "",
        source_branch=pull["source_branch"],
        target_branch=pull["target_branch"],
        from_fork=pull["source_project_id"] != pull["target_project_id"],
        closed=action in ("close", "merge") or pull.get("state") in ("closed", "merged"),
        reopened=action == "reopen",
        updated_at=_seconds(pull.get("updated_at")),
    )


def _number(value: object) -> str:
    if type(value) is not int or value < 1:
        raise TypeError
    return str(value)


def _seconds(moment: object) -> float | None:
    try:
        return datetime.fromisoformat(str(moment).replace(" UTC", "Z")).timestamp()
    except ValueError:
        return None


def _deleted(ref: str) -> str:
    return f"{ref[:200]!r} was deleted."


def _no_new_code(action: object) -> str:
    return f"The pull request's action {str(action)[:50]!r} brings no new commit."


def _other(name: str) -> str:
    return f"The event {name[:50]!r} builds nothing." if name else "The delivery names no event."
