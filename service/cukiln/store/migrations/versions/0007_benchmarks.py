"""What benchmarks measured."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _build() -> sa.Column[int]:
    owner = sa.ForeignKey("builds.seq", ondelete="CASCADE")
    return sa.Column("build", sa.Integer(), owner, primary_key=True)


def upgrade() -> None:
    op.add_column("builds", sa.Column("benchmarks", sa.Text()))
    op.create_table("benchmark_reports", _build(), sa.Column("summary", sa.Text(), nullable=False))
    op.create_table(
        "timings",
        _build(),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
    )
    op.create_index("timings_by_series", "timings", ["build", "series"])
