"""Makes a conda prefix link programs that run outside the sandbox, on glibc 2.28 systems."""
