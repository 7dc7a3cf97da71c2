"""Kernel reports, what they are made from, and what the gates found."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from cukiln.store.tables.columns import build_key, metadata, required

SORTED_FIGURES = (
    "registers",
    "spills",
    "stack_bytes",
    "shared_bytes",
    "constant_bytes",
    "code_bytes",
    "occupancy",
)
UNKNOWN = -1
"""In place of null, which SQLite and PostgreSQL sort at opposite ends."""

readings = Table(
    "readings",
    metadata,
    Column("digest", Text, primary_key=True),
    required("format", Integer),
    required("reading", Text),
)

kernel_reports = Table("kernel_reports", metadata, build_key(), required("summary", Text))

kernels = Table(
    "kernels",
    metadata,
    build_key(),
    # Rises with the name, which can be too long to index.
    Column("number", Integer, primary_key=True),
    required("variant", Text),
    required("arch", Text),
    # Its name, symbol and source, in lower case.
    required("words", Text),
    *(required(name, Double if name == "occupancy" else BigInteger) for name in SORTED_FIGURES),
    # The step that compiled it, where that is known.
    Column("step", Text),
    # The digest of the cubin or PTX that holds it.
    required("image", Text),
    required("callees", Text),
    required("document", Text),
    *(
        Index(f"kernels_by_{name}", "build", name, "number")
        for name in (*SORTED_FIGURES, "variant", "arch")
    ),
)

# Builds that the service starts for itself, to run a toolchain's tools. No list shows them.
inspections = Table("inspections", metadata, build_key(), Column("key", Text, unique=True))

gate_reports = Table("gate_reports", metadata, build_key(), required("summary", Text))

gate_findings = Table(
    "gate_findings",
    metadata,
    build_key(),
    Column("number", Integer, primary_key=True),
    required("document", Text),
)
