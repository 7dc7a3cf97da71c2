"""The workers, what they have lately offered, and the leases that they keep alive."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from cukiln.store.tables.columns import metadata, required

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("executor", Text),
    required("jobs", Integer),
    required("memory_bytes", BigInteger),
    required("gpus", Text),
    required("seen_at", Double),
)


offers = Table(
    "offers",
    metadata,
    Column("requirement", Text, primary_key=True),
    required("seen_at", Double),
)

heartbeats = Table(
    "heartbeats", metadata, Column("token", Text, primary_key=True), required("until", Double)
)
