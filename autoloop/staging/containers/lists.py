"""Python lists that take traced indices, or hold runs of items."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.ir.cropping import OPEN
from autoloop.staging.state import anatomy, objects, seals
from autoloop.staging.state.stores import Store
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.describing import Describer, IsOld, compressed
from autoloop.staging.templates.joining import as_run, join
from autoloop.staging.templates.leaves import avals_of
from autoloop.staging.templates.merging import choose
from autoloop.staging.templates.packing import Packer, mapped, retyped
from autoloop.staging.templates.rows import Rows, Segment, has_rows, length_of, segments_of
from autoloop.staging.templates.unpacking import item_of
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
from autoloop.tracing import limits
from autoloop.tracing.origins import NONE, Origins
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import crops, integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.checks import position, raise_when
from autoloop.values.indexing import resolve
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import PYTHON_TYPES, Scalar, is_number, limits_of
from autoloop.values.traced import Kind, origins_of


def _keeps_identity(value: object) -> bool:
    return objects.is_mutable(value) or callable(value) or isinstance(value, Store)


def _identity_beside(runs: Iterable[Any]) -> IsOld:
    """An object that joins runs which hold its like by value is held by value too."""
    items = (variant for rows in runs if isinstance(rows, Rows) for variant in rows.item)
    copied = {
        list if isinstance(each, Listing) else each.shape.cls for each in items if isinstance(each, (Listing, Record))
    }
    return lambda value: type(value) not in copied and _keeps_identity(value)


def _described(values: list[Any], origins: Origins, is_old: IsOld) -> list[Template]:
    describer = Describer(is_old)
    templates = [describer.template(value) for value in values]
    for sighting in describer.sightings:
        seals.seal(sighting.value, origins)
    return templates


def gathered(entries: list[Any], origins: Origins, room: int | None = None) -> Rows:
    """All the items as one run. `origins` is why they are needed so."""
    entries = compressed(entries)
    if len(entries) == 1 and isinstance(entries[0], Rows) and room in (None, entries[0].room):
        return entries[0]
    is_old = _identity_beside(entries)
    run = as_run(_described(entries, origins, is_old))
    return Packer(is_old).gather(entries, run.item, room or run.capacity)


def append_in_place(entries: list[Any], value: Any) -> None:
    """Plain items become one run without a bound at once, so that reading it and then adding to it copies nothing."""
    entries.append(value)
    if all(isinstance(entry, Rows) or _is_plain(entry) for entry in entries):
        entries[:] = [gathered(entries, NONE, OPEN)]


def _is_plain(value: Any) -> bool:
    if isinstance(value, (tuple, Choice)):
        return all(map(_is_plain, value if isinstance(value, tuple) else value.alternatives))
    if isinstance(value, (Scalar, Store, type)) or objects.is_value(value):
        return True
    return hasattr(type(value), "from_parts") and all(map(_is_plain, value.parts()))


def shorten(entries: list[Any], length: Int) -> None:
    rows = gathered(entries, origins_of(length))
    entries[:] = [rows.part(rows.start, integers.within(length, 0, rows.room))]


def picked(entries: list[Any], places: Array) -> list[Any]:
    """The items at these positions, where windows can be cropped."""
    rows, at = gathered(entries, places.origins, OPEN), places.load().leading()
    sources = crops.cropped(at.data, {0: at.shape[0]}, (OPEN,)) + integers.raw(rows.start)
    columns = tuple(jnp.take(column, sources, 0, mode="clip") for column in rows.columns)
    return [Rows(rows.item, columns, 0, at.shape[0], OPEN, rows.made_by | places.origins).cropped()]


def items(entries: list[Any], use: str = "as the length of a list") -> list[Any]:
    """The items one by one."""
    if not has_rows(entries):
        return entries
    found = []
    for entry in entries:
        if not isinstance(entry, Rows):
            found.append(entry)
        elif not isinstance(entry.length, int):
            need_constant(entry.length.origins, use, "Turn the list into an array with `np.array` first.")
        elif entry.length > limits.UNROLLED_STEPS and not all(map(raws.is_known, entry.columns)):
            refuse(f"A list of {entry.length} run-time items is needed one item at a time.", "Use `np.array` on it.")
        else:
            found += [item_of(entry, k) for k in range(entry.length)]
    return found


def _length(segment: Segment) -> Int:
    return segment.length if isinstance(segment, Rows) else len(segment)


def _located(segments: list[Segment], at: Int) -> list[tuple[int, Int, Bool]]:
    """Each segment that may hold position `at`: its number, the position in it, and whether `at` has reached it."""
    found: list[tuple[int, Int, Bool]] = []
    offset: Int = 0
    for k, segment in enumerate(segments):
        local, length = integers.sub(at, offset), _length(segment)
        offset = integers.add(offset, length)
        reached = integers.negate(integers.less(local, 0))
        if reached is not False and integers.upper(length) > 0 and integers.less(local, length) is not False:
            found.append((k, local, reached))
    return found


def get(entries: list[Any], index: Any) -> Any:
    if isinstance(index, slice):
        rows = gathered(entries, origins_of(index))
        return [rows.sliced(*resolve(index, rows.length))] if rows.item else []
    index = integers.as_index(index)
    return item_at(entries, position(index, length_of(entries), "list index out of range"))


def item_at(entries: list[Any], at: Int) -> Any:
    segments = segments_of(compressed(entries) if isinstance(at, Scalar) else entries)
    located = _located(segments, at)
    if not located:
        raise IndexError("list index out of range")
    value = None
    for n, (k, local, reached) in enumerate(located):
        segment = segments[k]
        if isinstance(segment, Rows):
            item = item_of(segment, local)
        else:
            last = len(segment) - 1
            item = choose(
                integers.clip(local, 0, last) if len(located) > 1 else integers.within(local, 0, last), segment
            )
        value = choose(reached, [value, item]) if n else item
    return value


def put(entries: list[Any], index: Any, value: Any) -> None:
    put_at(entries, position(integers.as_index(index), length_of(entries), "list assignment index out of range"), value)


def put_at(entries: list[Any], at: Int, value: Any) -> None:
    segments = segments_of(entries)
    located = _located(segments, at)
    for k, local, reached in located:
        segment = segments[k]
        when = True if len(located) == 1 else integers.both(reached, integers.less(local, _length(segment)))
        if isinstance(segment, list) and isinstance(local, int) and when is True:
            segment[local] = value
        elif isinstance(segment, list) and not is_number(value) and len(segment) <= limits.ALTERNATIVES:
            segments[k] = [choose(integers.equal(local, j), [old, value]) for j, old in enumerate(segment)]
        else:
            rows = segment if isinstance(segment, Rows) else gathered(segment, origins_of(at))
            segments[k] = with_item(rows, local, value, when)
    entries[:] = _joined(segments)


def _joined(segments: list[Segment]) -> list[Any]:
    return [entry for segment in segments for entry in (segment if isinstance(segment, list) else [segment])]


def with_item(rows: Rows, at: Int, value: Any, when: Bool = True) -> Rows:
    made_by = rows.made_by | origins_of(at, when)
    is_old = _identity_beside([rows])
    item = join(rows.item, by_value(_described([value], made_by, is_old)[0]))
    rows, place = retyped(rows, item), integers.raw(integers.add(rows.start, at))
    columns = []
    for column, leaf in zip(map(raws.lift, rows.columns), Packer(is_old).pack_item(item, value)):
        if when is not True:
            leaf = raws.where(integers.flag(when), leaf, raws.take_row(column, place))
        columns.append(lax.dynamic_update_index_in_dim(column, leaf, place, 0, allow_negative_indices=False))
    return Rows(item, tuple(columns), rows.start, rows.length, rows.room, made_by)


def pop(entries: list[Any], index: object = -1) -> Any:
    index = integers.as_index(index)
    at_an_end = isinstance(index, int) and index in (0, -1)
    if at_an_end and entries and not isinstance(entries[index], Rows):
        return entries.pop(index)
    length = length_of(entries)
    raise_when(integers.equal(length, 0), IndexError, "pop from empty list")
    at = position(index, length, "pop index out of range")
    value = item_at(entries, at)
    if not at_an_end:
        _splice(entries, at, 1, [])
        return value
    segments = segments_of(entries)
    owed: Int = 1
    for k in range(len(segments)) if index == 0 else reversed(range(len(segments))):
        if integers.same(owed, 0):
            break
        segment = segments[k]
        rows = segment if isinstance(segment, Rows) else gathered(segment, origins_of(owed))
        taken = owed if len(segments) == 1 else integers.minimum(rows.length, owed)
        start = integers.add(rows.start, taken) if index == 0 else rows.start
        segments[k] = rows.part(start, integers.within(integers.sub(rows.length, taken), 0, rows.room))
        owed = integers.sub(owed, taken)
    entries[:] = _joined(segments)
    return value


def insert(entries: list[Any], index: object, value: Any) -> None:
    if isinstance(index, int) and index == 0:
        entries.insert(0, value)
    else:
        replace(entries, slice(index, index), [value])


def replace(entries: list[Any], part: slice, new: list[Any]) -> None:
    """`entries[part] = new`, for a slice without a step."""
    size = length_of(entries)
    first = resolve(slice(part.start), size)[2] if part.start is not None else 0
    _splice(entries, first, 0 if part.start is part.stop is not None else resolve(part, size)[2], new)


def _splice(entries: list[Any], first: Int, count: Int, new: list[Any]) -> None:
    """Put `new` in place of `count` items. The result is one run, and needs no more room than its length does."""
    size, added, origins = length_of(entries), length_of(new), origins_of(first, count)
    both = gathered(entries + new, origins)
    length = integers.sub(integers.add(size, added), count)
    room = OPEN if both.room >= OPEN else max(min(integers.upper(length), both.room), 0)
    at = lax.iota(raws.index_dtype(), room)
    into_new = at - integers.raw(first)
    later = jnp.where(
        into_new < integers.raw(added), into_new + integers.raw(size), at + integers.raw(count) - integers.raw(added)
    )
    sources = jnp.where(into_new < 0, at, later) + integers.raw(both.start)
    columns = tuple(jnp.take(raws.lift(column), sources, 0, mode="clip") for column in both.columns)
    rows = Rows(both.item, columns, 0, integers.within(length, 0, room), room, both.made_by | origins)
    entries[:] = [rows.cropped()] if room else []


def reverse(entries: list[Any]) -> None:
    entries[:] = backwards(entries)


def backwards(entries: list[Any]) -> list[Any]:
    def flipped(rows: Rows) -> Rows:
        return rows.sliced(integers.sub(rows.length, 1), -1, rows.length)

    return [flipped(entry) if isinstance(entry, Rows) else entry for entry in entries[::-1]]


def of_numbers(column: Any, length: Int, kind: Kind, origins: Origins) -> list[Any]:
    """A list of the first `length` numbers of an array."""
    dtype = np.dtype(PYTHON_TYPES[raws.letter(column.dtype)]) if kind is Kind.PYTHON else column.dtype
    column = raws.cast(column, dtype) if not raws.is_known(column) else column.astype(raws.canonical(dtype))
    lo, hi = limits_of(column.dtype) if column.dtype.kind in "biu" else (0, 0)
    number = Number(column.dtype, kind, kind is Kind.PYTHON, lo, hi, None, origins)
    return [Rows((number,), (column,), 0, length, len(column), frozenset())]


def repeated(item: Any, times: Int) -> list[Any]:
    """`[item] * times`, where windows can be cropped."""
    one, length = gathered([item], origins_of(times)), integers.within(integers.maximum(times, 0), 0, OPEN)
    columns = tuple(raws.broadcast(raws.lift(column[0]), (OPEN, *column.shape[1:])) for column in one.columns)
    return [Rows(one.item, columns, 0, length, OPEN, origins_of(times)).cropped()]


def as_arrays(rows: Rows, wanted: Any) -> Rows:
    """Each item as one array, for `np.array` of tuples, lists, or arrays of mixed dtypes."""

    def convert(item: object, is_old: IsOld) -> tuple[Template, Any]:
        options = item.alternatives if isinstance(item, Choice) else (item,)
        if not all(is_number(each) or isinstance(each, (Array, list, tuple)) for each in options):
            need_constant(rows.made_by, "to decide which items of a list that becomes an array are numbers")
        contents = [operands.load(each, wanted) for each in options]
        if any(each.is_window for each in contents) or len({each.data.shape for each in contents}) > 1:
            need_constant(rows.made_by, "to decide the shapes of the items of a list that becomes an array")
        dtype = np.result_type(*(each.data.dtype for each in contents))
        datas = [raws.cast(each.data, dtype) for each in contents]
        array = Array.of(
            raws.pick(item.selector.raw, datas) if isinstance(item, Choice) else datas[0], Kind.NUMPY, rows.origins
        )
        return by_value(Describer(is_old).template(array)), array

    return mapped(rows, convert)


def _item_template(entries: list[Any]) -> Template:
    return as_run([Describer(_keeps_identity).template(entry) for entry in compressed(entries)]).item


def as_tuples(entries: list[Any]) -> list[Any]:
    """If the items are all lists of a fixed length, the same as tuples, which compare alike. Else as they are."""

    def converted(entry: Any) -> Any:
        if type(entry) is list and not has_rows(entry):
            return tuple(entry)
        only = entry.item[0] if isinstance(entry, Rows) and len(entry.item) == 1 else None
        if not isinstance(only, Listing) or any(map(run_in, only.entries)):
            return None
        return entry.with_columns((Record(anatomy.Shape(tuple, (), len(only.head)), only.head),), entry.columns)

    tuples = list(map(converted, entries))
    return entries if any(each is None for each in tuples) else tuples


def has_plain_order(entries: list[Any]) -> bool:
    """Whether the items are all real numbers, or all tuples of equally many."""

    def is_real(template: Template) -> bool:
        return len(template) == 1 and isinstance(template[0], Number) and raws.letter(template[0].dtype) in "biuf"

    item = _item_template(entries)
    if len(item) == 1 and isinstance(item[0], Record) and item[0].shape.cls is tuple:
        return bool(item[0].fields) and all(map(is_real, item[0].fields))
    return is_real(item)


def by_position(entries: list[Any]) -> list[list[Any]]:
    """For items that have a plain order, a list of the numbers in each position, each in its own type."""

    def fields(entry: object) -> Sequence[Any]:
        if isinstance(entry, Rows) and isinstance(record := entry.item[0], Record):
            columns = iter(entry.columns)
            return [entry.with_columns(field, islice(columns, len(avals_of(field)))) for field in record.fields]
        if isinstance(entry, Choice):
            return [choose(entry.selector, each) for each in zip(*map(fields, entry.alternatives))]
        return entry if isinstance(entry, tuple) else [entry]

    return list(map(list, zip(*(fields(entry) for entry in entries if not isinstance(entry, Rows) or entry.item))))


def is_uniform(entries: list[Any]) -> bool:
    """Whether the items are all numbers, or all arrays of one shape."""
    item = _item_template(entries)
    axes = (each for variant in item if isinstance(variant, Tensor) for each in zip(variant.windowed, variant.lengths))
    is_ragged = any(windowed and (name is None or len(item) > 1) for windowed, name in axes)
    return len({getattr(variant, "bounds", None) for variant in item}) == 1 and not is_ragged


def is_numeric(entries: list[Any]) -> bool:
    """Whether `np.array` of the list would lose nothing but the difference between a list and an array."""

    def numeric(variant: Variant) -> bool:
        if isinstance(variant, Listing) or (isinstance(variant, Record) and variant.shape.cls is tuple):
            inner = variant.entries if isinstance(variant, Listing) else variant.fields
            kinds = {
                (getattr(each, "bounds", ()), getattr(each, "dtype", None)) for template in inner for each in template
            }
            return all(numeric(each) for template in inner for each in template) and len(kinds) == 1
        return all(map(numeric, variant.item)) if isinstance(variant, Run) else isinstance(variant, (Number, Tensor))

    return all(map(numeric, _item_template(entries)))
