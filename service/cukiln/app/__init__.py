"""The application layer, shared by the REST API and the workers."""
