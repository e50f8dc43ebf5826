"""Values to their leaves, as a template says."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from autoloop.ir.cropping import OPEN
from autoloop.operators import NO_VALUE
from autoloop.staging.templates import numbers, wide_numbers
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.describing import IsOld, outline
from autoloop.staging.templates.leaves import (
    SELECTOR,
    avals_of,
    blank_columns,
    blanks,
    has_windows,
    open_lengths,
    variant_avals,
)
from autoloop.staging.templates.rows import Rows, segments_of
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.staging.templates.variants import Listing, Number, Record, Run, Template, Tensor, Variant, constants_in
from autoloop.tracing import failures
from autoloop.tracing.context import TracedBlock, current
from autoloop.tracing.guesses import ListFull
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import refuse
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import adopt
from autoloop.values.buffers import is_case
from autoloop.values.integers import Int
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, dtype_of, kind_of, limits_of
from autoloop.values.traced import Kind

_FEW_ROWS = 4


class Packer:
    """Flattens values. `forms` has the form of each integer leaf, by the leaf's id."""

    def __init__(self, is_old: IsOld) -> None:
        self.is_old = is_old
        self.forms: dict[int, tuple[Raw, Int]] = {}
        self._positions: dict[int, tuple[Template, dict[Hashable, int]]] = {}

    def pack(self, template: Template, value: object) -> list[Raw]:
        if value is NO_VALUE or not template:
            return blanks(avals_of(template))
        if isinstance(value, Choice):
            options = [self._alternative(template, value, k) for k in range(len(value.alternatives))]
            are_cropped = has_windows(template)
            return [raws.pick(value.selector.raw, column, are_cropped=are_cropped) for column in zip(*options)]
        own, fields = outline(value := wide_numbers.fitted(template, value), self.is_old)
        if len(template) == 1:
            return self._variant(template[0], value, fields)
        if id(template) not in self._positions:
            self._positions[id(template)] = template, {variant.key: k for k, variant in enumerate(template)}
        positions = self._positions[id(template)][1]
        at = positions[own.key if own.key in positions else getattr(own, "family", None)]
        leaves = [SELECTOR.type(at)]
        for k, variant in enumerate(template):
            if variant.same is None:
                leaves += self._variant(variant, value, fields) if k == at else blanks(variant_avals(variant))
        return leaves

    def pack_item(self, item: Template, value: Any) -> list[Raw]:
        """For the columns of a list, whose rows are all equally long."""
        leaves = self.pack(item, value)
        if not has_windows(item):
            return leaves
        for k, lengths in enumerate(open_lengths(item)):
            for axis, bound in enumerate(leaves[k].shape):
                leaves[k] = windows.take(leaves[k], raws.iota(bound), axis) if bound > 1 else leaves[k]
            leaves[k] = crops.cropped(leaves[k], lengths)
        return leaves

    def _alternative(self, template: Template, choice: Choice, k: int) -> list[Raw]:
        with failures.only_if(lambda: integers.flag(is_case(choice.selector, k))):
            return self.pack(template, choice.alternatives[k])

    def _variant(self, variant: Variant, value: Any, fields: list[Any]) -> list[Raw]:
        if variant.same is not None:
            return []
        if isinstance(variant, Number):
            return [self._number(variant, value), *(_case_leaves(variant, adopt(value)) if variant.cases else ())]
        if isinstance(variant, Tensor):
            contents = adopt(value).load().leading()
            data = raws.cast(contents.data, variant.dtype)
            lengths = {k: n for k, n in enumerate(contents.shape) if variant.windowed[k] and variant.bounds[k] > 1}
            if lengths and crops.are_possible():
                data = crops.cropped(
                    data, lengths, [n if k in lengths else data.shape[k] for k, n in enumerate(variant.bounds)]
                )
            for axis, bound in enumerate(variant.bounds):
                data = raws.resize(data, axis, bound)
            return [data, *map(integers.raw, itertools.compress(contents.shape, variant.windowed))]
        if isinstance(variant, Record):
            return [leaf for each in zip(variant.fields, fields) for leaf in self.pack(*each)]
        if isinstance(variant, Listing):
            leaves = [leaf for each in zip(variant.head, fields) for leaf in self.pack(*each)]
            return leaves if variant.tail is None else leaves + self._run(variant.tail, fields[len(variant.head) :])
        return self._run(variant, [value]) if isinstance(variant, Run) else list(value.values)

    def _number(self, variant: Number, value: object) -> Raw:
        value = adopt(value)
        leaf = _narrowed(value, variant.dtype) if isinstance(value, Scalar) else _constant_leaf(value, variant.dtype)
        if variant.dtype == raws.index_dtype():
            self.forms[id(leaf)] = leaf, value
        return leaf

    def _run(self, run: Run, entries: list[Any]) -> list[Raw]:
        rows = self.gather(entries, run.item, run.capacity, run.limit)
        return [*rows.columns, *self._variant(run.start, rows.start, []), *self._variant(run.length, rows.length, [])]

    def gather(self, entries: Sequence[Any], item: Template, capacity: int, limit: Hashable = None) -> Rows:
        """A list's entries as one run. Adding to a run that already has the capacity copies nothing."""
        pieces = [
            retyped(segment.tight(), item) if isinstance(segment, Rows) else self._stacked(segment, item)
            for segment in segments_of(entries)
        ]
        made_by = frozenset().union(*(piece.made_by for piece in pieces))
        if not pieces:
            return Rows(item, blank_columns(item, capacity), 0, 0, capacity, made_by)
        if len(pieces) == 1 and pieces[0].room == capacity:
            return pieces[0]
        if capacity >= OPEN:
            return _grown(pieces[0], pieces[1:], made_by)
        if pieces[0].room != capacity and all(piece.is_static for piece in pieces):
            columns = map(_concatenated, zip(*(piece.columns for piece in pieces)))
            length = sum(piece.room for piece in pieces)
            return Rows(item, tuple(raws.resize(each, 0, capacity) for each in columns), 0, length, capacity, made_by)
        return _extended(pieces[0], pieces[1:], capacity, limit, made_by)

    def _stacked(self, items: list[Any], item: Template) -> Rows:
        columns = zip(*(self.pack_item(item, each) for each in items))
        return Rows(item, tuple(map(raws.stack, columns)), 0, len(items), len(items), frozenset())


