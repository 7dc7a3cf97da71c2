"""Works on whole toolchains: installs, exports, probes and resolves them."""
