"""Small array helpers that hold for any dtype and under JAX's strict settings."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax


def strong(x: Any) -> Any:
    """`x` without its weak type, which would make `lax` trace a loop's body twice."""
    aval = jax.typeof(x)
    return lax.convert_element_type(x, aval.dtype) if aval.weak_type else x


def window(array: Any, starts: Sequence[Any], shape: Sequence[int]) -> jax.Array:
    return lax.dynamic_slice(array, starts, tuple(shape), allow_negative_indices=False)


def set_window(array: Any, update: Any, starts: Sequence[Any]) -> jax.Array:
    return lax.dynamic_update_slice(array, update, starts, allow_negative_indices=False)


def take(array: Any, *index: Any) -> jax.Array:
    """`array[index]` for int32 indices that are in range."""
    if not index:
        return array
    shape = np.shape(array)[len(index) :]
    return lax.reshape(window(array, [*index, *[np.int32(0)] * len(shape)], (1,) * len(index) + shape), shape)


def put(array: Any, value: Any, *index: Any) -> jax.Array:
    """`array.at[index].set(value)` for int32 indices that are in range."""
    shape = np.shape(value)
    return set_window(array, lax.reshape(value, (1,) * len(index) + shape), [*index, *[np.int32(0)] * len(shape)])


def where_rows(mask: Any, new: Any, old: Any) -> jax.Array:
    """Select along the leading axes, which `mask` spans."""
    return lax.select(lax.broadcast_in_dim(mask, np.shape(new), tuple(range(np.ndim(mask)))), new, old)


def scatter_targets(operand: Any, indices: Any, shape: Sequence[int], params: dict[str, Any], mode: str) -> jax.Array:
    """The elements of `operand` that a scatter with these parameters, and updates of this shape, would write."""
    dims = params["dimension_numbers"]
    widths = (shape[axis] for axis in dims.update_window_dims)
    collapsed = {*dims.inserted_window_dims, *dims.operand_batching_dims}
    sizes = [1 if axis in collapsed else next(widths) for axis in range(np.ndim(operand))]
    numbers = lax.GatherDimensionNumbers(
        dims.update_window_dims,
        dims.inserted_window_dims,
        dims.scatter_dims_to_operand_dims,
        dims.operand_batching_dims,
        dims.scatter_indices_batching_dims,
    )
    return lax.gather(operand, indices, numbers, sizes, mode=mode, fill_value=0 if mode == "fill" else None)
