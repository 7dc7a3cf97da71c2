"""A file system that a test can fill. Mounting one needs root."""

import subprocess
from contextlib import contextmanager


@contextmanager
def small_disk(folder, size):
    """Makes the folder, and mounts a disk of that many bytes on it."""
    folder.mkdir(parents=True)
    options = f"size={size},mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def resize(folder, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
