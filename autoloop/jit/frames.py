"""Room on Python's stack."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

_lock = threading.Lock()
_limits: list[int] = []


@contextlib.contextmanager
def room_for_frames(count: int) -> Iterator[None]:
    """Raises the recursion limit, which all threads share, until the last of them has no more need."""
    with _lock:
        _limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits[0] + count, _limits[-1]))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                sys.setrecursionlimit(limit)
