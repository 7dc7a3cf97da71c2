"""The dashboard: pages that are rendered on the server, from the same layer as the API."""
