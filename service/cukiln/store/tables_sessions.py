"""Browsers' sessions, and the one-time codes that start them."""

from sqlalchemy import Column, Double, Index, Table, Text

from cukiln.store.tables import metadata, required

sessions = Table(
    "sessions",
    metadata,
    Column("secret_digest", Text, primary_key=True),
    required("kind", Text),
    # Not the token's id, which a token from the settings keeps when its secret is replaced.
    required("token_digest", Text),
    required("expires_at", Double),
    Index("sessions_by_expiry", "expires_at"),
)
