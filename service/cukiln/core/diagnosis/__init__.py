"""Says why a build failed and what will mend it, from its logs and its sources."""
