"""The formats of proof, which the service writes and the CLI checks. No server library here."""
