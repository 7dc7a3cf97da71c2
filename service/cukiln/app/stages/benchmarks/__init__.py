"""Builds a recipe's benchmarks, has them timed in turn with the baseline's, and reports them."""
