"""Has workers run a toolchain's tools on a finished build: listings and spills."""