def _grown(first: Rows, later: Sequence[Rows], made_by: Origins) -> Rows:
    """`first` with the later pieces after it, in columns without a bound."""
    end = integers.add(first.start, first.length)
    if not first.room:
        columns = list(blank_columns(first.item, OPEN))
    else:
        columns = [
            crops.cropped(each, {0: end}, (OPEN, *each.shape[1:])) if first.room < OPEN else each
            for each in first.columns
        ]
    for piece in later:
        piece = piece if integers.same(piece.start, 0) else piece.sliced(0, 1, piece.length)
        # Writing a few rows of padding too is cheaper than a loop.
        count = piece.room if piece.room <= _FEW_ROWS else piece.length
        for k, block in enumerate(piece.columns if piece.room else ()):
            column = crops.extended(columns[k], integers.add(end, count), OPEN)
            if piece.room <= _FEW_ROWS:
                columns[k] = _written(column, block, end)
            else:
                rest = open_lengths(first.item)[k]
                walks = [(0, 1, rest.get(axis, size)) for axis, size in enumerate(block.shape[1:])]
                columns[k] = crops.patched(column, block, [(end, 1, count), *walks])
        end = integers.add(end, piece.length)
    return Rows(first.item, tuple(columns), first.start, integers.sub(end, first.start), OPEN, made_by)


def _extended(first: Rows, later: Sequence[Rows], capacity: int, limit: Hashable, made_by: Origins) -> Rows:
    """`first` with each of the later pieces written after its end."""
    in_place = first.room == capacity
    room = capacity if in_place else max(first.room + sum(piece.room for piece in later), capacity)
    columns = [raws.resize(raws.lift(column), 0, room) for column in first.columns]
    end = integers.add(first.start, first.length)

    def require(length: Int) -> None:
        if limit is not None and (is_full := integers.less(capacity, length)) is not False:
            failures.record(integers.flag(is_full), lambda: ListFull(limit, capacity))

    if first.room > capacity:
        require(end)
    for piece in later:
        piece = piece if integers.same(piece.start, 0) else piece.sliced(0, 1, piece.length)
        # A piece is written whole, so in place there must be room for its padding too.
        require(integers.add(end, piece.room if in_place else piece.length))
        columns = [_written(column, block, end) for column, block in zip(columns, piece.columns)]
        end = integers.add(end, piece.length)
    columns = [raws.resize(column, 0, capacity) for column in columns]
    return Rows(first.item, tuple(columns), first.start, integers.sub(end, first.start), capacity, made_by)


