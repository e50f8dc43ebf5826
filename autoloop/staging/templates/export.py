"""Rebuilding traced values on the host, from the arrays that a run of the program gives."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import Any

import jax
import numpy as np

from autoloop.ir.cropping import is_open
from autoloop.operators import NO_VALUE
from autoloop.staging.state import anatomy, holdings, objects
from autoloop.staging.state.stores import Store, need_items
from autoloop.staging.templates import key_order, numbers, variants
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.leaves import avals_of
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.text import Text
from autoloop.staging.templates.variants import Listing, Number, Record, Template, Tensor, Variant, Words
from autoloop.tracing.origins import NONE, Origins
from autoloop.tracing.signals import refuse
from autoloop.values import crops
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.integers import Int
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced
from autoloop.values.wide import Wide

given: ContextVar[Sequence[Any]] = ContextVar("autoloop_originals", default=())
"""The caller's own objects, for the text that is made from packed containers while a call lasts."""


class Run:
    """The arrays of one run, the caller's own objects, and what has been rebuilt so far."""

    __slots__ = ("made", "originals", "values")

    def __init__(self, values: Sequence[Any], originals: Sequence[Any] = ()) -> None:
        self.values, self.originals = values, originals
        self.made: dict[int, Any] = {}


Plan = Callable[[Run], Any]
"""Rebuilds one value. It holds nothing traced, so that it can outlive the trace."""

Reader = Callable[[Run, Iterator[Any]], Any]


