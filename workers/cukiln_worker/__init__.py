"""Runs actions in sandboxes, as Celery tasks."""
