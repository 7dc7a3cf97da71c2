"""Makes, stores and serves kernel reports, listings, diffs and the gates' results."""
