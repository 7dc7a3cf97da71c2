"""The ways in which a replay does less than nvcc would."""

from enum import StrEnum


class Shortcut(StrEnum):
    LINE_BLIND = "line-blind"
    """cicc's result serves a text that differs only in its line numbers."""
    LIKENESS = "likeness"
    """In a draft, it serves a text with the same fingerprint."""
    SHARED_PREFIX = "shared-prefix"
    """The includes that sources begin with are preprocessed once."""
    EARLY_HOST = "early-host"
    """The host side is compiled beside ptxas."""
    HUGE_PAGES = "huge-pages"


MUTATION_TESTED = frozenset((Shortcut.LINE_BLIND, Shortcut.LIKENESS))
"""These rely on cicc's behaviour, so they need an nvcc that has passed the mutation test."""
