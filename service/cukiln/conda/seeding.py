"""Gives gcc a fixed seed where it would write a random one: under LTO and coverage.

A rule in gcc's specs reaches every call, also nvcc's. Specs cannot name the working folder, so the
rule only has the driver run its programs through a script, which computes the seed.
"""

from pathlib import Path

SEEDER = "#!/bin/bash -p\n" + (Path(__file__).with_name("scripts") / "seed_gcc.sh").read_text()
SEEDER_NAME = "cukiln-seed-gcc"
_OPTIONS = (
    *("flto", "flto=*", "flinker-output=rel"),
    *("coverage", "ftest-coverage", "fprofile-arcs", "fprofile-generate*"),
)


def seed_specs(seeder: str) -> str:
    """To be appended to a specs file. `seeder` is where the sandbox sees the script."""
    rule = "%{!frandom-seed*:%{" + "|".join(_OPTIONS) + f":-wrapper {seeder}" + "}}"
    return f"*self_spec:\n+ {rule}\n\n"


def seed_gcc(folder: Path, prefix: str) -> None:
    """`prefix` is where the installed `folder` will be seen."""
    for specs in folder.glob("lib/gcc/*/*/specs"):
        seeder = folder / "libexec" / SEEDER_NAME
        seeder.parent.mkdir(exist_ok=True)
        seeder.write_text(SEEDER)
        seeder.chmod(0o755)
        before = specs.read_text().rstrip("\n")
        # It is a hard link to an unpacked package.
        specs.unlink()
        specs.write_text(f"{before}\n\n{seed_specs(f'{prefix}/libexec/{SEEDER_NAME}')}")
