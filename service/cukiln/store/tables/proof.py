"""Signed provenance, and the rebuilds that check a build."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, Table, Text

from cukiln.store.tables.columns import build_key, metadata, required

attestations = Table(
    "attestations",
    metadata,
    build_key(),
    # Empty, like the envelope, for a build that is never signed.
    Column("key_id", Text, primary_key=True),
    required("envelope", Text),
    required("sbom", Text),
)

verifications = Table(
    "verifications",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("build", Integer, ForeignKey("builds.seq", ondelete="CASCADE"), nullable=False),
    # The id of the build that does it again.
    Column("rebuild", Text),
    Column("outcome", Text),
    required("report", Text),
    required("created_at", Double),
    Index("verifications_by_build", "build"),
    Index("verifications_by_outcome", "outcome"),
    sqlite_autoincrement=True,
)
