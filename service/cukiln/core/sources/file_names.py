"""The files that a project keeps for cukiln."""

RECIPE_FILE = "cukiln.toml"
LOCK_FILE = "cukiln.lock"
