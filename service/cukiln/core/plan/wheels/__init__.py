"""Plans the steps of a wheel."""
