"""Bundles, signatures and comparing rebuilds. The CLI uses it, so it loads no server library."""
