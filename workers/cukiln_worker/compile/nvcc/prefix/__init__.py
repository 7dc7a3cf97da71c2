"""Preprocesses the includes that several sources begin with only once.

A source's text is then an earlier source's text up to the seam, where its last include returned,
followed by what gcc makes of the remaining lines when it is given the macros of that moment.

This is safe because the result is byte for byte gcc's own, or is not used:

- The command, the source up to its last `#include`, and every path that was looked at are the same.
- The earlier text was silent, and names its source only in line markers.
- The method, applied to the earlier source, gave that source's real text.
- The remaining lines are silent, include nothing, and use nothing whose state gcc does not list.
"""
