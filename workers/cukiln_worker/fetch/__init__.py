"""Brings git commits and pinned downloads into the blob store, apart from any build."""
