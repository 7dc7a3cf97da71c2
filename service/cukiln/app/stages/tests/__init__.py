"""Builds and runs a recipe's tests, and reports them."""
