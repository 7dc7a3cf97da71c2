"""Projects' troubles, closed pull requests, GitLab's pipelines, and removed projects."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("projects", sa.Column("former_name", sa.Text()))
    op.add_column("deliveries", sa.Column("closes", sa.Text()))
    op.create_index("deliveries_by_closing", "deliveries", ["project", "closes"])
    op.add_column("notices", sa.Column("place", sa.Text()))
    owner = sa.ForeignKey("projects.name", ondelete="CASCADE")
    op.create_table(
        "troubles",
        sa.Column("project", sa.Text(), owner, primary_key=True),
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("remedy", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
