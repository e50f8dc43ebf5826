"""The least template that holds the values of two others."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

from autoloop.ir.cropping import OPEN
from autoloop.staging.state.objects import Pin
from autoloop.staging.templates import wide_numbers
from autoloop.staging.templates.numbers import join_numbers
from autoloop.staging.templates.variants import (
    Listing,
    Number,
    Record,
    Run,
    Template,
    Tensor,
    Variant,
    by_value,
    run_in,
)
from autoloop.tracing.origins import NONE
from autoloop.values import crops
from autoloop.values import raw as raws
from autoloop.values.traced import Kind

Room = Callable[[int, int, Template], tuple[int, Hashable]]
"""Given by a loop: the capacity and limit for a list of `base` items, `growth` more a step, of one template."""

_MOST_SEPARATE_ITEMS = 32


def join_all(templates: Iterable[Template]) -> Template:
    merged: dict[Hashable, Variant] = {}
    for template in templates:
        for variant in template:
            _add(merged, variant, None)
    return _with_windows_absorbing(merged, None)


def join(a: Template, b: Template, room: Room | None = None) -> Template:
    """With `room`, `a` enters a loop's step and `b` leaves it: ranges and lists widen so that this ends."""
    merged = {variant.key: variant for variant in a}
    for variant in b:
        _add(merged, variant, room)
    if room and crops.are_possible():
        _open_growing_arrays(merged)
    return _with_windows_absorbing(merged, room)


def _open_growing_arrays(merged: dict[Hashable, Variant]) -> None:
    """An array that a loop has given three shapes will have more, so the axes that differ lose their bounds."""
    arrays = [variant for variant in merged.values() if isinstance(variant, Tensor)]
    for array in arrays:
        bounds = [other.bounds for other in arrays if other.family == array.family]
        if len(bounds) > 2 and array.family not in merged:
            opened = tuple(OPEN if len(set(sizes)) > 1 else sizes[0] for sizes in zip(*bounds))
            windowed = tuple(size >= OPEN for size in opened)
            merged[array.family] = dataclasses.replace(array, bounds=opened, windowed=windowed, same=None)


def _add(merged: dict[Hashable, Variant], variant: Variant, room: Room | None) -> None:
    variant = wide_numbers.lined_up(merged, variant)
    key = variant.key
    merged[key] = _join_variants(merged[key], variant, room) if key in merged else variant


def _with_windows_absorbing(merged: dict[Hashable, Variant], room: Room | None) -> Template:
    for key, variant in list(merged.items()):
        if isinstance(variant, Tensor) and key != variant.family and variant.family in merged:
            merged[variant.family] = _join_variants(merged[variant.family], merged.pop(key), room)
    return tuple(merged.values())


def _join_variants(a: Variant, b: Variant, room: Room | None) -> Variant:
    if a.same is not None and a.same == b.same:
        return a
    if isinstance(a, Number) and isinstance(b, Number):
        return join_numbers(a, b, widen=room is not None)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        windowed = tuple(x or y or m != n for x, y, m, n in zip(a.windowed, b.windowed, a.bounds, b.bounds))
        bounds, layout = tuple(map(max, a.bounds, b.bounds)), a.layout if a.layout == b.layout else None
        if room and crops.are_possible() and any(a.windowed):
            bounds = tuple(OPEN if new > old else old for old, new in zip(a.bounds, bounds))
        lengths = tuple(x if x == y else None for x, y in zip(a.lengths, b.lengths))
        return Tensor(a.dtype, bounds, windowed, max(a.kind, b.kind), layout, None, a.origins | b.origins, lengths)
    if isinstance(a, Record) and isinstance(b, Record):
        return Record(a.shape, tuple(join(x, y, room) for x, y in zip(a.fields, b.fields)))
    if isinstance(a, Run) and isinstance(b, Run):
        return _join_runs(a, b, room)
    if isinstance(a, Listing) and isinstance(b, Listing):
        return _join_listings(a, b, room)
    return a


