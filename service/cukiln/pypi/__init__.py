"""Pins, downloads and installs Python environments. No package's code runs here."""
