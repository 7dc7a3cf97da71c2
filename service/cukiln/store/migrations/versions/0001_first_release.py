"""The tables of the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "action_cache",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("token_name", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text()),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("address", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("audit_by_time", "audit", ["at"])
    op.create_table(
        "builds",
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("warnings", sa.Text(), nullable=False),
        sa.Column("errors", sa.Text(), nullable=False),
        sa.Column("left_out", sa.Text(), nullable=False),
        sa.Column("refused", sa.Boolean(), nullable=False),
        sa.Column("token", sa.Text()),
        sa.Column("idempotency_key", sa.Text()),
        sa.Column("body_digest", sa.Text()),
        sa.Column("verification", sa.Text()),
        sa.Column("planned", sa.Boolean(), nullable=False),
        sa.Column("dirty", sa.Boolean(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("steps_total", sa.Integer(), nullable=False),
        sa.Column("steps_settled", sa.Integer(), nullable=False),
        sa.Column("compiles_total", sa.Integer(), nullable=False),
        sa.Column("compiles_done", sa.Integer(), nullable=False),
        sa.Column("compiles_reused", sa.Integer(), nullable=False),
        sa.Column("plain_steps", sa.Integer(), nullable=False),
        sa.Column("tests", sa.Text()),
        sa.Column("cost_left", sa.Double(), nullable=False),
        sa.Column("cost_done", sa.Double(), nullable=False),
        sa.Column("seconds_spent", sa.Double(), nullable=False),
        sa.Column("served_at", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.PrimaryKeyConstraint("seq"),
        sa.UniqueConstraint("id"),
        sa.UniqueConstraint("idempotency_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("builds_by_status", "builds", ["status", "served_at"])
    op.create_index("builds_by_status_and_age", "builds", ["status", "seq"])
    op.create_table(
        "chores",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("begun_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "compile_cache",
        sa.Column("command_key", sa.Text(), nullable=False),
        sa.Column("reads_key", sa.Text(), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("command_key", "reads_key"),
    )
    op.create_table(
        "history",
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("peak_memory", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("identity"),
    )
    op.create_table(
        "offers",
        sa.Column("requirement", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("requirement"),
    )
    op.create_table(
        "projects",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("forge_token", sa.Text()),
        sa.Column("default_branch", sa.Text()),
        sa.Column("paused_until", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "readings",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("reading", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("shared_as", sa.Text()),
        sa.Column("identity", sa.Text()),
        sa.Column("reads_cache", sa.Boolean(), nullable=False),
        sa.Column("writes_cache", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("attempt_token", sa.Text()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("worker", sa.Text()),
        sa.Column("executor", sa.Text()),
        sa.Column("activity", sa.Text()),
        sa.Column("live_log", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("shared_as"),
        sqlite_autoincrement=True,
    )
    op.create_index("runs_by_lease", "runs", ["state", "lease_until"])
    op.create_table(
        "sessions",
        sa.Column("secret_digest", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("token_digest", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("secret_digest"),
    )
    op.create_index("sessions_by_expiry", "sessions", ["expires_at"])
    op.create_table(
        "step_cache",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("amount", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "labels"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("secret_digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("secret_digest"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("executor", sa.Text(), nullable=False),
        sa.Column("jobs", sa.Integer(), nullable=False),
        sa.Column("memory_bytes", sa.BigInteger(), nullable=False),
        sa.Column("gpus", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "artifacts",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("executable", sa.Boolean(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "path"),
    )
    op.create_table(
        "attestations",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("envelope", sa.Text(), nullable=False),
        sa.Column("sbom", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "key_id"),
    )
    op.create_table(
        "cells",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("arch", sa.Text(), nullable=False),
        sa.Column("pending", sa.Integer(), nullable=False),
        sa.Column("compiled", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "source", "variant", "arch"),
    )
    op.create_table(
        "clone_grants",
        sa.Column("public_key", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text()),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("public_key"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("forge_id", sa.Text(), nullable=False),
        sa.Column("event_name", sa.Text(), nullable=False),
        sa.Column("event", sa.Text()),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Text()),
        sa.Column("replay_of", sa.Integer()),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("deliveries_by_project", "deliveries", ["project", "id"])
    op.create_table(
        "gate_findings",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "number"),
    )
    op.create_table(
        "gate_reports",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_table(
        "inspections",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
        sa.UniqueConstraint("key"),
    )
    op.create_table(
        "kernel_reports",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_table(
        "kernels",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("arch", sa.Text(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("registers", sa.BigInteger(), nullable=False),
        sa.Column("spills", sa.BigInteger(), nullable=False),
        sa.Column("stack_bytes", sa.BigInteger(), nullable=False),
        sa.Column("shared_bytes", sa.BigInteger(), nullable=False),
        sa.Column("constant_bytes", sa.BigInteger(), nullable=False),
        sa.Column("code_bytes", sa.BigInteger(), nullable=False),
        sa.Column("occupancy", sa.Double(), nullable=False),
        sa.Column("step", sa.Text()),
        sa.Column("image", sa.Text(), nullable=False),
        sa.Column("callees", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "number"),
    )
    op.create_index("kernels_by_arch", "kernels", ["build", "arch", "number"])
    op.create_index("kernels_by_code_bytes", "kernels", ["build", "code_bytes", "number"])
    op.create_index("kernels_by_constant_bytes", "kernels", ["build", "constant_bytes", "number"])
    op.create_index("kernels_by_occupancy", "kernels", ["build", "occupancy", "number"])
    op.create_index("kernels_by_registers", "kernels", ["build", "registers", "number"])
    op.create_index("kernels_by_shared_bytes", "kernels", ["build", "shared_bytes", "number"])
    op.create_index("kernels_by_spills", "kernels", ["build", "spills", "number"])
    op.create_index("kernels_by_stack_bytes", "kernels", ["build", "stack_bytes", "number"])
    op.create_index("kernels_by_variant", "kernels", ["build", "variant", "number"])
    op.create_table(
        "needs",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("needed", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "needed", "step"),
    )
    op.create_table(
        "pins",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("pinned_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_table(
        "project_builds",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("commit_id", sa.Text(), nullable=False),
        sa.Column("delivery_key", sa.Text()),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.Double()),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_index("project_builds_by_key", "project_builds", ["project", "delivery_key"])
    op.create_index(
        "project_builds_by_ref", "project_builds", ["project", "kind", "name", "position"]
    )
    op.create_table(
        "pull_comments",
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("number", sa.Text(), nullable=False),
        sa.Column("marker", sa.Text(), nullable=False),
        sa.Column("comment", sa.BigInteger()),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project", "number"),
    )
    op.create_table(
        "steps",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("waiting_for", sa.Integer(), nullable=False),
        sa.Column("run", sa.Integer()),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("memory", sa.BigInteger(), nullable=False),
        sa.Column("requires", sa.Text()),
        sa.Column("reuse", sa.Text()),
        sa.Column("why", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.Column("settled", sa.Integer()),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "name"),
    )
    op.create_index("steps_by_cost", "steps", ["build", "state", "lane", "cost"])
    op.create_index("steps_by_run", "steps", ["run"])
    op.create_index("steps_by_settled", "steps", ["build", "settled"])
    op.create_table(
        "verifications",
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("rebuild", sa.Text()),
        sa.Column("outcome", sa.Text()),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("waits_until", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("verifications_by_build", "verifications", ["build"])
    op.create_index("verifications_by_outcome", "verifications", ["outcome"])
    op.create_table(
        "notices",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("delivery", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("awaits", sa.Integer()),
        sa.Column("base_url", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("lease_token", sa.Text()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.ForeignKeyConstraint(["delivery"], ["deliveries.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("notices_by_delivery", "notices", ["delivery"])
    op.create_index("notices_by_lease", "notices", ["lease_until"])
    op.create_index("notices_by_state", "notices", ["state", "project", "stream"])
