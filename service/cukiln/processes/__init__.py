"""Runs the API and supervises its Redis and worker. The CLI starts it, and never imports it."""
