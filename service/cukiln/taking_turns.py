"""A lock for each key, so that threads which need the same result compute it only once."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

_P = ParamSpec("_P")
_R = TypeVar("_R")


def taking_turns(key: Callable[..., Hashable]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Calls with the same key run one at a time. The function must remember its own results."""
    locks, guard = WeakValueDictionary[Hashable, threading.Lock](), threading.Lock()

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def in_turn(*arguments: _P.args, **named: _P.kwargs) -> _R:
            with guard:
                lock = locks.setdefault(key(*arguments, **named), threading.Lock())
            with lock:
                return function(*arguments, **named)

        return in_turn

    return decorate
