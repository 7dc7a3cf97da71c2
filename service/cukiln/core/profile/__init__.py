"""Where a build's time went. It is all computed from a list of `Unit`s."""
