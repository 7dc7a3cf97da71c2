"""Describes a build to a user's own machine: a step's sandbox, and commands for an editor."""
