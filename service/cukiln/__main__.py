"""`python -m cukiln` is the `cukiln` command."""

from cukiln.cli.main import main

main()
