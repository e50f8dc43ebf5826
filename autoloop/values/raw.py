"""Helpers for bare JAX and NumPy values. A NumPy value is one that is known while tracing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.tracing.context import current
from autoloop.tracing.signals import refuse

Raw = Any
_MOST_SELECTED = 4


def is_known(value: Raw) -> bool:
    return isinstance(value, (np.ndarray, np.generic))


def canonical(dtype: Any) -> Any:
    """The dtype that stands for `dtype` at the current precision."""
    if not is_supported(dtype):
        refuse(f"Arrays of dtype {dtype} cannot be compiled.", "Use a bool, integer, float or complex dtype.")
    return jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)


def is_supported(dtype: object) -> bool:
    if not isinstance(dtype, np.dtype):
        return True
    if dtype.kind == "V":
        return bool(jnp.issubdtype(dtype, jnp.number))
    return dtype.kind in "biufc" and dtype.char not in "gG" and dtype.isnative


def letter(dtype: object) -> str:
    """NumPy's `dtype.kind`, for JAX's own dtypes too: `k` is a PRNG key."""
    if not isinstance(dtype, np.dtype):
        return "k"
    return "f" if dtype.kind == "V" else dtype.kind


def index_dtype() -> np.dtype:
    return canonical(np.dtype(np.int64))


def lift(value: Raw) -> Raw:
    """`value` as an operand of `lax`. A known array of one repeated number takes no room in the program."""
    if not is_known(value):
        return value
    dtype = canonical(value.dtype)
    if dtype != value.dtype:
        if dtype.kind in "iu" and value.size and (value.astype(dtype) != value).any():
            refuse("An integer does not fit in the 32 bits that JAX is set to.", "Set `jax_enable_x64`.")
        value = value.astype(dtype)
    if value.size > 1:
        bits = np.ascontiguousarray(value).reshape(-1, 1).view(np.uint8 if dtype.itemsize % 8 else np.uint64)
        if (bits[-1] == bits[0]).all() and (bits == bits[0]).all():
            return lax.full(value.shape, value.flat[0], dtype)
    return value


def cast(value: Raw, dtype: Any) -> Raw:
    """NumPy's unsafe cast, to a strongly typed value."""
    if is_known(value):
        with np.errstate(all="ignore"):
            return lift(value.real.astype(dtype) if letter(dtype) in "iuf" else value.astype(dtype))
    dtype = canonical(dtype)
    if value.dtype == dtype and not jax.typeof(value).weak_type:
        return value
    source, target = letter(value.dtype), letter(dtype)
    if target == "b" and source != "b":
        return lax.ne(value, np.zeros((), value.dtype))
    if source == "c" and target != "c":
        return cast(lax.real(value), dtype)
    if source == "f" and target in "iu":
        return _float_to_integer(value, dtype)
    return lax.convert_element_type(value, dtype)


def _float_to_integer(value: Raw, dtype: np.dtype) -> Raw:
    # XLA saturates. C, and so NumPy, truncates to a wide integer, gives its least value on overflow, and wraps that.
    if dtype == np.uint64:
        return lax.select(
            value < 0, cast(cast(value, np.dtype(np.int64)), dtype), lax.convert_element_type(value, dtype)
        )
    wide = index_dtype() if dtype.itemsize == 8 or dtype == np.uint32 else np.dtype(np.int32)
    least = np.iinfo(wide).min
    whole = jnp.where(abs(value) < -float(least), lax.convert_element_type(value, wide), wide.type(least))
    return lax.convert_element_type(whole, dtype)


def for_jax(value: Raw) -> Raw:
    """In 32 bits if JAX is set to them, also where our own numbers have 64."""
    dtype = current().callers.canonical(value.dtype)
    return value if dtype == value.dtype or is_known(value) else lax.convert_element_type(value, dtype)


def weakly_typed(value: Raw) -> Raw:
    if letter(value.dtype) == "b":
        return value
    return lax.convert_element_type_p.bind(value, new_dtype=value.dtype, weak_type=True, sharding=None)


def zeros(shape: tuple[int, ...], dtype: Any) -> Raw:
    return jnp.zeros(shape, dtype) if shape or letter(dtype) == "k" else np.zeros((), dtype)


def broadcast(value: Raw, shape: tuple[int, ...]) -> Raw:
    if value.shape == shape:
        return value
    return lax.broadcast_in_dim(value, shape, tuple(range(len(shape) - value.ndim, len(shape))))


def reshape(value: Raw, shape: tuple[int, ...]) -> Raw:
    """The same object for the same request, so that masks can be told equal by identity."""
    if value.shape == shape:
        return value
    if is_known(value):
        return value.reshape(shape)
    return current().cached(("reshape", id(value), shape), value, lambda: lax.reshape(value, shape))


def where(condition: Raw, yes: Raw, no: Raw) -> Raw:
    """Of operands that have one dtype."""
    shape = lax.broadcast_shapes(condition.shape, yes.shape, no.shape)
    if condition.shape:
        condition = broadcast(condition, shape)
    return lax.select_n(condition, broadcast(no, shape), broadcast(yes, shape))


def pick(selector: Raw, options: Sequence[Raw], *, are_cropped: bool = False) -> Raw:
    """`options[selector]`, of options that have one shape and dtype, though perhaps other lengths."""
    first = options[0]
    if all(option is first for option in options):
        return first
    if are_cropped and first.shape:
        return lax.switch(cast(selector, np.dtype(np.int32)), [lambda each=each: each for each in options])
    if all(map(is_known, options)):
        if (
            selector.dtype == first.dtype == bool
            and not first.shape
            and (bool(first), bool(options[1])) == (False, True)
        ):
            return selector
        table = np.stack(options)
        if table.tobytes() == np.stack([first] * len(options)).tobytes():
            return first
        if len(options) > _MOST_SELECTED:
            return take_row(table, selector)
    if len(options) == 2 and selector.dtype == bool:
        return lax.select_n(selector, *options)
    if len(options) <= _MOST_SELECTED:
        return lax.select_n(cast(selector, np.dtype(np.int32)), *options)
    return take_row(stack(options), selector)


def stack(rows: Sequence[Raw]) -> Raw:
    return np.stack(rows) if all(map(is_known, rows)) else jnp.stack(list(rows))


def take_row(table: Raw, at: Raw) -> Raw:
    return lax.dynamic_index_in_dim(table, at, keepdims=False, allow_negative_indices=False)


def resize(value: Raw, axis: int, size: int) -> Raw:
    """Cut or zero-pad the end of an axis."""
    if value.shape[axis] >= size:
        return value if value.shape[axis] == size else lax.slice_in_dim(value, 0, size, axis=axis)
    return pad(value, axis, 0, size - value.shape[axis])


def pad(value: Raw, axis: int, before: int, after: int, between: int = 0) -> Raw:
    widths = [(before, after, between) if k == axis else (0, 0, 0) for k in range(value.ndim)]
    return lax.pad(value, zeros((), value.dtype), widths)


def along(vector: Raw, axis: int, ndim: int) -> Raw:
    """`vector`, shaped to broadcast along `axis`."""
    return reshape(vector, tuple(len(vector) if k == axis else 1 for k in range(ndim)))


def iota(size: int) -> Raw:
    return lax.iota(index_dtype(), size)
