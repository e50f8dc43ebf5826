"""The template of a value. Describing emits no operations."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from autoloop.operators import NO_VALUE
from autoloop.staging.state import anatomy
from autoloop.staging.state.objects import Pin
from autoloop.staging.templates import key_order, numbers, wide_numbers
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.joining import join_all
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.text import Text
from autoloop.staging.templates.variants import (
    Const,
    Listing,
    Number,
    Path,
    Record,
    Run,
    Template,
    Tensor,
    Variant,
    Words,
)
from autoloop.tracing import limits
from autoloop.tracing.origins import NONE
from autoloop.tracing.signals import refuse
from autoloop.values import crops, integers, mixed
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.buffers import Guard
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import PYTHON_TYPES, Scalar, dtype_of, is_number, kind_of, limits_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.wide import Wide

IsOld = Callable[[Any], bool]
"""Whether an object was there before the paths parted. It then keeps its identity."""

_LONG_LIST = 32
_WIDE = np.dtype(np.int64)


class Sighting(NamedTuple):
    """An array or a new mutable object, which is at `path` while `guard` holds."""

    path: Path
    guard: Guard
    value: Any
    variant: Variant


class Describer:
    def __init__(self, is_old: IsOld) -> None:
        self.is_old = is_old
        self.sightings: list[Sighting] = []

    def template(self, value: object, path: Path = (), guard: Guard = ()) -> Template:
        if value is NO_VALUE:
            return ()
        if isinstance(value, Choice):
            cases = enumerate(value.alternatives)
            return join_all(self.template(each, path, (*guard, (value.selector, k))) for k, each in cases)
        if len(path) > 2 * limits.INPUT_DEPTH:
            refuse("An object that contains itself passes through a compiled loop or branch.", "Make it beforehand.")
        value = _adopted(value)
        variant, fields = outline(value, self.is_old)
        if isinstance(variant, Record):
            variant = Record(variant.shape, self._children(fields, (*path, variant.key), guard))
        elif isinstance(variant, Listing):
            variant = Listing(self._children(fields, (*path, variant.key), guard))
        if isinstance(variant, (Tensor, Listing)) or (isinstance(variant, Record) and variant.shape.is_mutable):
            self.sightings.append(Sighting(path, guard, value, variant))
        return (variant,)

    def _children(self, fields: list[Any], path: Path, guard: Guard) -> tuple[Template, ...]:
        return tuple(self.template(each, (*path, k), guard) for k, each in enumerate(fields))


def _adopted(value: object) -> Any:
    return adopt(value) if isinstance(value, (np.ndarray, jax.Array)) else value


def outline(value: object, is_old: IsOld) -> tuple[Variant, list[Any]]:
    """The variant of a value, with a container's templates left empty, and the values that go there."""
    value = _adopted(value)
    old = is_old(value)
    same = Pin(value) if old else None
    if isinstance(value, Wide):
        return Record(wide_numbers.KEY, ()), list(value.parts())
    if is_number(value):
        number = describe_number(value, old)
        if isinstance(value, Mixed):
            number = dataclasses.replace(number, cases=tuple(describe_number(c, is_old(c)) for c in value.cases))
        return number, []
    if isinstance(value, Array):
        windowed = tuple(not isinstance(length, int) for length in value.shape)
        dtype = raws.canonical(value.dtype)
        lengths = tuple(map(crops.name_of, value.shape))
        return Tensor(dtype, value.bounds, windowed, value.kind, value.layout, same, value.origins, lengths), []
    if isinstance(value, Rows):
        start = 0 if value.is_static else value.start
        first, length = describe_number(start, False), describe_number(value.length, False)
        return Run(value.item, value.capacity, first, length, same, origins=value.made_by), []
    if isinstance(value, Text) and not old:
        return Words(Pin(value.render), tuple((each.shape, each.dtype) for each in value.values)), []
    if old and not isinstance(value, tuple):
        return Const(Pin(value)), []
    if type(value) is list:
        return Listing(()), compressed(value)
    parts = anatomy.split_traced(value)
    if parts and isinstance(value, dict) and (times := key_order.times_of(value)):
        parts = parts[0]._replace(timed=True), parts[1] + times
    return (Const(Pin(value)), []) if parts is None else (Record(parts[0], ()), parts[1])


def describe_number(value: Any, old: bool) -> Number:
    dtype, kind = raws.canonical(dtype_of(value)), kind_of(value)
    traced = isinstance(value, Scalar)
    weak = kind is Kind.PYTHON or (traced and kind is not Kind.NUMPY and jax.typeof(value.raw).weak_type)
    lo = hi = 0
    if raws.letter(dtype) in "biu":
        lo, hi = integers.lower(value), integers.upper(value)
        if traced:
            least, most = limits_of(dtype)
            lo, hi = max(lo, least), min(hi, most)
    return Number(dtype, kind, weak, lo, hi, Pin(value) if old or not traced else None, origins_of(value))


def compressed(entries: list[Any]) -> list[Any]:
    """A long list of known numbers as one run, which costs the same whatever its length."""
    if len(entries) <= _LONG_LIST or not set(map(type, entries)) <= {bool, int, float}:
        return entries
    types = list(map(type, entries))
    columns = {cls: np.array([x if type(x) is cls else cls() for x in entries]) for cls in dict.fromkeys(types)}
    if any(column.dtype.kind not in "bif" for column in columns.values()):
        return entries
    cases = [_of_column(column[[each is cls for each in types]]) for cls, column in columns.items()]
    if any(case.dtype.kind == "i" and not mixed.fits(case.dtype, _WIDE, case.lo, case.hi) for case in cases):
        return entries
    number = functools.reduce(numbers.join_numbers, cases)
    leaves = [np.array(entries)]
    if order := [PYTHON_TYPES[case.dtype.kind] for case in number.cases]:
        leaves.append(np.array(list(map(order.index, types))))
        leaves += [columns[cls] for cls, case in zip(order, number.cases) if numbers.is_kept_apart(case, number)]
    typed = tuple(map(np.ndarray.astype, leaves, numbers.leaf_dtypes(number)))
    return [Rows((number,), typed, 0, len(entries), len(entries), NONE)]


def _of_column(column: np.ndarray) -> Number:
    lo, hi = (int(column.min()), int(column.max())) if column.dtype.kind != "f" else (0, 0)
    is_one_float = column.dtype.kind == "f" and column.tobytes() == column[0].tobytes() * len(column)
    always = Pin(column[0].item()) if is_one_float else None
    return Number(raws.canonical(column.dtype), Kind.PYTHON, True, lo, hi, always=always)
