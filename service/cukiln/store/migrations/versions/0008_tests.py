"""A build's test counts, and a worker's GPUs."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("builds", sa.Column("tests", sa.Text(), nullable=True))
    op.add_column("workers", sa.Column("gpus", sa.Text(), nullable=True))
