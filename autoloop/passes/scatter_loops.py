"""A scatter as a loop of writes, which one kernel can contain."""

import math

import numpy as np
from jax import lax

from autoloop.passes.builder import Builder
from autoloop.passes.ir import Op, Value, scalar


def can_loop(scatter: Op) -> bool:
    # A plain scatter with an update function is `x.at[i].apply(f)`.
    is_assignment = scatter.name == "scatter"
    has_function = scatter.attrs["update_jaxpr"] is not None
    return (
        (not has_function if is_assignment else scatter.output.kind != "b")
        and not scatter.attrs["dimension_numbers"].operand_batching_dims
        and scatter.inputs[1].kind == "i"
        and scatter.inputs[1].dtype.itemsize >= 4
        and all(0 < value.size < 2**31 for value in scatter.inputs)
    )


def scatter_loop(scatter: Op, out: Builder) -> Value:
    array, indices, updates = scatter.inputs
    numbers = scatter.attrs["dimension_numbers"]
    count = math.prod(indices.shape[:-1])
    sizes = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    window = [1 if axis in numbers.inserted_window_dims else next(sizes) for axis in range(array.ndim)]
    order = [*(a for a in range(updates.ndim) if a not in numbers.update_window_dims), *numbers.update_window_dims]
    updates = out.reshape(out.transpose(updates, order), (count, *window))
    indices = out.reshape(indices, (count, indices.shape[-1]))

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        starts: list[Value | int] = [0] * array.ndim
        fits = scalar(True, bool)
        for column, axis in enumerate(numbers.scatter_dims_to_operand_dims):
            starts[axis] = start = inner.reshape(inner.read(indices, [counter, column], (1, 1)), ())
            inside = inner.apply("ge", start, 0), inner.apply("le", start, array.shape[axis] - window[axis])
            fits = inner.apply("and", fits, inner.apply("and", *inside))
        old, new = inner.read(carries[0], starts, window), inner.row(updates, counter)
        if scatter.name != "scatter":
            new = inner.apply(scatter.name.removeprefix("scatter-"), old, new)
        if scatter.attrs["mode"] != lax.GatherScatterMode.CLIP:
            new = inner.select(fits, old, new)
        return [inner.write(carries[0], new, starts)]

    return out.loop(scalar(count, np.int32), [array], step, scatter.source)[0]
