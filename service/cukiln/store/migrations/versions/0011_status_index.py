"""Lists the builds of one status without sorting them all."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_index("builds_by_status_and_age", "builds", ["status", "seq"], unique=False)
