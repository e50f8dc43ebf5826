"""Scatters and gathers as plain writes and reads, which the other passes and one kernel can deal with.

JAX code spells `a[i] = v` as a scatter with one index. One with many indices becomes a loop, for a kernel.
"""

import math
from collections.abc import Sequence

import numpy as np
from jax import lax

from autoloop.ir import SCATTERS, Block, Op, Value, scalar
from autoloop.ir.builder import Builder, rewrite


def use_slices(block: Block) -> None:
    rewrite(block, _single)


def _single(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name in SCATTERS and can_loop(op) and _count(op) == 1:
        update = out.reshape(op.update, _window(op))
        return [_write(op, op.array, out.reshape(op.indices, [op.indices.size]), update, out)]
    if op.name == "gather" and _has_plain_indices(op) and _count(op) == 1:
        array, indices = op.inputs
        window, fill = op.attrs["slice_sizes"], op.attrs["fill_value"]
        fills = op.attrs["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        if fills and fill is None:
            return None
        axes = op.attrs["dimension_numbers"].start_index_map
        starts, fits = _starts(array, out.reshape(indices, [indices.size]), axes, window, out)
        part = out.reshape(out.read(array, starts, window), op.output.shape)
        return [out.select(fits, scalar(fill, array.dtype), part) if fills else part]
    return None


def can_loop(scatter: Op) -> bool:
    # A plain scatter with an update function is `x.at[i].apply(f)`.
    is_known = scatter.attrs["update_jaxpr"] is None if scatter.name == "scatter" else scatter.output.kind != "b"
    return is_known and _has_plain_indices(scatter)


def scatter_loop(scatter: Op, out: Builder) -> Value:
    array, indices, updates = scatter.inputs
    count, inside = _count(scatter), scatter.attrs["dimension_numbers"].update_window_dims
    order = [*(axis for axis in range(updates.ndim) if axis not in inside), *inside]
    updates = out.reshape(out.transpose(updates, order), (count, *_window(scatter)))
    indices = out.reshape(indices, (count, indices.shape[-1]))

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        return [_write(scatter, carries[0], inner.row(indices, counter), inner.row(updates, counter), inner)]

    return out.loop(scalar(count, np.int32), [array], step, scatter.source)[0]


def _has_plain_indices(op: Op) -> bool:
    return (
        not op.attrs["dimension_numbers"].operand_batching_dims
        and op.indices.kind == "i"
        and op.indices.dtype.itemsize >= 4
        and all(0 < value.size < 2**31 for value in (op.array, *op.inputs[2:], op.output))
    )


def _count(op: Op) -> int:
    return math.prod(op.indices.shape[:-1])


def _window(scatter: Op) -> list[int]:
    array, _, updates = scatter.inputs
    numbers = scatter.attrs["dimension_numbers"]
    sizes = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    return [1 if axis in numbers.inserted_window_dims else next(sizes) for axis in range(array.ndim)]


def _starts(
    array: Value, index: Value, axes: Sequence[int], window: Sequence[int], out: Builder
) -> tuple[list[Value | int], Value]:
    """Where a vector of indices puts the window, and whether it fits there."""
    starts: list[Value | int] = [0] * array.ndim
    fits = scalar(True, bool)
    for column, axis in enumerate(axes):
        starts[axis] = start = out.row(index, scalar(column, np.int32))
        inside = out.apply("and", out.apply("ge", start, 0), out.apply("le", start, array.shape[axis] - window[axis]))
        fits = out.apply("and", fits, inside)
    return starts, fits


def _write(scatter: Op, array: Value, index: Value, update: Value, out: Builder) -> Value:
    axes = scatter.attrs["dimension_numbers"].scatter_dims_to_operand_dims
    starts, fits = _starts(array, index, axes, update.shape, out)
    old = out.read(array, starts, update.shape)
    if scatter.name != "scatter":
        update = out.apply(scatter.name.removeprefix("scatter-"), old, update)
    if scatter.attrs["mode"] != lax.GatherScatterMode.CLIP:
        update = out.select(fits, old, update)
    return out.write(array, update, starts)
