"""Calls of the C loops of NumPy's and SciPy's ufuncs, which need no GIL."""

import math
from collections.abc import Sequence

import numpy as np

from autoloop.backends.library_calls import core_axes, real_function
from autoloop.backends.native.elementary.borrowed import inner_loop
from autoloop.backends.native.emit.cells import Cell, View
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op

ITEM_COST = 100


def call_loop(e: Emitter, ufunc: np.ufunc, views: Sequence[View], sizes: Sequence[Int], steps: Sequence[Int]) -> None:
    """`sizes` and `steps` are as NumPy's C API has them: the outer loop's, then those of the core axes."""
    text, codes = e.text, "".join(view.dtype.char for view in views)
    symbol, data, declarations = inner_loop(ufunc, f"{codes[: ufunc.nin]}->{codes[ufunc.nin :]}")
    text.definitions.update(dict.fromkeys(declarations))
    pointers = text.array("ptr", list(map(e.elements.address, views)))
    text.do(
        f"call void {symbol}(ptr {pointers}, ptr {text.array('i64', sizes)}, ptr {text.array('i64', steps)}, {data})"
    )


def library_ufunc(e: Emitter, op: Op) -> Sequence[Cell]:
    ufunc, values = real_function(op), op.inputs + op.outputs
    assert isinstance(ufunc, np.ufunc)
    if not ufunc.signature:
        inputs = list(map(e.memory.packed, e.moves.alike(list(map(e.cell, op.inputs)))))
        lengths = e.moves.lengths(inputs[0])
        outputs = [e.memory.allocate(value.shape, value.dtype, lengths) for value in op.outputs]
        call_loop(e, ufunc, inputs + outputs, [count := e.text.product(lengths)], [v.dtype.itemsize for v in values])
        e.loops.burn(e.text.mul(count, ITEM_COST))
        return outputs
    inputs = [e.memory.packed(e.cell(value)) for value in op.inputs]
    cores = core_axes(ufunc)
    outer = op.inputs[0].shape[: op.inputs[0].ndim - len(cores[0])]
    named: dict[str, Int] = {}
    for view, names in zip(inputs, cores):
        # Lengths that should be equal are checked afterwards, so until then the least one is safe.
        for name, length in zip(names, e.moves.lengths(view)[len(outer) :]):
            named[name] = e.text.least(named.get(name, length), length)
    for value, names in zip(op.outputs, cores[ufunc.nin :]):
        named = dict(zip(names, value.shape[len(outer) :])) | named
    outputs = [
        e.memory.allocate(value.shape, value.dtype, [*outer, *map(named.__getitem__, names)])
        for value, names in zip(op.outputs, cores[ufunc.nin :])
    ]
    outer_steps: list[Int] = []
    core_steps: list[Int] = []
    for view in inputs + outputs:
        lengths = [*e.moves.lengths(view)[len(outer) :], view.dtype.itemsize]
        outer_steps.append(e.text.product(lengths))
        core_steps += [e.text.product(lengths[axis:]) for axis in range(1, len(lengths))]
    sizes = [named[name] for name in dict.fromkeys(name for names in cores for name in names)]
    call_loop(e, ufunc, inputs + outputs, [math.prod(outer), *sizes], outer_steps + core_steps)
    e.loops.burn(e.text.mul(e.text.product(e.moves.lengths(inputs[0])), ITEM_COST))
    return outputs
