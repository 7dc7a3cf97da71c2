"""Builds real projects from their source archives: python -m benchmarks.corpus"""
