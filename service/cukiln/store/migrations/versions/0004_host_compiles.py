"""A build's counts of host compiles, and how far a running driver is."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("host_compiles_total", "host_compiles_done", "host_compiles_reused"):
        op.add_column("builds", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("outlook", sa.Text()))
