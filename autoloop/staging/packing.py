"""Values to flat lists of arrays and back, as a template says."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from autoloop.operators import NO_VALUE
from autoloop.staging import seals
from autoloop.staging.choice import Choice
from autoloop.staging.describing import IsOld, outline
from autoloop.staging.rows import Rows
from autoloop.staging.templates import Const, Listing, Number, Path, Record, Run, Template, Tensor, Variant, Words
from autoloop.staging.text import Text
from autoloop.tracing import failures
from autoloop.tracing.context import Block, current
from autoloop.tracing.origins import DATA, Origins
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.forms import Form, Symbol
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, limits_of
from autoloop.values.traced import Kind
from autoloop.values.windows import Padded, Span, full

Aval = tuple[tuple[int, ...], Any]
_SELECTOR = np.dtype(np.int32)


class ListFull(Exception):
    """A list outgrew the capacity that was guessed for it. The call starts over with more."""

    def __init__(self, limit: Hashable, capacity: int) -> None:
        self.limit, self.capacity = limit, capacity


def avals_of(template: Template) -> list[Aval]:
    found: list[Aval] = [((), _SELECTOR)] if len(template) > 1 else []
    return found + [aval for variant in template for aval in _avals(variant)]


def _avals(variant: Variant) -> list[Aval]:
    if variant.same is not None:
        return []
    if isinstance(variant, Number):
        return [((), variant.dtype)]
    if isinstance(variant, Tensor):
        return [(variant.bounds, variant.dtype), *[((), raws.index_dtype())] * sum(variant.windowed)]
    if isinstance(variant, Run):
        columns = [((variant.capacity, *shape), dtype) for shape, dtype in avals_of(variant.item)]
        return columns + _avals(variant.start) + _avals(variant.length)
    if isinstance(variant, Words):
        return list(variant.avals)
    assert not isinstance(variant, Const)
    return [
        aval for each in (variant.fields if isinstance(variant, Record) else variant.entries) for aval in avals_of(each)
    ]


def blanks(avals: Iterable[Aval]) -> list[Raw]:
    return [raws.zeros(*aval) for aval in avals]


class Packer:
    """Flattens values. `forms` has the form of each integer leaf, by the leaf's id."""

    def __init__(self, is_old: IsOld) -> None:
        self.is_old = is_old
        self.forms: dict[int, tuple[Raw, Int]] = {}
        self._positions: dict[int, tuple[Template, dict[Hashable, int]]] = {}

    def pack(self, template: Template, value: Any) -> list[Raw]:
        if value is NO_VALUE or not template:
            return blanks(avals_of(template))
        if isinstance(value, Choice):
            options = [self.pack(template, each) for each in value.alternatives]
            return [raws.pick(value.selector.raw, column) for column in zip(*options)]
        own, fields = outline(value, self.is_old)
        if len(template) == 1:
            return self._variant(template[0], value, fields)
        if id(template) not in self._positions:
            self._positions[id(template)] = template, {variant.key: k for k, variant in enumerate(template)}
        positions = self._positions[id(template)][1]
        at = positions[own.key if own.key in positions else own.family]  # type: ignore[union-attr]
        leaves = [_SELECTOR.type(at)]
        for k, variant in enumerate(template):
            if variant.same is None:
                leaves += self._variant(variant, value, fields) if k == at else blanks(_avals(variant))
        return leaves

    def _variant(self, variant: Variant, value: Any, fields: list[Any]) -> list[Raw]:
        if variant.same is not None:
            return []
        if isinstance(variant, Number):
            return [self._number(variant, value)]
        if isinstance(variant, Tensor):
            contents = adopt(value).load().leading()
            data = raws.cast(contents.data, variant.dtype)
            for axis, bound in enumerate(variant.bounds):
                data = raws.resize(data, axis, bound)
            return [data, *map(integers.raw, itertools.compress(contents.shape, variant.windowed))]
        if isinstance(variant, Record):
            return [leaf for each in zip(variant.fields, fields) for leaf in self.pack(*each)]
        if isinstance(variant, Listing):
            leaves = [leaf for each in zip(variant.head, fields) for leaf in self.pack(*each)]
            return leaves if variant.tail is None else leaves + self._run(variant.tail, fields[len(variant.head) :])
        return self._run(variant, [value]) if isinstance(variant, Run) else list(value.values)

    def _number(self, variant: Number, value: Any) -> Raw:
        value = adopt(value)
        if not isinstance(value, Scalar):
            if (
                raws.letter(variant.dtype) in "iu"
                and not limits_of(variant.dtype)[0] <= value <= limits_of(variant.dtype)[1]
            ):
                failures.refuse_when(True, *_too_wide(variant.dtype))
                value = 0
            leaf = operands.number_as(value, variant.dtype)
        else:
            if value.letter in "iu" and raws.letter(variant.dtype) in "iu" and value.dtype != variant.dtype:
                least, most = limits_of(variant.dtype)
                if integers.lower(value) < least or integers.upper(value) > most:
                    narrow = raws.cast(value.raw, variant.dtype)
                    lost = (raws.cast(narrow, value.dtype) != value.raw) | ((narrow < 0) != (value.raw < 0))
                    failures.refuse_when(lost, *_too_wide(variant.dtype))
            leaf = raws.cast(value.raw, variant.dtype)
        if variant.dtype == raws.index_dtype():
            self.forms[id(leaf)] = leaf, value
        return leaf

    def _run(self, run: Run, entries: list[Any]) -> list[Raw]:
        rows = self.gather(entries, run.item, run.capacity, run.limit)
        return [*rows.columns, *self._variant(run.start, rows.start, []), *self._variant(run.length, rows.length, [])]

    def gather(self, entries: Sequence[Any], item: Template, capacity: int, limit: Hashable = None) -> Rows:
        """A list's entries as one run. Adding to a run that already has the capacity copies nothing."""
        pieces = []
        for is_rows, group in itertools.groupby(entries, lambda entry: isinstance(entry, Rows)):
            pieces += [retyped(rows.tight(), item) for rows in group] if is_rows else [self._stacked(list(group), item)]
        made_by = frozenset().union(*(piece.made_by for piece in pieces))
        if not pieces:
            return Rows(item, tuple(blanks(((capacity, *s), d) for s, d in avals_of(item))), 0, 0, capacity, made_by)
        first, *later = pieces
        if not later and first.room == capacity:
            return first
        total = sum(piece.room for piece in pieces)
        in_place = first.room == capacity
        if all(piece.is_static for piece in pieces) and not in_place:
            columns = [_concatenated(parts) for parts in zip(*(piece.columns for piece in pieces))]
            return Rows(item, tuple(raws.resize(c, 0, capacity) for c in columns), 0, total, capacity, made_by)
        columns = [
            raws.resize(raws.lift(column), 0, capacity if in_place else max(total, capacity))
            for column in first.columns
        ]
        end = integers.add(first.start, first.length)
        for piece in later:
            piece = piece if integers.same(piece.start, 0) else piece.sliced(0, 1, piece.length)
            if limit is not None:
                full_now = integers.less(capacity, integers.add(end, piece.room if in_place else piece.length))
                if full_now is not False:
                    failures.record(integers.flag(full_now), lambda: ListFull(limit, capacity))
            columns = [_written(column, block, end) for column, block in zip(columns, piece.columns)]
            end = integers.add(end, piece.length)
        columns = [raws.resize(column, 0, capacity) for column in columns]
        return Rows(item, tuple(columns), first.start, integers.sub(end, first.start), capacity, made_by)

    def _stacked(self, items: list[Any], item: Template) -> Rows:
        columns = zip(*(self.pack(item, each) for each in items))
        return Rows(item, tuple(map(raws.stack, columns)), 0, len(items), len(items), frozenset())


