"""`heapq`, `bisect` and `itertools` in plain Python, which is converted as the user's code is.

The real ones are written in C, and so cannot follow a traced comparison. These make the same comparisons in the same
order, so they leave a heap in the same arrangement.
"""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from autoloop.library.python.ordering import is_less
from autoloop.library.python.rewritten import rewritten, rewritten_generator
from autoloop.library.table import implements
from autoloop.operators import NO_VALUE


def _rule(*functions: Any, generator: bool = False) -> Callable[[Any], Any]:
    convert = rewritten_generator if generator else rewritten
    return lambda function: implements(*functions, always=True)(convert(function))


@rewritten
def _rise(heap: list[Any], top: int, at: int, item: Any) -> None:
    """Put `item` at `at`, or as far towards `top` as it belongs."""
    while at > top and is_less(item, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = item


@rewritten
def _sink(heap: list[Any], top: int, item: Any) -> None:
    """Fill the hole at `top` from the lesser children down to a leaf, and let `item` rise from there."""
    at, size = top, len(heap)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and not is_less(heap[child], heap[child + 1]):
            child += 1
        heap[at] = heap[child]
        at = child
    _rise(heap, top, at, item)


@_rule(heapq.heappush)
def _heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@_rule(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@_rule(heapq.heappop)
def _heappop(heap: list[Any]) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@_rule(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any) -> Any:
    return _heapreplace(heap, item) if heap and is_less(heap[0], item) else item


@_rule(heapq.heapify)
def _heapify(heap: list[Any]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


@_rule(heapq.nsmallest)
def _nsmallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


@_rule(heapq.nlargest)
def _nlargest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


@rewritten
def _bisect(right: bool, a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    lo, hi = int(lo), len(a) if hi is None else int(hi)
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if is_less(x, item) if right else not is_less(item, x):
            hi = middle
        else:
            lo = middle + 1
    return lo


@rewritten
def _insort(right: bool, a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(right, a, x if key is None else key(x), lo, hi, key=key), x)


implements(bisect.bisect_left)(functools.partial(_bisect, False))
implements(bisect.bisect_right)(functools.partial(_bisect, True))
implements(bisect.insort_left, always=True)(functools.partial(_insort, False))
implements(bisect.insort_right, always=True)(functools.partial(_insort, True))


@_rule(itertools.accumulate, generator=True)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    started, total = initial is not None, NO_VALUE
    if started:
        total = initial
        yield total
    for item in iterable:
        total = (func or operator.add)(total, item) if started else item
        started = True
        yield total


@_rule(itertools.takewhile, generator=True)
def _takewhile(predicate: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            break
        yield item


@_rule(itertools.dropwhile, generator=True)
def _dropwhile(predicate: Any, iterable: Any) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@_rule(itertools.compress, generator=True)
def _compress(data: Any, selectors: Any) -> Iterator[Any]:
    for item, selected in zip(data, selectors):
        if selected:
            yield item


@rewritten_generator
def _ascending(pool: list[Any], count: int, first: int, gap: int) -> Iterator[tuple[Any, ...]]:
    """`count` items from position `first` on, each at least `gap` after the last."""
    if count == 0:
        yield ()
    else:
        for at in range(first, len(pool)):
            for rest in _ascending(pool, count - 1, at + gap, gap):
                yield (pool[at], *rest)


@rewritten
def _combinations(gap: int, iterable: Any, r: int) -> Any:
    if r < 0:
        raise ValueError("r must be non-negative")
    return _ascending(list(iterable), operator.index(r), 0, gap)


implements(itertools.combinations)(functools.partial(_combinations, 1))
implements(itertools.combinations_with_replacement)(functools.partial(_combinations, 0))
