"""The two ways to run the canonical sandbox: bubblewrap and Docker."""
