"""All that a worker knows of the service."""
