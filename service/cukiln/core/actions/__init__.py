"""Actions and their results, what they read, and why they run."""
