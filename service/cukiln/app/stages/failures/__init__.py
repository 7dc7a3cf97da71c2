"""Explains a failed step, and starts the build again where a change may mend it."""
