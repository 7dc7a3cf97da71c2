"""The `cukiln` command: a client of the REST API. It loads no server library."""
