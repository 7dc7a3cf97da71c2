"""Where cukiln keeps things. Light enough for the CLI to import."""

import os
from pathlib import Path


def home_folder() -> Path:
    return _folder("CUKILN_HOME", "XDG_DATA_HOME", ".local/share")


def cache_folder() -> Path:
    return _folder("CUKILN_CACHE", "XDG_CACHE_HOME", ".cache")


def recipes_folder() -> Path:
    """The bundled recipes and locks: in the checkout, or beside the installed package."""
    package = Path(__file__).resolve().parent
    if package.parent.name == "service":
        return package.parent.parent / "recipes"
    return package.parent / "cukiln_recipes"


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the closest of its parents that exists."""
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))


def is_writable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.W_OK | os.X_OK)


def _folder(variable: str, xdg_variable: str, fallback: str) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get(xdg_variable) or Path.home() / fallback) / "cukiln"
