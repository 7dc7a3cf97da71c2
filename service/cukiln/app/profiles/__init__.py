"""Where a build's time went."""
