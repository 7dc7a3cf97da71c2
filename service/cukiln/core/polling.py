"""How often to look at work that is under way. Each look takes CPU from the compilers."""

_SHARE = 0.02


def poll_interval(waited: float, least: float, most: float) -> float:
    """Seconds until the next look, so that the end is seen late by a small share of the wait."""
    return min(max(waited * _SHARE, least), most)
