"""Builds that took compiles on likeness: what they may not do, and how they are found out."""
