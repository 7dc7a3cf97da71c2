"""Toolchains on this machine, and the root file system that the sandbox puts around them."""
