"""Drafts: their fingerprints, what they took on likeness, and a build's count of that."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "builds", sa.Column("likenesses", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column(
        "runs", sa.Column("is_draft", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "fingerprints",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
    )
    op.create_table(
        "likenesses",
        sa.Column("fingerprint", sa.Text(), primary_key=True),
        sa.Column("phase_key", sa.Text(), nullable=False),
        sa.Column("refuted", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "claims",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column(
            "build", sa.Integer(), sa.ForeignKey("builds.seq", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("fingerprint", sa.Text(), primary_key=True),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("taken", sa.Text(), nullable=False),
    )