def _case_leaves(number: Number, value: object) -> list[Raw]:
    """The tag, and the cases that are kept apart."""
    cases = value.cases if isinstance(value, Mixed) else (value,)
    own = {(kind_of(case), raws.canonical(dtype_of(case))): case for case in cases}
    keys, tag_type = list(map(numbers.type_key, number.cases)), numbers.tag_dtype(number).type
    tags = [tag_type(keys.index(key)) for key in own]
    if not isinstance(value, Mixed):
        tag = tags[0]
    else:
        tag = value.tag.raw if list(own) == keys else raws.pick(value.tag.raw, tags)
    apart = (case for case in number.cases if numbers.is_kept_apart(case, number))
    return [tag, *(operands.number_as(own.get(numbers.type_key(case), 0), case.dtype) for case in apart)]


def _constant_leaf(value: Any, dtype: np.dtype) -> Raw:
    if raws.letter(dtype) in "iu" and not limits_of(dtype)[0] <= value <= limits_of(dtype)[1]:
        failures.refuse_when(True, *_too_wide(dtype))
        value = 0
    return operands.number_as(value, dtype)


def _narrowed(value: Scalar, dtype: np.dtype) -> Raw:
    leaf = raws.cast(value.raw, dtype)
    if value.letter in "iu" and raws.letter(dtype) in "iu" and value.dtype != dtype:
        least, most = limits_of(dtype)
        if integers.lower(value) < least or integers.upper(value) > most:
            lost = (raws.cast(leaf, value.dtype) != value.raw) | ((leaf < 0) != (value.raw < 0))
            failures.refuse_when(lost, *_too_wide(dtype))
    return leaf


def _too_wide(dtype: np.dtype) -> tuple[str, str]:
    return f"An integer does not fit in {dtype}, the one type that it has on every path.", "Give it a wider dtype."


def _concatenated(parts: Sequence[Raw]) -> Raw:
    return np.concatenate(parts) if all(map(raws.is_known, parts)) else lax.concatenate(list(map(raws.lift, parts)), 0)


def _written(column: Raw, block: Raw, at: Int) -> Raw:
    return lax.dynamic_update_slice_in_dim(column, raws.lift(block), integers.raw(at), 0, allow_negative_indices=False)


def retyped(rows: Rows, item: Template) -> Rows:
    """The same items under a template that holds more."""
    if _layout(rows.item) == _layout(item):
        return rows.with_columns(item, rows.columns)
    if not rows.room or not rows.item:
        return rows.with_columns(item, blank_columns(item, rows.room))
    if len(item) == 1 and isinstance(item[0], Number) and not item[0].cases:
        return rows.with_columns(item, [raws.cast(rows.columns[0], item[0].dtype)])
    open_lengths(item)  # It starts over if the items cannot lie side by side.
    return mapped(rows, lambda value, is_old: (item, value))


def mapped(rows: Rows, convert: Callable[[Any, IsOld], tuple[Template, Any]], is_old: IsOld | None = None) -> Rows:
    """Each item replaced as `convert` says. It must not fail, write or branch."""
    trace, results = current(), []
    pinned = {id(part) for part in constants_in(rows.item)}
    keeps = is_old or (lambda value: id(value) in pinned)

    def one(*leaves: Raw) -> list[Raw]:
        with trace.inside(TracedBlock(trace.tick())):
            was, trace.checks, trace.crops = (trace.checks, trace.crops), False, False
            try:
                template, value = convert(Unpacker(leaves, rows.made_by).unpack(rows.item), keeps)
                results.append(template)
                return Packer(keeps).pack(template, value)
            finally:
                trace.checks, trace.crops = was

    failure_count, columns = len(trace.failures), None
    with contextlib.suppress(NotImplementedError):  # A cropped window has no rule for batches.
        columns = jax.vmap(one, axis_size=rows.room)(*map(raws.lift, rows.columns))
    if columns is None or len(trace.failures) > failure_count:
        refuse(
            "A list holds other lists whose lengths cannot be bounded.",
            "Append their items to one flat list, and their lengths to another.",
        )
    return rows.with_columns(results[0], columns).cropped()


def _layout(template: object) -> Any:
    """A template without what leaves its columns unchanged."""
    if isinstance(template, tuple):
        return tuple(map(_layout, template))
    if isinstance(template, Number):
        cases = ((numbers.type_key(case), numbers.is_kept_apart(case, template)) for case in template.cases)
        return template.dtype, template.same, *cases
    if isinstance(template, Record):
        return template.shape, _layout(template.fields)
    return (
        dataclasses.replace(template, layout=None, kind=Kind.NUMPY, lengths=())
        if isinstance(template, Tensor)
        else template
    )
