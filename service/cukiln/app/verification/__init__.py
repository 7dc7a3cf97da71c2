"""Provenance, bundles, and the rebuilds that verify a build."""
