"""Takes sources and recipes in, and resolves a request from them."""
