"""What benchmarks measured."""

from sqlalchemy import Column, Index, Integer, Table, Text

from cukiln.store.tables.columns import build_key, metadata, required

benchmark_reports = Table("benchmark_reports", metadata, build_key(), required("summary", Text))

timings = Table(
    "timings",
    metadata,
    build_key(),
    Column("number", Integer, primary_key=True),
    # Equal in all builds for one benchmark, variant, kind of GPU, kernel and launch shape.
    required("series", Text),
    # Its benchmark, variant and name, in lower case.
    required("words", Text),
    required("document", Text),
    Index("timings_by_series", "build", "series"),
)
