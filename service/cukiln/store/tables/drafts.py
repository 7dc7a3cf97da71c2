"""What drafts know. None of it is a cache entry: it only points to those of real compiles."""

from sqlalchemy import Boolean, Column, Table, Text, false

from cukiln.store.tables.columns import build_key, metadata, required

fingerprints = Table(
    "fingerprints",
    metadata,
    # A text's key, or with no fingerprint that of an action whose texts have theirs.
    Column("key", Text, primary_key=True),
    required("fingerprint", Text),
)

likenesses = Table(
    "likenesses",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    # The result of a real compile that had it, in the phase cache.
    required("phase_key", Text),
    Column("refuted", Boolean, nullable=False, server_default=false()),
)

# What a draft took on likeness, for a real compile of the same text or action to confirm or refute.
claims = Table(
    "claims",
    metadata,
    Column("key", Text, primary_key=True),
    build_key(),
    Column("fingerprint", Text, primary_key=True),
    required("step", Text),
    # The digest of the PTX, or of the action's outputs.
    required("taken", Text),
)
