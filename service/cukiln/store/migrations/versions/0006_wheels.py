"""Matrices of builds, and the package indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("builds", sa.Column("matrix", sa.Integer()))
    op.add_column("builds", sa.Column("label", sa.Text()))
    op.create_index("builds_by_matrix", "builds", ["matrix"])
    op.create_table(
        "published_wheels",
        sa.Column("index_name", sa.Text(), primary_key=True),
        sa.Column("file", sa.Text(), primary_key=True),
        sa.Column(
            "build", sa.Integer(), sa.ForeignKey("builds.seq", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("flavour", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("metadata_sha256", sa.Text(), nullable=False),
        sa.Column("requires_python", sa.Text()),
        sa.Column("published_at", sa.Double(), nullable=False),
    )
    op.create_index("published_wheels_by_project", "published_wheels", ["index_name", "project"])
    op.create_index("published_wheels_by_build", "published_wheels", ["build"])
