"""Runs a compile so that the files it reads are known, which is what the compile cache needs."""
