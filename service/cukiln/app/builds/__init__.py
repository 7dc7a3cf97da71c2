"""The life of a build: submitted, advanced step by step, concluded and shown."""
