"""Rules for a project's own build (a driver): its nvcc calls, archs, options and products."""
