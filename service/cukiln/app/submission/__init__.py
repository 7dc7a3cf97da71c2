"""Turns a request into a build."""
