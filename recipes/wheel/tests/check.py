"""With --gpu it runs the kernel. Without, it checks what needs no GPU."""

import sys

from saxpy import saxpy

assert saxpy(2, [], []) == []
if "--gpu" in sys.argv:
    assert saxpy(2, range(1000), [1] * 1000) == [2 * n + 1 for n in range(1000)]
