"""Toolchains and GPU archs: how they are named, pinned and chosen."""