def _join_runs(a: Run, b: Run, room: Room | None) -> Run:
    capacity = max(a.capacity, b.capacity)
    start, length = (_count(join_numbers(x, y), capacity, room) for x, y in ((a.start, b.start), (a.length, b.length)))
    item, origins = join(a.item, b.item, room), a.origins | b.origins
    return dataclasses.replace(a, item=item, capacity=capacity, start=start, length=length, same=None, origins=origins)


def _count(number: Number, capacity: int, room: Room | None) -> Number:
    if number.same is not None:
        return number
    return dataclasses.replace(number, lo=0, hi=capacity) if room or number.hi > capacity >= OPEN else number


def _join_listings(a: Listing, b: Listing, room: Room | None) -> Listing:
    shared = 0
    for x, y in zip(a.head, b.head):
        if not _line_up(x, y):
            break
        shared += 1
    rest_a, rest_b = a.entries[shared:], b.entries[shared:]
    if _fit_item_by_item(rest_a, rest_b):
        return Listing(tuple(join(x, y, room) for x, y in zip(a.head, b.head)))
    if room and shared < len(a.head) and not any(map(run_in, a.head[:shared])):
        # A loop that changes some of the first items will get to the others.
        shared, rest_a, rest_b = 0, a.entries, b.entries
    head = tuple(join(x, y, room) for x, y in zip(a.head[:shared], b.head))
    return Listing(head, _join_tails(as_run(rest_a), as_run(rest_b), a.tail, room))


def _fit_item_by_item(a: Sequence[Template], b: Sequence[Template]) -> bool:
    if len(a) != len(b) or any(map(run_in, (*a, *b))):
        return False
    return sum(not _line_up(x, y) for x, y in zip(a, b)) <= _MOST_SEPARATE_ITEMS


def _join_tails(before: Run, after: Run, earlier: Run | None, room: Room | None) -> Run:
    """`earlier` is the end of `before`, and has what earlier passes learnt about the list's growth."""
    if earlier is not None:
        base = before.capacity - earlier.capacity + earlier.base
        before = dataclasses.replace(before, growth=earlier.growth, base=base, limit=earlier.limit)
    tail = _join_runs(before, after, room)
    growth = max(after.capacity - before.capacity, before.growth)
    if not (room and growth):
        return tail
    base = before.base if before.growth else before.capacity
    capacity, limit = room(base, growth, tail.item)
    length = dataclasses.replace(tail.length, same=None, lo=0, hi=capacity)
    return Run(tail.item, capacity, _count(tail.start, capacity, room), length, None, growth, base, limit, tail.origins)


def _line_up(a: Template, b: Template) -> bool:
    """Whether two entries are runs of one capacity, or the same fixed item."""
    run_a, run_b = run_in(a), run_in(b)
    if run_a or run_b:
        return bool(run_a and run_b and run_a.capacity == run_b.capacity)
    return len(a) == 1 and a == b and _is_fixed(a[0])


def _is_fixed(variant: Variant) -> bool:
    if isinstance(variant, Record):
        return all(len(each) == 1 and _is_fixed(each[0]) for each in variant.fields)
    return variant.same is not None


def as_run(entries: Sequence[Template]) -> Run:
    """The run that holds all of `entries`."""
    runs = [run_in(entry) for entry in entries]
    item = join_all(run.item if run else by_value(entry) for run, entry in zip(runs, entries))
    one = known_count(1)
    length = functools.reduce(_added, (run.length if run else one for run in runs), known_count(0))
    start = runs[0].start if runs and runs[0] else known_count(0)
    origins = NONE.union(*(run.origins for run in runs if run))
    return Run(item, min(sum(run.capacity if run else 1 for run in runs), OPEN), start, length, origins=origins)


def known_count(count: int) -> Number:
    return Number(raws.index_dtype(), Kind.PYTHON, True, count, count, Pin(count))


def _added(a: Number, b: Number) -> Number:
    if a.lo == a.hi and b.lo == b.hi:
        return known_count(a.lo + b.lo)
    return Number(a.dtype, Kind.PYTHON, True, a.lo + b.lo, min(a.hi + b.hi, OPEN), None, a.origins | b.origins)
