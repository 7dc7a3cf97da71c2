"""Tokens, browsers' sessions with the one-time codes that start them, and the audit trail."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from cukiln.store.tables.columns import metadata, required

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    required("name", Text),
    required("role", Text),
    Column("secret_digest", Text, nullable=False, unique=True),
    required("created_at", Double),
    Column("expires_at", Double),
    required("revoked", Boolean, False),
)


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


audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    required("at", Double),
    required("token", Text),
    required("token_name", Text),
    required("action", Text),
    required("method", Text),
    required("path", Text),
    Column("subject", Text),
    required("status", Integer),
    Column("address", Text),
    Index("audit_by_time", "at"),
    sqlite_autoincrement=True,
)
