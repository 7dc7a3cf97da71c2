"""`build_wheel.py FOLDER SETTINGS`: has the project's backend write its wheel to FOLDER."""

from __future__ import annotations

import json
import sys

from build import BuildBackendException, BuildException, ProjectBuilder


def main(folder: str, encoded_settings: str) -> int:
    settings = json.loads(encoded_settings)
    try:
        builder = ProjectBuilder(".")
        if unmet := builder.check_dependencies("wheel", settings):
            for requirement in sorted({chain[0] for chain in unmet}):
                print(f"cukiln: the backend requires {requirement}")
            return 1
        builder.build("wheel", folder, settings)
    except (BuildBackendException, BuildException) as error:
        # Where the backend could not even be imported, only this says which module was missing.
        print(getattr(getattr(error, "exception", None), "traceback", ""), error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