class Exporter:
    """Makes plans that copy, and collects in `values` the arrays that they need. If it `pads`, none is cropped."""

    def __init__(self, *, pads: bool = False) -> None:
        self.pads = pads
        self.values: list[Raw] = []
        self.origins: Origins = NONE
        self.has_numpy = False
        self._positions: dict[int, int] = {}
        self._plans: dict[int, tuple[Any, Plan]] = {}

    def output(self, value: Raw) -> int:
        if id(value) not in self._positions:
            self._positions[id(value)] = len(self.values)
            self.values.append(value)
        return self._positions[id(value)]

    def integer(self, value: Int) -> Plan:
        if isinstance(value, int):
            return lambda run: value
        at = self.output(value.raw)
        return lambda run: int(run.values[at])

    def plan(self, value: object) -> Plan:
        self.has_numpy |= isinstance(value, (np.generic, np.ndarray, Array))
        if objects.is_value(value) or value is objects.UNBOUND or value is NO_VALUE:
            return lambda run: value
        if id(value) not in self._plans:
            self._plan_once(value)
        return self._plans[id(value)][1]

    def _plan_once(self, value: object) -> None:
        """One object in the trace is one object on the host, also if it contains itself."""
        key = len(self._plans)
        late: list[Plan] = []

        def once(run: Run) -> Any:
            if key not in run.made:
                run.made[key] = late[0](run)
            return run.made[key]

        self._plans[id(value)] = value, once
        late.append(self.build(value, key))

    def build(self, value: object, key: int) -> Plan:
        value = adopt(value) if isinstance(value, (np.ndarray, jax.Array)) else value
        if isinstance(value, Traced):
            self.origins |= value.origins
        if isinstance(value, Scalar) and not isinstance(value, Wide):
            return self.scalar(value)
        if isinstance(value, Array):
            return self.array(value)
        if isinstance(value, Choice):
            return self.choice(value)
        if isinstance(value, Text):
            render, positions = value.render, list(map(self.output, value.values))
            return lambda run: render([np.asarray(run.values[at]) for at in positions])
        if isinstance(value, objects.StandIn) and not value.can_leave:
            cause = f"A {value.python_type.__name__} that the compiled code made or holds would outlive it."
            refuse(cause, "Return or store the values that it gives instead.")
        if isinstance(value, objects.StandIn):
            value = value.leaving()
        if isinstance(value, Store) and value.position < 0:
            build, contents = value.contents()
            plans = list(map(self.entries, contents))
            return lambda run: build(*(plan(run) for plan in plans))
        if isinstance(value, Store):
            return self.store(value)
        if type(value) is list:
            return self.listing(value, key)
        parts = None if isinstance(value, (types.FunctionType, types.MethodType)) else anatomy.split_traced(value)
        if parts is None:
            return self.opaque(value)
        shape, fields = parts[0], list(map(self.plan, parts[1]))
        if not shape.is_mutable:
            return lambda run: shape.build([field(run) for field in fields])

        order = self.key_order(value) if isinstance(value, dict) and key_order.times_of(value) else None

        keys = self.keys(shape.keys)
        extra = self.factory(shape.extra) if shape.cls is collections.defaultdict else lambda run: shape.extra

        def build_mutable(run: Run) -> Any:
            made = run.made[key] = shape._replace(extra=extra(run)).empty()
            shape._replace(keys=keys(run)).fill(made, [field(run) for field in fields])
            if order:
                holdings.put_in_order(made, order(run))
            return _real(made)

        return build_mutable

    def keys(self, keys: tuple[Any, ...]) -> Plan:
        return (lambda run: keys) if objects.is_plain_key(keys) else self.plan(keys)

    def key_order(self, mapping: dict[Any, Any]) -> Plan:
        """Gives the keys in the order that they have in the run."""
        keys = self.keys(tuple(mapping))
        positions = [self.output(raws.lift(time.raw)) for time in key_order.times_of(mapping) or ()]
        return lambda run: _by_time(keys(run), [run.values[at] for at in positions]) if positions else keys(run)

    def store(self, value: Store) -> Plan:
        if value.can_change:
            need_items("in text or in an exception")
        position = value.position
        self.output(np.int8(0))  # So that it is not taken for known.
        return lambda run: given.get()[position]

    def opaque(self, value: Any) -> Plan:
        return lambda run: value

    def factory(self, function: Any) -> Plan:
        """Of a `defaultdict`."""
        return lambda run: function

    def scalar(self, value: Scalar) -> Plan:
        if isinstance(value, Mixed):
            return self.choice(Choice(value.tag, value.cases))
        at = self.output(value.raw)
        if value.kind is Kind.PYTHON:
            return lambda run: np.asarray(run.values[at]).item()
        return lambda run: np.asarray(run.values[at])[()]

    def array(self, value: Array) -> Plan:
        contents = value.load().leading()
        lengths = list(map(self.integer, contents.shape))
        data = contents.data
        if raws.is_known(data) and not contents.is_window:
            return lambda run: np.array(data)
        at = self.output(raws.lift(contents.padded() if self.pads else data))
        return lambda run: np.array(_leading(np.asarray(run.values[at]), [length(run) for length in lengths]))

    def choice(self, value: Choice) -> Plan:
        selector, alternatives = self.integer(value.selector), list(map(self.plan, value.alternatives))
        return lambda run: alternatives[selector(run)](run)

    def listing(self, value: list[Any], key: int) -> Plan:
        entries = self.entries(value)

        def build_list(run: Run) -> list[Any]:
            made = run.made[key] = []
            made += entries(run)
            return made

        return build_list

    def entries(self, value: Sequence[Any]) -> Plan:
        parts = [(self.rows(entry), True) if isinstance(entry, Rows) else (self.plan(entry), False) for entry in value]
        return lambda run: [item for plan, many in parts for item in (plan(run) if many else (plan(run),))]

    def rows(self, rows: Rows) -> Plan:
        self.origins |= rows.origins
        start, length = self.integer(rows.start), self.integer(rows.length)
        if self.pads and any(is_open(column.shape) for column in rows.columns):
            crops.need_padding(rows.origins, "A list without a bound is part of an exception.")
        positions = [self.output(raws.lift(column)) for column in rows.columns]
        items = self._items(rows.item)
        return lambda run: items(run, [np.asarray(run.values[at]) for at in positions], start(run), length(run))

    def _items(self, item: Template) -> Callable[[Run, list[np.ndarray], int, int], list[Any]]:
        if len(item) == 1 and isinstance(number := item[0], Number) and number.kind <= Kind.NUMPY:
            return lambda run, columns, start, length: _numbers(
                number, [each[start : start + length] for each in columns]
            )
        if len(item) == 1 and isinstance(record := item[0], Record) and record.shape.cls is tuple and record.fields:
            return self._tuples(record)
        if len(item) == 1 and (only := item[0].same) is not None:
            plan = self.plan(only.value)
            return lambda run, columns, start, length: [plan(run)] * length
        read = self._reader(item)
        return lambda run, columns, start, length: [
            read(run, iter([column[k, ...] for column in columns])) for k in range(start, start + length)
        ]

    def _tuples(self, record: Record) -> Callable[[Run, list[np.ndarray], int, int], list[Any]]:
        fields = [(self._items(field), len(avals_of(field))) for field in record.fields]

        def read(run: Run, columns: list[np.ndarray], start: int, length: int) -> list[Any]:
            rest = iter(columns)
            return list(zip(*(items(run, list(islice(rest, count)), start, length) for items, count in fields)))

        return read

    def _reader(self, template: Template) -> Reader:
        """What `Unpacker` does while tracing, for NumPy leaves."""
        readers = list(map(self._variant_reader, template))
        if len(readers) <= 1:
            return readers[0] if readers else lambda run, leaves: None

        def read(run: Run, leaves: Iterator[Any]) -> Any:
            selector = int(next(leaves))
            return [reader(run, leaves) for reader in readers][selector]

        return read

    def _variant_reader(self, variant: Variant) -> Reader:
        if variant.same is not None:
            plan = self.plan(variant.same.value)
            return lambda run, leaves: plan(run)
        if isinstance(variant, Number) and variant.cases:
            size = len(numbers.leaf_dtypes(variant))
            return lambda run, leaves: _numbers(variant, [leaf.reshape(1) for leaf in islice(leaves, size)])[0]
        if isinstance(variant, (Number, Tensor)):
            finish, windowed = self.finisher(variant.kind), getattr(variant, "windowed", ())

            def read_array(run: Run, leaves: Iterator[Any]) -> Any:
                data = next(leaves)
                return finish(_leading(data, [int(next(leaves)) if each else None for each in windowed]))

            return read_array
        if isinstance(variant, variants.Run):
            items, count = self._items(variant.item), len(avals_of(variant.item))
            start, length = self._variant_reader(variant.start), self._variant_reader(variant.length)
            return lambda run, leaves: items(run, list(islice(leaves, count)), start(run, leaves), length(run, leaves))
        if isinstance(variant, Listing):
            parts = [(self._reader(entry), variants.run_in(entry) is not None) for entry in variant.entries]
            return lambda run, leaves: [
                x for read, many in parts for x in (read(run, leaves) if many else [read(run, leaves)])
            ]
        if isinstance(variant, Words):
            render, count = variant.render.value, len(variant.avals)
            return lambda run, leaves: render(list(islice(leaves, count)))
        assert isinstance(variant, Record)
        if variant.shape.cls is types.FunctionType:
            refuse(
                "A function made in a compiled loop leaves the compiled code.", "Return the values it holds instead."
            )
        shape, fields = variant.shape, list(map(self._reader, variant.fields))

        def read_record(run: Run, leaves: Iterator[Any]) -> Any:
            values = [field(run, leaves) for field in fields]
            made = shape.build(values)
            if shape.timed:
                holdings.put_in_order(made, _by_time(shape.keys, values[len(shape.keys) :]))
            return _real(made)

        return read_record

    def finisher(self, kind: Kind) -> Callable[[np.ndarray], Any]:
        """Makes a value of `kind` from its data."""
        if kind is Kind.PYTHON:
            return np.ndarray.item
        return lambda data: np.array(data) if data.ndim else data[()]


def _numbers(number: Number, columns: list[np.ndarray]) -> list[Any]:
    if not number.cases:
        return columns[0].tolist() if number.kind is Kind.PYTHON else list(columns[0])
    promoted, tags, *apart = columns
    made = np.empty(len(tags), object)
    for k, case in enumerate(number.cases):
        here = tags == k
        if case.same is not None:
            made[here] = case.same.value
            continue
        values = (apart.pop(0) if numbers.is_kept_apart(case, number) else promoted)[here]
        items = _numbers(case, [(values if case.dtype.kind == "c" else values.real).astype(case.dtype)])
        made[here] = np.fromiter(items, object, len(items))
    return made.tolist()


def _real(made: object) -> Any:
    return made.plain() if isinstance(made, objects.StandIn) else made


def _by_time(keys: Sequence[Any], times: Sequence[Any]) -> list[Any]:
    return [key for key, _ in sorted(zip(keys, times), key=lambda pair: int(pair[1]))]


def _leading(data: Any, lengths: Sequence[int | None]) -> Any:
    return data[(*map(slice, lengths), ...)]
