"""The compile and step caches, and the history of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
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
        "step_cache",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.add_column("builds", sa.Column("plain_steps", sa.Integer(), nullable=True))
    op.add_column("runs", sa.Column("identity", sa.Text(), nullable=True))
    op.add_column("steps", sa.Column("requires", sa.Text(), nullable=True))
