"""Artifacts that are links, the archs that a build really made, and a project's added packages."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("artifacts", sa.Column("link", sa.Text(), nullable=True))
    op.add_column("builds", sa.Column("built_archs", sa.Text(), nullable=True))
    op.create_table(
        "added_packages",
        sa.Column("project", sa.Text(), primary_key=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("packages", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
    )
