"""Plans the steps that build and run tests."""