def _too_wide(dtype: np.dtype) -> tuple[str, str]:
    return f"An integer does not fit in {dtype}, the one type that it has on every path.", "Give it a wider dtype."


def _concatenated(parts: Sequence[Raw]) -> Raw:
    return np.concatenate(parts) if all(map(raws.is_known, parts)) else lax.concatenate(list(map(raws.lift, parts)), 0)


def _written(column: Raw, block: Raw, at: Int) -> Raw:
    return lax.dynamic_update_slice_in_dim(column, raws.lift(block), integers.raw(at), 0, allow_negative_indices=False)


def retyped(rows: Rows, item: Template) -> Rows:
    """The same items under a template that holds more."""
    if _layout(rows.item) == _layout(item):
        return Rows(item, rows.columns, rows.start, rows.length, rows.room, rows.made_by)
    if not rows.room or not rows.item:
        columns = blanks(((rows.room, *shape), dtype) for shape, dtype in avals_of(item))
        return Rows(item, tuple(columns), rows.start, rows.length, rows.room, rows.made_by)
    if len(item) == 1 and isinstance(item[0], Number):
        return Rows(
            item, (raws.cast(rows.columns[0], item[0].dtype),), rows.start, rows.length, rows.room, rows.made_by
        )
    return mapped(rows, lambda value, is_old: (item, value))


def mapped(rows: Rows, convert: Callable[[Any, IsOld], tuple[Template, Any]]) -> Rows:
    """Each item replaced as `convert` says. It must not fail, write or branch."""
    trace, results = current(), []
    pinned = {id(part) for part in _constants(rows.item)}

    def one(*leaves: Raw) -> list[Raw]:
        with trace.inside(Block(trace.tick())):
            checks, trace.checks = trace.checks, False
            try:
                template, value = convert(Unpacker(leaves, rows.made_by).unpack(rows.item), lambda x: id(x) in pinned)
                results.append(template)
                return Packer(lambda x: id(x) in pinned).pack(template, value)
            finally:
                trace.checks = checks

    columns = jax.vmap(one, axis_size=rows.room)(*map(raws.lift, rows.columns))
    return Rows(results[0], tuple(columns), rows.start, rows.length, rows.room, rows.made_by)


