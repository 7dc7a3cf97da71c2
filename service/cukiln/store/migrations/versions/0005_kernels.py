"""Kernel reports, inspections and the gates' findings."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "readings",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("reading", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "gate_findings",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "number"),
    )
    op.create_table(
        "gate_reports",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_table(
        "inspections",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
        sa.UniqueConstraint("key"),
    )
    op.create_table(
        "kernel_reports",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build"),
    )
    op.create_table(
        "kernels",
        sa.Column("build", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("arch", sa.Text(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("registers", sa.BigInteger(), nullable=False),
        sa.Column("spills", sa.BigInteger(), nullable=False),
        sa.Column("stack_bytes", sa.BigInteger(), nullable=False),
        sa.Column("shared_bytes", sa.BigInteger(), nullable=False),
        sa.Column("constant_bytes", sa.BigInteger(), nullable=False),
        sa.Column("code_bytes", sa.BigInteger(), nullable=False),
        sa.Column("occupancy", sa.Double(), nullable=False),
        sa.Column("step", sa.Text(), nullable=True),
        sa.Column("image", sa.Text(), nullable=False),
        sa.Column("callees", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "number"),
    )
    op.create_index("kernels_by_arch", "kernels", ["build", "arch", "number"], unique=False)
    op.create_index(
        "kernels_by_code_bytes", "kernels", ["build", "code_bytes", "number"], unique=False
    )
    op.create_index(
        "kernels_by_constant_bytes", "kernels", ["build", "constant_bytes", "number"], unique=False
    )
    op.create_index(
        "kernels_by_occupancy", "kernels", ["build", "occupancy", "number"], unique=False
    )
    op.create_index(
        "kernels_by_registers", "kernels", ["build", "registers", "number"], unique=False
    )
    op.create_index(
        "kernels_by_shared_bytes", "kernels", ["build", "shared_bytes", "number"], unique=False
    )
    op.create_index("kernels_by_spills", "kernels", ["build", "spills", "number"], unique=False)
    op.create_index(
        "kernels_by_stack_bytes", "kernels", ["build", "stack_bytes", "number"], unique=False
    )
    op.create_index("kernels_by_variant", "kernels", ["build", "variant", "number"], unique=False)
