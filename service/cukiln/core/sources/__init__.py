"""A project's files: trees, patterns, URLs, and what can be told from them."""
