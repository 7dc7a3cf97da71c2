"""Lets a plain dataclass describe its fields in the API, without importing pydantic."""

DESCRIBED = {"use_attribute_docstrings": True}
"""As a dataclass's `__pydantic_config__`, it publishes the docstring below each field."""
