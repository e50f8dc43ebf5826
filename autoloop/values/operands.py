"""Turning what NumPy accepts as an array (numbers, nested lists, arrays) into contents."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from autoloop.ir.cropping import OPEN
from autoloop.tracing import failures
from autoloop.tracing.signals import refuse
from autoloop.values import crops, integers, wide, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.checks import raise_when
from autoloop.values.mixed import Mixed, holds
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number, is_python_number, kind_of, limits_of
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.wide import Wide
from autoloop.values.windows import Padded

_SEQUENCES = (list, tuple, collections.deque)
_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape: {} and {}"


def load(value: object, dtype: Any = None) -> Padded:
    """`np.asarray(value, dtype)`."""
    if isinstance(value, Array):
        contents = value.load()
    elif isinstance(value, Scalar):
        return Padded(value.raw if dtype is None else number_as(value, dtype), ())
    elif isinstance(value, jax.Array):
        contents = Padded.of(value)
    elif isinstance(value, Traced):
        return value.load_as_array(dtype)
    elif isinstance(value, _SEQUENCES) and holds_traced(value):
        return _load_sequence(value, dtype)
    else:
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            refuse(f"A {type(value).__name__} is mixed with traced values.", "Convert it with `np.asarray` first.")
        return Padded.of(np.asarray(value, dtype))
    if dtype is None or contents.data.dtype == dtype:
        return contents
    data = contents.data
    return contents._replace(data=data.astype(dtype) if raws.is_known(data) else raws.cast(data, dtype))


def holds_traced(values: Sequence[Any]) -> bool:
    return any(isinstance(v, (Traced, jax.Array)) or (isinstance(v, _SEQUENCES) and holds_traced(v)) for v in values)


def number_as(value: Any, dtype: Any) -> Raw:
    """A number in `dtype`, with the errors that NumPy raises where a Python number does not fit."""
    dtype = np.dtype(dtype) if isinstance(dtype, type) else dtype
    if not isinstance(value, Scalar):
        if is_python_number(value) and raws.letter(dtype) in "iu" and not isinstance(value, (float, complex)):
            _check_fits_wide(value, dtype)
        with np.errstate(all="ignore"):
            return raws.lift(np.asarray(value, dtype))
    target = raws.letter(dtype)
    if isinstance(value, Mixed) and not _converts_as_promoted(value, raws.canonical(dtype)):
        converted = value.rules.by_type(lambda case: Scalar(number_as(case, dtype), Kind.NUMPY, value.origins), value)
        return converted.raw if isinstance(converted, Scalar) else converted
    if isinstance(value, Wide) and (target in "fc" or dtype == np.uint64):
        if target == "u":
            is_outside = wide.differs(value.limbs[1:], np.uint64(0))
            failures.check(is_outside, value.origins, OverflowError, "Python integer out of bounds for uint64")
        return value.limbs[0] if target == "u" else raws.cast(value.as_float(), dtype)
    if value.kind is Kind.PYTHON and value.letter == "c" and target in "iuf":
        raise TypeError("float() argument must be a string or a real number, not 'complex'")
    if value.kind is Kind.PYTHON and value.letter == "f" and target in "iu":
        value = Traced.rules.call(int, value)
    if value.kind is Kind.PYTHON and value.letter == "i" and target in "iu":
        check_range(value, raws.canonical(dtype))
    return raws.cast(value.raw, dtype)


def _converts_as_promoted(value: Mixed, dtype: np.dtype) -> bool:
    if dtype == value.dtype:
        return True
    pythons = (case for case in value.cases if kind_of(case) is Kind.PYTHON)
    return value.is_exact and (dtype.kind not in "iu" or all(holds(dtype, case) for case in pythons))


def check_range(value: Scalar, dtype: np.dtype) -> None:
    least, most = limits_of(dtype)
    above = False if most >= limits_of(value.dtype)[1] else integers.less(most, value)
    outside = integers.either(integers.less(value, least), above)
    raise_when(outside, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)


def _check_fits_wide(value: int, dtype: np.dtype) -> None:
    if dtype == np.int64 and not -(2**63) <= value < 2**63:
        refuse(f"The integer {value} does not fit in 64 bits.", "Use `np.uint64`, or a float.")


def check_finite(value: Scalar) -> None:
    """Before a float becomes an integer."""
    failures.check(value.raw != value.raw, value.origins, ValueError, "cannot convert float NaN to integer")
    failures.check(abs(value.raw) == np.inf, value.origins, OverflowError, "cannot convert float infinity to integer")


def _load_sequence(values: Sequence[Any], dtype: Any) -> Padded:
    """Each value is one item, or a run of items that a compiled loop appended."""
    parts: list[Padded] = []
    for are_runs, group in itertools.groupby(values, lambda value: getattr(type(value), "is_run", False)):
        if are_runs:
            parts += [run.load_as_array(dtype) for run in group]
        else:
            parts.append(_stack([load(item, dtype) for item in group]))
    return parts[0] if len(parts) == 1 else concatenate(parts, 0, _RAGGED)


def _stack(items: list[Padded]) -> Padded:
    items = _lined_up(items, None, _RAGGED)
    return Padded(raws.stack([item.data for item in items]), (windows.full(len(items)), *items[0].extents))


def _lined_up(parts: list[Padded], axis: int | None, message: str) -> list[Padded]:
    """With one dtype, and the same extents along every axis but `axis`."""
    first = parts[0]
    dtype = np.result_type(*{part.data.dtype for part in parts}) if raws.letter(first.data.dtype) != "k" else None
    known = all(raws.is_known(part.data) for part in parts)
    lined = []
    for part in parts:
        if len(part.extents) != len(first.extents):
            raise ValueError(message.format(f"{len(part.extents)} dimensions", len(first.extents)))
        for k, extent in enumerate(first.extents):
            if k != axis:
                part = windows.matched(part, k, extent, ValueError, message)
        if dtype is not None:
            part = part._replace(data=part.data.astype(dtype) if known else raws.cast(part.data, dtype))
        lined.append(part)
    return lined


def concatenate(parts: list[Padded], axis: int, message: str) -> Padded:
    parts = _lined_up(parts, axis, message)
    before, after = parts[0].extents[:axis], parts[0].extents[axis + 1 :]
    bound = sum(part.data.shape[axis] for part in parts)
    if all(part.extents[axis].is_full for part in parts):
        datas = [part.data for part in parts]
        data = np.concatenate(datas, axis) if all(map(raws.is_known, datas)) else jax.lax.concatenate(datas, axis)
        return Padded(data, (*before, windows.full(bound), *after))
    if crops.are_possible() and bound > 1:
        return _concatenate_cropped([part.leading() for part in parts], axis, min(bound, OPEN))
    data = raws.resize(raws.lift(parts[0].leading([axis]).data), axis, bound)
    length = parts[0].extents[axis].length
    for part in parts[1:]:
        block = raws.lift(part.leading([axis]).data)
        start = integers.raw(length)
        data = jax.lax.dynamic_update_slice_in_dim(data, block, start, axis, allow_negative_indices=False)
        length = integers.add(length, part.extents[axis].length)
    return Padded(data, (*before, windows.Span(0, length, bound), *after))


def _concatenate_cropped(parts: list[Padded], axis: int, bound: int) -> Padded:
    """Along the first axis, the first part grows in place if nothing else needs it."""
    length = integers.total(part.shape[axis] for part in parts)
    whole = parts[0].with_extent(axis, windows.Span(0, length, bound), parts[0].data)
    if grows := axis == 0 and parts[0].data.size > 1:
        data = crops.extended(parts[0].cropped().data, length, bound)
    else:
        data = whole._replace(data=raws.zeros(windows.bounds_of(whole.extents), whole.data.dtype)).cropped().data
    start: integers.Int = 0
    for k, part in enumerate(parts):
        if part.data.size and not (grows and k == 0):
            walks = [(start if along == axis else 0, 1, size) for along, size in enumerate(part.shape)]
            data = crops.patched(data, part.data, walks)
        start = integers.add(start, part.shape[axis])
    return whole._replace(data=data)


def as_operand(value: Any) -> Any:
    """A number stays one, so that a Python number still gives way to the other operand's dtype."""
    return value if is_number(value) else as_array(value)


def as_array(value: object) -> Array:
    return value if isinstance(value, Array) else Array.of(load(value), Kind.NUMPY, origins_of(value))
