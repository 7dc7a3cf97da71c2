"""The root folder that a sandbox shows: a toolchain, and cukiln's small C programs."""
