"""Runs benchmarks: builds the timer, and runs the sides of a trial in turn."""
