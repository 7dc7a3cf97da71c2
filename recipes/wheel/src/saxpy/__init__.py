from array import array

from saxpy import _saxpy


def saxpy(a, x, y):
    """a * x + y for two sequences of numbers, computed on the GPU."""
    result = array("f", y)
    _saxpy.saxpy(a, array("f", x), result)
    return list(result)
