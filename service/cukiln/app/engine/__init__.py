"""Builds, steps, runs and leases. It knows no feature: those are stages."""
