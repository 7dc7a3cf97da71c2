"""Builds that are kept for good, and when periodic work was last begun."""

from sqlalchemy import Column, Double, Table, Text

from cukiln.store.tables.columns import build_key, metadata, required

pins = Table("pins", metadata, build_key(), required("note", Text), required("pinned_at", Double))

chores = Table(
    "chores", metadata, Column("name", Text, primary_key=True), required("begun_at", Double)
)
