"""Builds, their steps and artifacts, and the runs that the steps wait for."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text, false

from cukiln.store.tables.columns import build_key, metadata, required

builds = Table(
    "builds",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    required("status", Text),
    required("request", Text),
    required("warnings", Text, "[]"),
    required("errors", Text, "[]"),
    required("left_out", Text, "[]"),
    required("refused", Boolean, False),
    Column("token", Text),
    Column("idempotency_key", Text, unique=True),
    Column("body_digest", Text),
    # The outcome of its latest verification.
    Column("verification", Text),
    # Its last stage is planned.
    required("planned", Boolean, False),
    # Something happened that `advance` has yet to act on.
    required("dirty", Boolean, True),
    # Rises with every change, so that watchers need read nothing else.
    required("version", Integer, 0),
    required("steps_total", Integer, 0),
    required("steps_settled", Integer, 0),
    required("compiles_total", Integer, 0),
    required("compiles_done", Integer, 0),
    required("compiles_reused", Integer, 0),
    required("plain_steps", Integer, 0),
    # The counts of its test cases, once they are reported.
    Column("tests", Text),
    # Expected seconds of the queued steps and of those that ran, and what the latter took.
    required("cost_left", Double, 0),
    required("cost_done", Double, 0),
    required("seconds_spent", Double, 0),
    required("served_at", Double, 0),
    required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    # A JSON list of the archs that were really built.
    Column("built_archs", Text),
    # Rises with each decision of a stage. Whatever was computed from an earlier one is dropped.
    Column("revision", Integer, nullable=False, server_default="0"),
    # Rises each time that a step's end sets `dirty`, which may be set already.
    Column("wakeups", Integer, nullable=False, server_default="0"),
    # The workers and executors that it leaves for others, until that time.
    Column("avoids", Text),
    Column("avoids_until", Double),
    # Those of the drivers that have ended. A running one's are in its run's outlook.
    Column("host_compiles_total", Integer, nullable=False, server_default="0"),
    Column("host_compiles_done", Integer, nullable=False, server_default="0"),
    Column("host_compiles_reused", Integer, nullable=False, server_default="0"),
    # How many of its compiles were taken on likeness. With any, it is a draft.
    Column("likenesses", Integer, nullable=False, server_default="0"),
    # For a build of a matrix: the `seq` of the build that stands for them all, and its own name.
    Column("matrix", Integer),
    Column("label", Text),
    # The counts of its benchmarks, once they are reported.
    Column("benchmarks", Text),
    Index("builds_by_matrix", "matrix"),
    Index("builds_by_status", "status", "served_at"),
    Index("builds_by_status_and_age", "status", "seq"),
    sqlite_autoincrement=True,
)

steps = Table(
    "steps",
    metadata,
    build_key(),
    Column("name", Text, primary_key=True),
    required("state", Text),
    required("spec", Text),
    required("lane", Text),
    # How many of the steps that it needs have yet to succeed.
    required("waiting_for", Integer, 0),
    Column("run", Integer),
    required("cost", Double, 0),
    required("memory", BigInteger, 0),
    Column("requires", Text),
    Column("reuse", Text),
    Column("why", Text),
    Column("result", Text),
    # Its place in the order in which the build's steps ended.
    Column("settled", Integer),
    Column("role", Text, nullable=False, server_default="build"),
    # The step that added this one while it ran.
    Column("parent", Text),
    Column("toolchain", Text, nullable=False, server_default=""),
    Index("steps_by_cost", "build", "state", "lane", "cost"),
    Index("steps_by_run", "run"),
    Index("steps_by_settled", "build", "settled"),
)

needs = Table(
    "needs",
    metadata,
    build_key(),
    Column("needed", Text, primary_key=True),
    Column("step", Text, primary_key=True),
)

cells = Table(
    "cells",
    metadata,
    build_key(),
    Column("source", Text, primary_key=True),
    Column("variant", Text, primary_key=True),
    Column("arch", Text, primary_key=True),
    # Its steps that have yet to succeed.
    required("pending", Integer),
    required("compiled", Boolean, False),
)

artifacts = Table(
    "artifacts",
    metadata,
    build_key(),
    Column("path", Text, primary_key=True),
    required("sha256", Text),
    required("size", BigInteger),
    required("executable", Boolean),
    required("step", Text),
    # Where the build made it as a link to another artifact, that one's relative path.
    Column("link", Text),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    required("state", Text),
    required("action", Text),
    # The action's key, while other builds may join the run.
    Column("shared_as", Text, unique=True),
    # Its row in the history.
    Column("identity", Text),
    required("reads_cache", Boolean),
    required("writes_cache", Boolean),
    required("attempts", Integer, 0),
    Column("attempt_token", Text),
    # As it was claimed. A renewal goes to the table of heartbeats.
    Column("lease_until", Double),
    Column("worker", Text),
    Column("executor", Text),
    Column("activity", Text),
    # The digests of the log's pieces so far.
    required("live_log", Text, "[]"),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("outlook", Text),
    Column("is_draft", Boolean, nullable=False, server_default=false()),
    Index("runs_by_lease", "state", "lease_until"),
    sqlite_autoincrement=True,
)