def _constants(template: Template) -> Iterable[Any]:
    for variant in template:
        if isinstance(variant, Const):
            yield variant.same.value
        for child in getattr(variant, "fields", getattr(variant, "entries", [getattr(variant, "item", ())])):
            yield from _constants(child)


def _layout(template: Any) -> Any:
    """A template without what leaves its columns unchanged."""
    if isinstance(template, tuple):
        return tuple(map(_layout, template))
    if isinstance(template, Number):
        return template.dtype, template.same
    if isinstance(template, Record):
        return template.shape, _layout(template.fields)
    return dataclasses.replace(template, layout=None, kind=Kind.NUMPY) if isinstance(template, Tensor) else template


class Unpacker:
    """Builds values from leaves, in which an integer may stand as itself.

    `made` has each array and mutable object by its place, and `forms` each integer's form by its leaf's position.
    """

    def __init__(self, leaves: Iterable[Any], origins: Origins) -> None:
        self.leaves, self.origins, self.taken = iter(leaves), origins, 0
        self.made: dict[tuple[Path, Hashable], Any] = {}
        self.forms: dict[int, Form] = {}

    def take(self) -> Any:
        self.taken += 1
        return next(self.leaves)

    def unpack(self, template: Template, path: Path = ()) -> Any:
        if len(template) <= 1:
            return self._variant(template[0], path) if template else NO_VALUE
        selector = self.take()
        alternatives = tuple(self._variant(variant, path) for variant in template)
        if raws.is_known(selector):
            return alternatives[int(selector)]
        return Choice(integers.bounded(selector, 0, len(template) - 1, self.origins), alternatives)

    def _variant(self, variant: Variant, path: Path) -> Any:
        if variant.same is not None:
            return variant.same.value
        if isinstance(variant, Number):
            return self._number(variant)
        if isinstance(variant, Run):
            columns = tuple(self.take() for _ in avals_of(variant.item))
            start, length = (self._variant(number, path) for number in (variant.start, variant.length))
            return Rows(variant.item, columns, start, length, variant.capacity, variant.origins | self.origins)
        if isinstance(variant, Words):
            return Text(variant.render.value, [self.take() for _ in variant.avals], DATA)
        made: Any
        if isinstance(variant, Tensor):
            made = self._array(variant)
        elif isinstance(variant, Listing):
            made = [self.unpack(each, (*path, variant.key, k)) for k, each in enumerate(variant.entries)]
        else:
            assert isinstance(variant, Record)
            fields = [self.unpack(each, (*path, variant.key, k)) for k, each in enumerate(variant.fields)]
            if not variant.shape.is_mutable:
                return variant.shape.build(fields)
            made = variant.shape.build(fields)
        self.made[path, variant.key] = made
        return made

    def _number(self, variant: Number) -> Any:
        leaf, origins = self.take(), variant.origins | self.origins
        if isinstance(leaf, Scalar):
            return Scalar(leaf.raw, variant.kind, leaf.origins, leaf.form)
        if (isinstance(leaf, int) or raws.is_known(leaf)) and variant.kind <= Kind.NUMPY:
            value = np.asarray(leaf, variant.dtype)[()]
            return value.item() if variant.kind is Kind.PYTHON else value
        leaf = variant.dtype.type(leaf) if isinstance(leaf, int) else leaf
        if variant.weak and variant.kind > Kind.NUMPY:
            leaf = raws.weakly_typed(leaf)
        if raws.letter(variant.dtype) not in "iu":
            return Scalar(leaf, variant.kind, origins)
        form = self.forms[self.taken - 1] = Symbol(variant.lo, variant.hi).form
        return Scalar(leaf, variant.kind, origins, form)

    def _array(self, variant: Tensor) -> Array:
        data = self.take()
        extents = tuple(
            Span(0, integers.bounded(self.take(), 0, bound, variant.origins | self.origins), bound)
            if windowed
            else full(bound)
            for bound, windowed in zip(variant.bounds, variant.windowed)
        )
        return Array.of(Padded(data, extents), variant.kind, variant.origins | self.origins, variant.layout)


def item_of(rows: Rows, at: Int) -> Any:
    """The item at a position that is in range. It is a copy, so what is mutable in it is sealed."""
    at = integers.add(rows.start, at)
    if not rows.room:
        leaves = blanks(avals_of(rows.item))
    else:
        leaves = [
            column[at]
            if isinstance(at, int) and raws.is_known(column)
            else raws.take_row(raws.lift(column), integers.raw(at))
            for column in rows.columns
        ]
    index_origins = at.origins if isinstance(at, Scalar) else frozenset()
    unpacker = Unpacker(leaves, rows.made_by | index_origins)
    item = unpacker.unpack(rows.item)
    for made in unpacker.made.values():
        seals.seal(made, rows.made_by)
    return item
