"""A Python wheel: pins what builds it, then finishes, installs and imports it."""
