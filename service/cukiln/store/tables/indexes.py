"""The wheels in the package indexes. A row never changes, and keeps its build for good."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text

from cukiln.store.tables.columns import metadata, required

published_wheels = Table(
    "published_wheels",
    metadata,
    Column("index_name", Text, primary_key=True),
    Column("file", Text, primary_key=True),
    Column("build", Integer, ForeignKey("builds.seq", ondelete="CASCADE"), nullable=False),
    # As PEP 503 normalises it.
    required("project", Text),
    required("version", Text),
    # What cukiln added to the version, such as cu128torch2.9.
    required("flavour", Text),
    required("sha256", Text),
    required("size", BigInteger),
    required("metadata_sha256", Text),
    Column("requires_python", Text),
    required("published_at", Double),
    Index("published_wheels_by_project", "index_name", "project"),
    Index("published_wheels_by_build", "build"),
)
