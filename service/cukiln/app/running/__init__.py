"""What the stages of tests and of benchmarks share: what was built, and where it can run."""
