"""Projects, the deliveries of their webhooks, and the outbox of what their forges are told."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text

from cukiln.store.tables.columns import build_key, metadata, required


def _project(*, is_key: bool = False) -> Column[Any]:
    owner = ForeignKey("projects.name", ondelete="CASCADE")
    return Column("project", Text, owner, nullable=False, primary_key=is_key)


projects = Table(
    "projects",
    metadata,
    Column("name", Text, primary_key=True),
    required("settings", Text),
    # Both are encrypted.
    required("secret", Text),
    Column("forge_token", Text),
    # As the latest delivery named it.
    Column("default_branch", Text),
    # The forge's rate limit.
    required("paused_until", Double, 0),
    required("created_at", Double),
    # Set on what remains of a removed project while it owes its forge a status.
    Column("former_name", Text),
)

troubles = Table(
    "troubles",
    metadata,
    _project(is_key=True),
    Column("subject", Text, primary_key=True),
    required("code", Text),
    required("cause", Text),
    required("remedy", Text),
    required("seen_at", Double),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    _project(),
    required("forge_id", Text),
    required("event_name", Text),
    Column("event", Text),
    required("outcome", Text),
    required("reason", Text),
    Column("build_id", Text),
    Column("replay_of", Integer),
    required("received_at", Double),
    # The pull request or merge group that it closed.
    Column("closes", Text),
    Index("deliveries_by_project", "project", "id"),
    Index("deliveries_by_closing", "project", "closes"),
    sqlite_autoincrement=True,
)

project_builds = Table(
    "project_builds",
    metadata,
    build_key(),
    _project(),
    required("kind", Text),
    required("name", Text),
    required("commit_id", Text),
    # What a redelivery is known by.
    Column("delivery_key", Text),
    # The first delivery of its event, so that replaying an old push does not make it the latest.
    required("position", Integer),
    Column("updated_at", Double),
    Index("project_builds_by_ref", "project", "kind", "name", "position"),
    Index("project_builds_by_key", "project", "delivery_key"),
)

notices = Table(
    "notices",
    metadata,
    Column("id", Integer, primary_key=True),
    _project(),
    Column("delivery", Integer, ForeignKey("deliveries.id", ondelete="CASCADE"), nullable=False),
    required("kind", Text),
    # The status or comment that it writes. The notices of one go out in order.
    required("stream", Text),
    # The build whose end it waits for.
    Column("awaits", Integer),
    required("base_url", Text),
    required("state", Text),
    required("attempts", Integer, 0),
    required("due_at", Double, 0),
    Column("lease_token", Text),
    Column("lease_until", Double),
    Column("error", Text),
    # The GitLab pipelines that it may have left pending, one a line, until a result is sent there.
    Column("place", Text),
    Index("notices_by_state", "state", "project", "stream"),
    Index("notices_by_lease", "lease_until"),
    Index("notices_by_delivery", "delivery"),
    sqlite_autoincrement=True,
)

pull_comments = Table(
    "pull_comments",
    metadata,
    _project(is_key=True),
    Column("number", Text, primary_key=True),
    # Hidden in the comment, to find it by if the forge's answer is lost.
    required("marker", Text),
    Column("comment", BigInteger),
)

clone_grants = Table(
    "clone_grants",
    metadata,
    # Made by the worker for one fetch.
    Column("public_key", Text, primary_key=True),
    _project(),
    # The forge token, sealed to that key. Empty if it is refused.
    Column("answer", Text),
    required("asked_at", Double),
)
