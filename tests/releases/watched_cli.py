"""Runs `cukiln` as a script, and then prints the environment variables that its own code read."""

import atexit
import os
import sys

read = set()


def noting(look_up):
    def noted(environment, name, *default):
        if sys._getframe(1).f_globals["__name__"].partition(".")[0] == "cukiln":
            read.add(name)
        return look_up(environment, name, *default)

    return noted


if __name__ == "__main__":
    kind = type(os.environ)
    kind.get, kind.__getitem__ = noting(kind.get), noting(kind.__getitem__)
    atexit.register(lambda: print("\n", *read))

    from cukiln.cli.main import main

    main()
