"""Which of the things that steps require some worker has lately said that it has."""

from sqlalchemy import Column, Double, Table, Text

from cukiln.store.tables import metadata, required

offers = Table(
    "offers",
    metadata,
    Column("requirement", Text, primary_key=True),
    required("seen_at", Double),
)
