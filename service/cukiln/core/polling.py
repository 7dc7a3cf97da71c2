"""How often to poll work that is under way. Each poll takes CPU from the compilers."""

_SHARE = 0.02


def poll_interval(waited: float, least: float, most: float) -> float:
    """Seconds until the next poll: 2% of the time waited so far, within the two bounds."""
    return min(max(waited * _SHARE, least), most)
