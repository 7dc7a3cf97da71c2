"""Each step's role and parent, heartbeats, and what lets builds be changed side by side."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ROLES = {
    "source": "name IN ('source', 'source:history') OR name LIKE 'download:%'",
    "toolchain": "name = 'toolchain'",
    "driver": "lane = 'driver'",
    "probe": "name LIKE 'spills:%'",
    "test": "name LIKE '%/test:%' AND name NOT LIKE '%/%/%' AND parent IS NULL",
}


def upgrade() -> None:
    for table, column in (
        ("builds", sa.Column("revision", sa.Integer(), nullable=False, server_default="0")),
        ("builds", sa.Column("wakeups", sa.Integer(), nullable=False, server_default="0")),
        ("builds", sa.Column("avoids", sa.Text())),
        ("builds", sa.Column("avoids_until", sa.Double())),
        ("steps", sa.Column("role", sa.Text(), nullable=False, server_default="build")),
        ("steps", sa.Column("parent", sa.Text())),
        ("steps", sa.Column("toolchain", sa.Text(), nullable=False, server_default="")),
    ):
        op.add_column(table, column)
    op.drop_column("verifications", "waits_until")
    op.create_table(
        "heartbeats",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("until", sa.Double(), nullable=False),
    )
    connection = op.get_bind()
    # A row without its rebuild was left by a process that died between the two.
    op.execute("DELETE FROM verifications WHERE rebuild IS NULL")
    # A build that waited for a first worker was not marked, and must now be looked at again.
    op.execute("UPDATE builds SET dirty = TRUE WHERE finished_at IS NULL")

    # Earlier releases told a step's role and parent by its name.
    adopt = sa.text(
        "UPDATE steps SET parent = :parent WHERE build = :build"
        " AND substr(name, 1, :length) = :prefix"
    )
    drivers = connection.execute(sa.text("SELECT build, name FROM steps WHERE lane = 'driver'"))
    for build, name in drivers.all():
        connection.execute(
            adopt, {"build": build, "parent": name, "prefix": f"{name}@", "length": len(name) + 1}
        )
    for role, condition in _ROLES.items():
        connection.execute(sa.text(f"UPDATE steps SET role = '{role}' WHERE {condition}"))
