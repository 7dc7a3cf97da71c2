"""Says why a build failed and how to fix it, from its logs and its sources."""
