"""Plans the steps that build and run tests. A benchmark's program is built and run alike."""
