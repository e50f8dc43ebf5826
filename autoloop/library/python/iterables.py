"""The builtins and `itertools` functions that make iterables, and the containers that collect them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autoloop.ir.cropping import OPEN
from autoloop.library import known
from autoloop.library.table import call, implements
from autoloop.operators import NO_VALUE
from autoloop.staging.containers import lists
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import Body, Stop, for_each
from autoloop.staging.control.steps import Fit, Lazy, Range, Source, Steps, make_range, pull, range_steps, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state import hidden_state, objects
from autoloop.staging.templates.rows import as_column, length_of, room_for_window
from autoloop.values import integers, operands
from autoloop.values.array import Array
from autoloop.values.checks import raise_when
from autoloop.values.integers import Int
from autoloop.values.traced import Kind

MISSING: Any = object()
_FEW = 16
implements(range, always=True)(make_range)


def generator(iterable: Any, element: Callable[[Any], Any], when: Any = None, nested: bool = False) -> Lazy:
    def items() -> Iterator[Any]:
        for item in pull(source_of(iterable)):
            if when is None or when(item):
                yield from element(item) if nested else (element(item),)

    def source() -> Source:
        inner = None if when or nested else source_of(iterable)
        if isinstance(inner, Steps):
            return inner._replace(at=lambda k: element(inner.at(k)))
        return items() if inner is None else map(element, inner)

    def push(body: Body, stop: Stop) -> None:
        def produce(item: Any) -> None:
            for_each(element(item), body, stop) if nested else body(element(item))

        def step(item: Any) -> None:
            branches.cond(when is None or truth(when(item)), lambda: produce(item), lambda: None)

        for_each(iterable, step, stop)

    return Lazy(source, push, filters=when is not None or nested)


def _zipped(iterables: Sequence[Any], strict: bool = False) -> Source:
    shared = [each for each in iterables if isinstance(each, Lazy)]
    if len(set(map(id, shared))) < len(shared):
        # `zip(it, it)` takes turns on one iterator.
        return zip(*(each if isinstance(each, Lazy) else pull(source_of(each)) for each in iterables), strict=strict)
    sources = list(map(source_of, iterables))
    steps = [source for source in sources if isinstance(source, Steps)]
    if not sources or len(steps) < len(sources):
        return zip(*map(pull, sources), strict=strict)

    def length() -> Int | None:
        lengths = [n for each in steps if (n := each.length()) is not None]
        return functools.reduce(integers.minimum, lengths) if lengths else None

    for each in steps[1:] if strict else ():
        counts = (integers.maximum(source.length(), 0) for source in (each, steps[0]))
        raise_when(integers.negate(integers.equal(*counts)), ValueError, "zip() arguments have different lengths")
    return Steps(length, lambda k: tuple(each.at(k) for each in steps), max(each.fit for each in steps))


implements(zip, always=True, takes_choices=True)(
    lambda *iterables, strict=False: Lazy(lambda: _zipped(iterables, strict))
)


@implements(itertools.count, always=True)
def _count(start: Any = 0, step: Any = 1) -> Lazy:
    return Lazy(lambda: Steps(lambda: None, lambda k: start + k * step))


@implements(itertools.repeat, always=True, takes_choices=True)
def _repeat(object: Any, times: Any = None) -> Lazy:
    return Lazy(lambda: Steps(lambda: None if times is None else integers.as_index(times), lambda k: object))


@implements(enumerate, always=True, takes_choices=True)
def _enumerate(iterable: object, start: Any = 0) -> Lazy:
    start = integers.as_index(start)

    def push(body: Body, stop: Stop) -> None:
        count = start

        def step(item: Any) -> None:
            nonlocal count
            count += 1
            body((count - 1, item))

        for_each(iterable, step, stop)

    pushed = isinstance(iterable, Lazy) and iterable.push is not None
    return Lazy(lambda: _zipped((_count(start), iterable)), push if pushed else None)


@implements(reversed, always=True, takes_choices=True)
def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, (Lazy, set)):
        raise TypeError("the object is not reversible")
    if objects.keeps_state_in_attributes(type(sequence)):
        return call(list, reversed(sequence))
    if not isinstance(steps := source_of(sequence), Steps):
        return reversed(sequence)
    length = steps.length()
    return Lazy(lambda: Steps(lambda: length, lambda k: steps.at(integers.sub(integers.sub(length, 1), k)), steps.fit))


@implements(map, always=True, takes_choices=True)
def _map(function: Any, *iterables: Any) -> Lazy:
    if len(iterables) == 1:
        return generator(iterables[0], lambda item: call(function, item))
    return generator(call(zip, *iterables), lambda items: call(function, *items))


@implements(filter, always=True, takes_choices=True)
def _filter(function: Any, iterable: Any) -> Lazy:
    return generator(iterable, lambda item: item, lambda item: item if function is None else call(function, item))


def _as_steps(iterable: Any) -> Steps:
    source = source_of(iterable)
    return source if isinstance(source, Steps) else _as_steps(list(source))


@implements(itertools.product, always=True, takes_choices=True)
def _product(*iterables: Any, repeat: int = 1) -> Lazy:
    pools = [_as_steps(list(each) if type(each) is list else each) for each in iterables] * repeat.__index__()
    sizes: list[Any] = [integers.maximum(pool.length(), 0) for pool in pools]

    def at(k: Any) -> tuple[Any, ...]:
        items = []
        for pool, size in zip(pools[::-1], sizes[::-1]):
            k, index = divmod(k, integers.maximum(size, 1))
            items.append(pool.at(index))
        return tuple(items[::-1])

    def push(body: Body, stop: Stop, chosen: tuple[Any, ...] = ()) -> None:
        if len(chosen) == len(pools):
            body(chosen)
        else:
            for_each(Lazy(lambda: pools[len(chosen)]), lambda item: push(body, stop, (*chosen, item)), stop)

    total = functools.reduce(operator.mul, sizes, 1)
    return Lazy(lambda: Steps(lambda: total, at, max((pool.fit for pool in pools), default=Fit.ARRAY)), push)


@implements(itertools.permutations, always=True, takes_choices=True)
def _permutations(iterable: object, r: Any = None) -> Any:
    pool = _as_steps(list(iterable) if type(iterable) is list else iterable)
    size = max(operator.index(pool.length()), 0)
    count = size if r is None else operator.index(r)
    if (total := math.perm(size, count)) > OPEN:
        return itertools.permutations(map(pool.at, range(size)), count)

    def at(k: Any) -> tuple[Any, ...]:
        """Each digit of `k` picks among the items that those before it have left."""
        places: list[Any] = []
        for left in range(size - count + 1, size + 1):
            k, digit = divmod(k, left)
            places = [digit, *(place + (place >= digit) for place in places)]
        return tuple(pool.at(integers.within(place, 0, size - 1)) for place in places)

    return Lazy(lambda: Steps(lambda: total, at, pool.fit))


@implements(np.ndindex, always=True)
def _ndindex(*shape: Any) -> Lazy:
    return _product(*map(make_range, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))


@implements(np.ndenumerate, always=True)
def _ndenumerate(arr: Any) -> Lazy:
    array = operands.as_array(arr)
    return generator(_ndindex(array.shape), lambda index: (index, array[index]))


@implements(itertools.pairwise, always=True, takes_choices=True)
def _pairwise(iterable: Any) -> Lazy:
    steps = _as_steps(iterable)
    return Lazy(
        lambda: Steps(
            lambda: integers.sub(steps.length(), 1), lambda k: (steps.at(k), steps.at(integers.add(k, 1))), steps.fit
        )
    )


@implements(itertools.chain, always=True, takes_choices=True)
def _chain(*iterables: Any) -> Lazy:
    return generator(iterables, lambda each: generator(each, lambda item: item), None, True)


@implements(itertools.islice, always=True)
def _islice(iterable: object, *bounds: Any) -> Lazy:
    part = slice(*bounds)
    first, step = integers.as_index(0 if part.start is None else part.start), part.step
    last = None if part.stop is None else integers.as_index(part.stop)
    step = 1 if step is None else integers.as_index(step)
    for number, least in ((first, 0), (0 if last is None else last, 0), (step, 1)):
        raise_when(integers.less(number, least), ValueError, "islice() takes no negative index, and a positive step")

    def source() -> Source:
        inner = source_of(iterable) if not isinstance(iterable, Iterator) else iterable
        if not isinstance(inner, Steps):
            return itertools.islice(inner, *bounds)
        length = inner.length()
        positions = range_steps(Range(first, length if last is None else integers.minimum(last, length), step))
        return Steps(positions.length, lambda k: inner.at(positions.at(k)), inner.fit)

    return Lazy(source)


@implements(itertools.cycle, always=True)
def _cycle(iterable: Any) -> Lazy:
    steps = _as_steps(iterable)
    length = integers.maximum(steps.length(), 0)
    if (empty := integers.equal(length, 0)) is not False:
        return Lazy(lambda: iter(())) if empty is True else empty.constant("as the length of what `cycle` repeats")
    return Lazy(lambda: Steps(lambda: None, lambda k: steps.at(k % length), steps.fit))


@implements(iter, always=True)
def _iter(iterable: object, *sentinel: Any) -> Any:
    if sentinel:
        return known.adopted(iter(functools.partial(call, iterable), *sentinel))
    return iterable if isinstance(iterable, Iterator) else Lazy(lambda: source_of(iterable))


@implements(next, always=True)
def _next(iterator: Any, default: Any = MISSING) -> Any:
    if isinstance(iterator, Lazy) and iterator.native is None and iterator.filters:
        return _first(iterator, default)
    try:
        if objects.keeps_state_in_attributes(type(iterator)):
            return call(type(iterator).__next__, iterator)
        if not isinstance(iterator, Lazy):
            hidden_state.touch(iterator)
        return next(iterator)
    except StopIteration:
        if default is MISSING:
            raise
        return default


def _first(items: Lazy, default: Any) -> Any:
    found, value = False, NO_VALUE if default is MISSING else default

    def step(item: Any) -> None:
        nonlocal found, value
        found, value = True, item

    for_each(items, step, lambda: found)
    if default is MISSING:
        raise_when(integers.negate(found), StopIteration, "")
    return value


@implements(list, always=True, takes_choices=True)
def new_list(iterable: Any = ()) -> list[Any]:
    if type(iterable) in (list, tuple) or (isinstance(iterable, range) and len(iterable) <= 2**20):
        return list(iterable)
    if isinstance(iterable, Array) and iterable.ndim == 1 and iterable.bounds[0] > _FEW:
        return array_items(iterable, iterable.kind)
    if isinstance(iterable, Array) and not iterable.is_window:
        return list(pull(source_of(iterable)))
    items: list[Any] = []
    for_each(iterable, lambda item: items.append(item))
    length = length_of(items)
    return lists.items(items) if isinstance(length, int) and length <= _FEW else items


def array_items(array: Array, kind: Kind) -> list[Any]:
    column = as_column(array.load(), room_for_window(array.shape[0], array.bounds[0]))
    return lists.of_numbers(column, array.shape[0], kind, array.origins)


def _each(iterable: Any) -> list[Any]:
    return lists.items(new_list(iterable))


implements(tuple, always=True, takes_choices=True)(
    lambda iterable=(): iterable if type(iterable) is tuple else tuple(_each(iterable))
)
implements(frozenset, always=True)(lambda iterable=(): frozenset(pull(source_of(iterable))))


def new_dict(pairs: Any) -> Any:
    return call(dict, pairs)
