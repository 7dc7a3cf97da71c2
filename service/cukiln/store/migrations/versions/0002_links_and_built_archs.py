"""An artifact may be a link to another, and a build records the archs that it really built."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("artifacts", sa.Column("link", sa.Text(), nullable=True))
    op.add_column("builds", sa.Column("built_archs", sa.Text(), nullable=True))
